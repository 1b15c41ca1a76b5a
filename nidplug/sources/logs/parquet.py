"""Reads a Parquet file in pieces of a bounded size, and refuses one that would expand hugely."""

import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NoReturn

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet
from numpy.typing import NDArray

from nidplug.base.jit import lean
from nidplug.base.wide import word_at
from nidplug.errors import InputError
from nidplug.sources.logs.blocks import MAX_LINE_BYTES
from nidplug.sources.logs.parquet_headers import (
    Chunk,
    Page,
    footer_bytes,
    pages_of,
    row_groups_of,
    schema_of,
)

ROWS = 1 << 15
MOST_COLUMNS, MOST_DEPTH, MOST_NAME_BYTES, MOST_FOOTER_BYTES = 2000, 20, 256, 16 << 20
MOST_HELD_BYTES = 256 << 20
"""Of the pages that must be expanded at one time."""
MOST_GROWTH = 1000
"""Times the file's size, once it is over MOST_HELD_BYTES."""
_PIECE_BYTES, _MOST_STEP_BYTES = 16 << 20, 64 << 20
_LONG_TEXT = 256  # a column with any is measured before a row is read
_VALUE_BYTES = 12  # a number, or an offset, with its levels
_SMALLER = "Write it again with smaller row groups, or as CSV"


@lean
def _longest_entry(data: NDArray[np.uint8]) -> int:
    """In a dictionary, each follows four bytes that give its length."""
    at = longest = 0
    while at + 8 <= len(data):
        size = word_at(data, at) & 0xFFFFFFFF
        at, longest = at + 4 + size, max(longest, size)
    return max(longest, 3)


def _expanded(array: pa.Array) -> int:
    """Its bytes, with each use of a dictionary's text counted."""
    if isinstance(array, pa.ExtensionArray):
        return _expanded(array.storage)
    if isinstance(array, pa.StructArray):
        return sum(map(_expanded, array.flatten()))
    if pa.types.is_nested(array.type):
        return 4 * len(array) + _expanded(array.values)
    if not pa.types.is_dictionary(array.type):
        return int(array.nbytes)
    if pa.types.is_primitive(array.type.value_type):
        return 8 * len(array)
    return 4 * len(array) + int(pc.sum(pc.binary_length(array.dictionary).take(array.indices)).as_py() or 0)


def _batch_bytes(batch: pa.RecordBatch) -> int:
    batch.validate(full=True)
    return sum(map(_expanded, batch.columns))


@dataclass
class _Cost:
    """In bytes, of a row group."""

    held: int = 0
    row: int = 0
    """No run of rows takes more for each, but for a page at either end and for uneven lists."""
    least: int = 0
    """Of all its rows."""


