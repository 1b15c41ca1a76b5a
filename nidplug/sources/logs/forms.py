"""Tells from a file's first lines how it is written, which log it holds, and what it is if it can't be read."""

import re
from collections import Counter
from contextlib import suppress

from nidplug.errors import InputError
from nidplug.sources.logs.blocks import BOM, Block
from nidplug.sources.logs.column_names import CONN, EVE, layout_of, log_named, side_log_of
from nidplug.sources.logs.delimited import DelimitedParser
from nidplug.sources.logs.foreign import refuse_json
from nidplug.sources.logs.json_lines import EVE_KEY, ZEEK_KEY, JsonParser
from nidplug.sources.logs.json_text import BARE, PREFIX, first_record
from nidplug.sources.logs.parser import BadLines, Parser
from nidplug.sources.reading import Notes, Reading

_SAMPLE_LINES, _SAMPLE_BYTES = 50, 1 << 16
_BARE, _PREFIX, _EVE_KEY, _ZEEK_KEY = (
    re.compile(text.encode()) for text in (BARE, PREFIX, EVE_KEY, ZEEK_KEY)
)


def _first_lines(data: bytes) -> list[bytes]:
    start = data[: data.find(b"\n", _SAMPLE_BYTES) + 1 or len(data)]
    return [line for line in start.split(b"\n") if line.strip()][:_SAMPLE_LINES]


def _is_json(lines: list[bytes]) -> bool:
    # The second line counts too: `tail -c` and rotation leave half a line at the top.
    if any(line.lstrip().startswith(start) for line, start in zip(lines, (b"{", b'{"'), strict=False)):
        return True
    records = sum(line.startswith(b'{"') or bool(_PREFIX.match(line[:_SAMPLE_BYTES])) for line in lines)
    has_header = any(line.startswith((b"#separator", b"#fields")) for line in lines) or any(
        b"{" not in line and b"_raw" in line.lower() for line in lines[:1]
    )
    return records > 0 and not has_header and (2 * records >= len(lines) or b'orig_h":' in b"".join(lines))


def _records(lines: list[bytes]) -> list[bytes]:
    """Out of their wrappers."""
    if all(_BARE.match(line) and b'"_raw"' not in line for line in lines):
        return lines
    from nidplug.sources.logs.unwrap import unwrapped  # slow to import

    return _first_lines(unwrapped(Block.of(b"\n".join(lines) + b"\n", 1)).data)


def _is_eve(record: bytes) -> bool:
    return bool(_EVE_KEY.search(record)) and not _ZEEK_KEY.search(record)


def json_parser_for(block: Block, name: str, reading: Reading) -> JsonParser:
    """That of the sensor with the most records. Either reads the other's too."""
    records = _records(lines := _first_lines(block.data))
    refuse_json(lines, records, name)
    if sum(map(_is_eve, records)) > sum(bool(_ZEEK_KEY.search(record)) for record in records):
        from nidplug.sources.logs.eve import EveParser  # slow to import

        return EveParser(name, reading)
    return JsonParser(name, reading)


def parser_for(block: Block, name: str, reading: Reading) -> Parser:
    """The parser for a log that starts with this block."""
    if b"\r" in block.data[:4096].lstrip().partition(b"\n")[0]:
        raise InputError(f"{name}:1: its lines end in a bare carriage return. Save it with LF or CRLF")
    if _is_json(_first_lines(block.data)):
        return json_parser_for(block, name, reading)
    return DelimitedParser(name, reading)


def _kind_of_record(record: bytes) -> str | None:
    if _is_eve(record):
        return EVE
    try:
        fields = first_record(Block(record + b"\n", 1, 1))
    except BadLines:
        return None
    if tag := fields.get("_path") or fields.get("@stream"):
        return (
            log_named(str(tag)) if str(tag).removeprefix("json_streaming_") == log_named(str(tag)) else None
        )
    places = layout_of(names := tuple(fields)).places
    return CONN if "conn_state" in places else side_log_of(names) if "id.orig_h" in places else None


def kind_of(head: bytes) -> str | None:
    """A stream that mixes logs counts as one of flows, if it has any this early."""
    lines = _first_lines(head.removeprefix(BOM).replace(b"\r\n", b"\n"))
    if not _is_json(lines):
        parser = DelimitedParser("", Notes(events=True))
        with suppress(InputError):  # a damaged log is still of its kind
            rows = parser.read_headers(lines)
            lines = _first_lines(parser.as_records(rows).data) if parser.holds_records else []
        if not parser.holds_records:
            return parser.kind
    kinds = Counter(filter(None, map(_kind_of_record, _records(lines) if lines else ())))
    return next((kind for kind in (CONN, EVE, *dict(kinds.most_common())) if kind in kinds), None)
