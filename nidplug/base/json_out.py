"""JSON exactly as the standard library writes it, by msgspec, which is quicker. No number may be NaN or infinite."""

import json
import re
from contextlib import suppress

import msgspec

_encode = msgspec.json.Encoder().encode
_EXPONENT = re.compile(rb"e-?\d+(?:[,\]}]|\Z)")


def to_text(value: object, compact: bool = False) -> str:
    with suppress(UnicodeEncodeError):
        data = _encode(value)
        # The two differ in what they escape, and in how they write very small and very large numbers.
        if data.isascii() and not (b"\x7f" in data or b"0.0000" in data or _EXPONENT.search(data)):
            return (data if compact else msgspec.json.format(data, indent=0)).decode()
    return json.dumps(value, separators=(",", ":") if compact else None)