class Parquet:
    """Damage raises ValueError, OSError or one of Arrow's errors."""

    def __init__(self, stream: io.BufferedReader, name: str) -> None:
        self._stream, self._name = stream, name
        self._most = max(MOST_GROWTH * stream.seek(0, io.SEEK_END), MOST_HELD_BYTES)
        if footer_bytes(stream) > MOST_FOOTER_BYTES:
            self._refuse(
                f"its footer is over {MOST_FOOTER_BYTES >> 20} MiB", "Split it, or write fewer row groups"
            )
        for count, (depth, name_bytes) in enumerate(schema_of(stream)):
            if count > MOST_COLUMNS or depth > MOST_DEPTH or name_bytes > MOST_NAME_BYTES:
                self._refuse(
                    f"it has over {MOST_COLUMNS:,} columns, {MOST_DEPTH} levels of nesting, "
                    f"or {MOST_NAME_BYTES} bytes in a name",
                    "Export only the log's own columns",
                )
        file = pyarrow.parquet.ParquetFile(stream, thrift_container_size_limit=100_000)
        self._metadata, self.schema = file.metadata, file.schema_arrow
        self._groups = row_groups_of(stream, file.metadata.num_columns)

    def _refuse(self, fact: str, cure: str = _SMALLER) -> NoReturn:
        raise InputError(f"{self._name}: this Parquet file would take too much memory: {fact}. {cure}")

    def _check_growth(self, size: int) -> None:
        if size > self._most:
            self._refuse(
                f"it expands to over {MOST_GROWTH:,} times its size", "If it is a real log, write it as CSV"
            )

    def _longest(self, chunk: Chunk, page: Page, path: str) -> int:
        """Of the texts in a page. Plain ones can't outgrow it, so there the mean will do."""
        if not page.is_dictionary:
            return page.size if page.shares_prefixes else page.size // max(page.values, 1)
        if chunk.codec is None:
            return page.size
        self._stream.seek(page.start)
        data = self._stream.read(page.stored)
        data = pa.decompress(data, page.size, chunk.codec, asbytes=True) if chunk.codec else data
        if (longest := _longest_entry(np.frombuffer(data, np.uint8))) > MAX_LINE_BYTES:
            self._refuse(f"a value of {path[:80]!r} is over 1 MiB long", "Leave its rows out")
        return longest

    def _add(self, cost: _Cost, number: int, place: int, as_dictionary: bool) -> None:
        group = self._groups[number]
        chunk, column = group.chunks[place], self._metadata.schema.column(place)
        is_text, is_list = column.physical_type == "BYTE_ARRAY", column.max_repetition_level > 0
        fixed = _VALUE_BYTES + (column.length if column.physical_type == "FIXED_LEN_BYTE_ARRAY" else 0)
        largest = total = values = longest = repeated = 0
        for page in pages_of(self._stream, chunk):
            size = max(page.size, page.stored)
            if page.is_dictionary:
                cost.held += size + page.values * _VALUE_BYTES
            else:
                largest, total, values = max(largest, size), total + size, values + page.values
            self._check_held(cost.held + largest)
            longest = max(longest, self._longest(chunk, page, column.path) if is_text else 0)
            repeated = (
                longest if page.shares_prefixes or (page.is_dictionary and not as_dictionary) else repeated
            )
        # One row's list may have all the values, and Arrow's dictionary grows to the row group's end.
        cost.held += total if is_list or as_dictionary else largest
        cost.held += values * (fixed + repeated) if is_list else 0
        cost.row += (fixed + longest) * -(-values // max(group.rows, 1))
        self._check_held(cost.held)
        may_grow = longest > _LONG_TEXT and not chunk.has_deltas and total <= _MOST_STEP_BYTES
        cost.least += max(total + values * fixed, self._measured(number, place) if may_grow else 0)

    def _reader(self, dictionaries: Sequence[int]) -> pyarrow.parquet.ParquetFile:
        options = {"read_dictionary": dictionaries, "pre_buffer": False, "buffer_size": 1 << 16}
        return pyarrow.parquet.ParquetFile(self._stream, metadata=self._metadata, **options)

    def _measured(self, number: int, place: int) -> int:
        """The bytes of one row group's column of text, which is left as a dictionary."""
        batches = self._reader([place]).reader.iter_batches(ROWS, [number], [place], use_threads=False)
        return sum(map(_batch_bytes, batches))

    def _check_held(self, size: int) -> None:
        if size > MOST_HELD_BYTES:
            self._refuse(f"over {MOST_HELD_BYTES >> 20} MiB of one row group would be expanded at a time")

    def _steps(self, places: Sequence[int], dictionaries: Sequence[int]) -> list[int]:
        """How many rows of each row group to expand at a time."""
        steps, least = [], 0
        for number in range(len(self._groups)):
            cost = _Cost()
            for place in places:
                self._add(cost, number, place, place in dictionaries)
            self._check_growth(least := least + cost.least)
            steps.append(max(min(_PIECE_BYTES // max(cost.row, 1), ROWS), 1))
        return steps

    def _is_dictionary(self, place: int, top: pa.Field) -> bool:
        """Text in lists is read as one, since only then can it be measured before it is expanded."""
        column = self._metadata.schema.column(place)
        if column.physical_type != "BYTE_ARRAY" or not column.max_repetition_level:
            return bool(pa.types.is_dictionary(top.type))
        return not any(group.chunks[place].has_deltas for group in self._groups)

    def pieces(self, tops: Sequence[str]) -> Iterator[pa.Table]:
        """Of these columns of `schema`."""
        fields = [field for field in self.schema if field.name in tops]
        if any("fixed_size_list" in str(field.type) for field in fields):  # an unset one takes its full size
            self._refuse("it has lists of a fixed size", "Export only the log's own columns")
        paths = (self._metadata.schema.column(place).path for place in range(self._metadata.num_columns))
        by_name, places, dictionaries = {field.name: field for field in fields}, [], []
        for place, path in enumerate(paths):
            parts = path.split(".")
            starts = (".".join(parts[:end]) for end in range(len(parts), 0, -1))
            if top := next((by_name[start] for start in starts if start in by_name), None):
                places.append(place)
                dictionaries += [place] if self._is_dictionary(place, top) else []
        steps = self._steps(places, dictionaries)
        reader = self._reader(dictionaries)
        # A row that is turned into JSON has its columns' names too.
        name_bytes, total = sum(len(self._metadata.schema.column(place).path) for place in places), 0
        held: list[pa.RecordBatch] = []
        for number, step in enumerate(steps):
            step, size, rows = max(min(step, _PIECE_BYTES // max(name_bytes, 1)), 1), 0, 0
            for batch in reader.iter_batches(step, [number], list(by_name), use_threads=False):
                if (own := _batch_bytes(batch)) > _MOST_STEP_BYTES:
                    self._refuse(
                        f"a few of its rows hold over {_MOST_STEP_BYTES >> 20} MiB", "Leave them out"
                    )
                self._check_growth(total := total + own)
                held.append(batch)
                size, rows = size + own + name_bytes * len(batch), rows + len(batch)
                if size >= _PIECE_BYTES or rows >= ROWS:
                    yield pa.Table.from_batches(held)
                    held, size, rows = [], 0, 0
            if held:
                yield pa.Table.from_batches(held)
                held = []
