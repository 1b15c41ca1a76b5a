"""Brings text from the network to one spelling, whichever log or sensor wrote it.

Zeek escapes some bytes in TSV and others in JSON. Here every byte outside printable ASCII is \\xNN, and no other.
"""

import string
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from nidplug.base.arrays import string_buffers
from nidplug.base.jit import lean
from nidplug.base.padded import Padded, step_digest

WHOLE, DOMAIN, HOST, URL_HOST, BEFORE_QUERY = range(5)
"""The part of a text that is wanted: all; all but a last dot; that of host:port; that of a URL; up to any "?"."""
_BACKSLASH, _X, _DOT, _COLON, _SLASH, _QUESTION, _AT, _OPEN, _CLOSE = b"\\x.:/?@[]"
_MOST_BYTES = 0xFFFF
_HEX_DIGITS = np.frombuffer(b"0123456789abcdef", np.uint8)
_HEX_VALUES = np.array([int(chr(c), 16) if chr(c) in string.hexdigits else -256 for c in range(256)])
Bytes = NDArray[np.uint8]


class Texts(NamedTuple):
    padded: Padded
    digests: NDArray[np.int64]
    """Of each text before it was cut, or 0 for none."""
    sizes: NDArray[np.uint16]
    """Likewise. An escaped byte counts as one."""
    ports: NDArray[np.uint16]


@lean
def _host(data: Bytes, start: int, stop: int, in_url: bool) -> tuple[int, int, int]:
    """Where the host starts and stops, and the port: a URL without one has that of http or https."""
    port = 0
    if in_url:
        scheme = start
        while start < stop and data[start] != _COLON:
            start += 1
        port = 80 if start - scheme == 4 else 443 if start - scheme == 5 else 0
        start = min(start + 3, stop)
    colon, colons = -1, 0
    for at in range(start, stop):
        if in_url and data[at] in (_SLASH, _QUESTION):
            stop = at
            break
        if in_url and data[at] == _AT:
            start, colons = at + 1, 0
        elif data[at] == _COLON:
            colon, colons = at, colons + 1
    if colons == 1 or (colons and data[colon - 1] == _CLOSE):
        number = 0
        for at in range(colon + 1, stop):
            number = min(number * 10 + data[at] - 48, 1 << 16) if 48 <= data[at] <= 57 else 1 << 16
        if number < 1 << 16:
            stop, port = colon, number or port
    if stop - start > 2 and data[start] == _OPEN and data[stop - 1] == _CLOSE:
        start, stop = start + 1, stop - 1
    return start, stop, port


@lean
def _respell(
    offsets: NDArray[np.int32], data: Bytes, parts: Bytes, lower: bool, spelt: Bytes, out: Texts
) -> None:
    padded, digests, sizes, ports = out
    for row in range(len(parts)):
        at, stop, part = np.int64(offsets[row]).item(), np.int64(offsets[row + 1]).item(), parts[row]
        if part in (HOST, URL_HOST):
            at, stop, ports[row] = _host(data, at, stop, part == URL_HOST)
        is_name = DOMAIN <= part <= URL_HOST
        if is_name and stop > at and data[stop - 1] == _DOT:
            stop -= 1
        size = used = state = 0
        while at < stop and size < _MOST_BYTES:
            char = np.int64(data[np.uint64(at)]).item()
            at += 1
            if char == _BACKSLASH and at < stop:
                if data[at] == _BACKSLASH:
                    at += 1
                elif at + 2 < stop and data[at] == _X:
                    value = _HEX_VALUES[data[at + 1]] * 16 + _HEX_VALUES[data[at + 2]]
                    if value >= 0:
                        char, at = value, at + 3
            if char == _QUESTION and part == BEFORE_QUERY:
                break
            size += 1
            if 32 <= char < 127:
                spelt[np.uint64(used)] = char = char | 32 * (lower & (char >= 65) & (char <= 90))
                state, used = step_digest(state, char), used + 1
            else:
                spelt[used], spelt[used + 1] = _BACKSLASH, _X
                spelt[used + 2], spelt[used + 3] = _HEX_DIGITS[char >> 4], _HEX_DIGITS[char & 15]
                for _ in range(4):
                    state, used = step_digest(state, spelt[used]), used + 1
        digests[row], sizes[row], kept = state, size, min(used, padded.shape[1])
        first = used - kept if is_name else 0  # a name's domain is at its end
        for at in range(kept):
            padded[row, np.uint64(at)] = spelt[np.uint64(first + at)]


def respelt(texts: pa.Array, width: int = 0, part: int | Bytes = WHOLE, lower: bool = False) -> Texts:
    """For a column of strings or bytes. `part` may differ by row."""
    rows = len(texts)
    out = Texts(np.zeros((rows, width), np.uint8), np.zeros(rows, np.int64), *np.zeros((2, rows), np.uint16))
    _respell(
        *string_buffers(texts), np.full(rows, part, np.uint8), lower, np.empty(4 * _MOST_BYTES, np.uint8), out
    )
    return out


def sizes_of(texts: pa.Array) -> NDArray[np.integer]:
    """Those of `respelt`, which few texts need."""
    offsets, data = string_buffers(texts)
    return respelt(texts).sizes if _BACKSLASH in data else np.minimum(np.diff(offsets), _MOST_BYTES)
