"""Lines of JSON as text: one by one, and whether they are as a sensor wrote them."""

import json
import re
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from nidplug.base.arrays import to_numpy
from nidplug.sources.logs.blocks import Block
from nidplug.sources.logs.parser import BadLines

MAX_NESTING = 100
PREFIX = r'^\s*[^{\s]([^{"]*|[^{]*\s)\{\s*"[^"].*\}\s*$'
"""A record after other text, as syslog and grep leave it."""
BARE = r'^\s*(\{[^{}]*"(id\.orig_h|event_type)"\s*:|\{\s*"(ts|_path)"\s*:[^{]*$|$)'
"""A record with its own names in no wrapper, or a blank line."""


def first_record(block: Block) -> dict[str, Any]:
    return _record(block.head)


def _record(line: bytes) -> dict[str, Any]:
    if line.count(b"{") + line.count(b"[") > MAX_NESTING:
        bare = np.frombuffer(re.sub(rb'"(?:[^"\\]|\\.)*+"', b"", line), np.uint8) | 32
        if np.cumsum((bare == ord("{")).astype(int) - (bare == ord("}"))).max() > MAX_NESTING:
            raise BadLines(f"the record is nested more than {MAX_NESTING} deep")
    try:
        record = json.loads(line)
    except (ValueError, RecursionError) as error:
        if isinstance(error, json.JSONDecodeError):
            raise BadLines(f"not valid JSON from character {error.pos + 1} on") from None
        raise BadLines("not valid JSON in UTF-8") from None
    if not isinstance(record, dict):
        raise BadLines("not a JSON object")
    return record


def not_records(block: Block, bad: NDArray[np.bool_], otherwise: str) -> BadLines:
    """The error for these lines. `otherwise` is the reason for one that Python can parse."""

    def reason(place: int) -> str:
        try:
            _record(block.line(place)[:-1])
        except BadLines as error:
            return str(error)
        return otherwise

    return BadLines(otherwise, np.flatnonzero(bad), reason)


def lines_of(block: Block) -> pa.Array:
    return pa.Array.from_buffers(
        pa.binary(), block.lines, [None, pa.py_buffer(block.starts), pa.py_buffer(block.data)]
    )


def joined(lines: pa.Array) -> bytes:
    return bytes(lines.buffers()[2][: lines.total_values_length]) if len(lines) else b""


def are_wrapped(lines: pa.Array) -> NDArray[np.bool_]:
    """Which may be. Splunk gives some of a record's fields beside the whole of it."""
    import pyarrow.compute as pc  # slow to import

    bare = pc.and_not(pc.match_substring_regex(lines, BARE), pc.match_substring_regex(lines, '"_raw"'))
    found: NDArray[np.bool_] = to_numpy(bare, np.bool_) == 0
    return found
