"""What a Parquet file's schema and pages say of their sizes. Arrow shows neither until it has expanded them,
and asking it about a damaged column ends the process.

Both are in Thrift's compact protocol, and the numbers are those of parquet.thrift. Damage raises ValueError.
"""

import io
from collections.abc import Iterator
from typing import Any, NamedTuple

_TRUE, _FALSE, _BYTE, _I16, _I32, _I64, _DOUBLE, _BINARY, _LIST, _SET, _MAP, _STRUCT = range(1, 13)
_DEEPEST, _LONGEST_LIST = 10, 10_000
_SCHEMA, _ROW_GROUPS, _NAME, _CHILDREN = 2, 4, 4, 5
_DICTIONARY_PAGE, _DELTA_LENGTHS, _DELTA_BYTE_ARRAY = 2, 6, 7
_CODECS = {0: "", 1: "snappy", 2: "gzip", 4: "brotli", 6: "zstd", 7: "lz4_raw"}
_HEADERS = {0: (5, 2), _DICTIONARY_PAGE: (7, 2), 3: (8, 4)}
"""By a page's type, the field with its own header, and the field of that with its encoding."""


class Chunk(NamedTuple):
    """One column of one row group."""

    start: int
    values: int
    codec: str | None
    """Empty for none. None if only Arrow's reader knows it."""
    has_deltas: bool


class RowGroup(NamedTuple):
    rows: int
    chunks: list[Chunk]


class Page(NamedTuple):
    start: int
    stored: int
    size: int
    """Once it is decompressed."""
    values: int
    is_dictionary: bool
    shares_prefixes: bool
    """Then each of its values may be as long as the whole page."""


def _byte(stream: io.BufferedReader) -> int:
    if not (found := stream.read(1)):
        raise ValueError("a header is cut short")
    return found[0]


def _unsigned(stream: io.BufferedReader) -> int:
    value = 0
    for shift in range(0, 70, 7):
        value |= ((byte := _byte(stream)) & 127) << shift
        if byte < 128:
            return value
    raise ValueError("a number has no end")


def _signed(stream: io.BufferedReader) -> int:
    return (value := _unsigned(stream)) >> 1 ^ -(value & 1)


def _list_header(stream: io.BufferedReader) -> tuple[int, int]:
    count, kind = divmod(_byte(stream), 16)
    return _unsigned(stream) if count == 15 else count, max(kind, _BYTE)


def _fields(stream: io.BufferedReader) -> Iterator[tuple[int, int]]:
    """The number and type of each. The caller reads its value."""
    number = 0
    while byte := _byte(stream):
        number = number + (byte >> 4) if byte >> 4 else _signed(stream)
        yield number, byte & 15


def _value(stream: io.BufferedReader, kind: int, depth: int = 0) -> Any:
    """A struct by its fields' numbers, or a list or a number. Of text, only the length."""
    if kind in (_I16, _I32, _I64):
        return _signed(stream)
    if kind in (_TRUE, _FALSE, _BYTE, _DOUBLE, _BINARY):
        size = _unsigned(stream) if kind == _BINARY else {_BYTE: 1, _DOUBLE: 8}.get(kind, 0)
        stream.seek(size & 0x7FFFFFFF, io.SEEK_CUR)
        return size
    if kind == _STRUCT and depth < _DEEPEST:
        return {number: _value(stream, own, depth + 1) for number, own in _fields(stream)}
    if kind in (_LIST, _SET) and depth < _DEEPEST:
        count, own = _list_header(stream)
        if count <= _LONGEST_LIST:
            return [_value(stream, own, depth + 1) for _ in range(count)]
    raise ValueError("a header holds what none should")


def _counts(fields: Any, *numbers: int) -> list[int]:
    found: list[Any] = [fields.get(number, 0) for number in numbers] if isinstance(fields, dict) else [None]
    if not all(isinstance(count, int) and count >= 0 for count in found):
        raise ValueError("a size is none")
    return found


def footer_bytes(stream: io.BufferedReader) -> int:
    stream.seek(-8, io.SEEK_END)
    size = int.from_bytes(stream.read(4), "little")
    if stream.read(4) != b"PAR1" or size + 12 > stream.tell():
        raise ValueError("there is no footer")
    return size


def _items(stream: io.BufferedReader, field: int) -> Iterator[Any]:
    """Those of one of the footer's lists."""
    stream.seek(-8 - footer_bytes(stream), io.SEEK_END)
    for number, kind in _fields(stream):
        if (number, kind) == (field, _LIST):
            yield from (_value(stream, _STRUCT) for _ in range(_list_header(stream)[0]))
            return
        _value(stream, kind)


def schema_of(stream: io.BufferedReader) -> Iterator[tuple[int, int]]:
    """The depth of each column or group of them, and the length of its name."""
    due: list[int] = []  # the children yet to come, of each open group
    for element in _items(stream, _SCHEMA):
        name_bytes, children = _counts(element, _NAME, _CHILDREN)
        yield len(due), name_bytes
        if due:
            due[-1] -= 1
        due.append(children)
        while due and not due[-1]:
            due.pop()


def _chunk(fields: Any) -> Chunk:
    codec, values, data_at, dictionary_at = _counts(fields, 4, 5, 9, 11)
    has_deltas = any(encoding in (_DELTA_LENGTHS, _DELTA_BYTE_ARRAY) for encoding in fields[2])
    return Chunk(
        dictionary_at if 0 < dictionary_at < data_at else data_at, values, _CODECS.get(codec), has_deltas
    )


def row_groups_of(stream: io.BufferedReader, columns: int) -> list[RowGroup]:
    try:
        return [
            RowGroup(_counts(group, 3)[0], [_chunk(group[1][place][3]) for place in range(columns)])
            for group in _items(stream, _ROW_GROUPS)
        ]
    except (LookupError, TypeError) as error:
        raise ValueError("a row group lacks a part") from error


def pages_of(stream: io.BufferedReader, chunk: Chunk) -> Iterator[Page]:
    at, values = chunk.start, 0
    while values < chunk.values:
        stream.seek(at)
        header = _value(stream, _STRUCT)
        kind, size, stored = _counts(header, 1, 2, 3)
        field, encoding = _HEADERS.get(kind, (0, 0))
        count, encoding = _counts(header.get(field, {}), 1, encoding)
        page = Page(
            stream.tell(), stored, size, count, kind == _DICTIONARY_PAGE, encoding == _DELTA_BYTE_ARRAY
        )
        at, values = page.start + stored, values + (0 if page.is_dictionary else count)
        yield page
