"""Addresses and times as columns of text. Arrow has no cast for the first, and gives the second an exponent."""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from nidplug.base.addresses import is_ipv4
from nidplug.base.jit import inlined, lean

_DOT, _COLON, _MINUS = b".:-"
_ADDRESS_BYTES, _TIME_BYTES = 39, 21
_MOST_SECONDS = 9e12  # its microseconds fit in 63 bits


@inlined
def _number(text: NDArray[np.uint8], at: int, value: int, base: int, least: int) -> int:
    """Writes at least so many digits, and returns their end."""
    count, rest = 0, value
    while rest or count < least:
        count, rest = count + 1, rest // base
    for place in range(at + count - 1, at - 1, -1):
        digit, value = value % base, value // base
        text[place] = digit + (48 if digit < 10 else 87)
    return at + count


@inlined
def _group(pair: NDArray[np.uint64], group: int) -> int:
    return np.int64(pair[group // 4]).item() >> 16 * (3 - group % 4) & 0xFFFF


@lean
def _ipv6(text: NDArray[np.uint8], at: int, pair: NDArray[np.uint64]) -> int:
    """As RFC 5952 asks: the first of the longest runs of two or more zeros is left out."""
    gap, longest, run = -1, 1, 0
    for group in range(8):
        run = 0 if _group(pair, group) else run + 1
        if run > longest:
            gap, longest = group - run + 1, run
    for group in range(8):
        if group == gap:
            text[at], text[at + 1], at = _COLON, _COLON, at + 2
        elif not gap < group < gap + longest:
            if group and group != gap + longest:
                text[at], at = _COLON, at + 1
            at = _number(text, at, _group(pair, group), 16, 1)
    return at


@lean
def _addresses(pairs: NDArray[np.uint64], ends: NDArray[np.int32], text: NDArray[np.uint8]) -> None:
    at = 0
    for row in range(len(pairs)):
        if is_ipv4(pairs[row]):
            for shift in range(24, -1, -8):
                at = _number(text, at, np.int64(pairs[row, 1]).item() >> shift & 255, 10, 1)
                text[at] = _DOT
                at += shift > 0
        else:
            at = _ipv6(text, at, pairs[row])
        ends[row] = at


@lean
def _times(micros: NDArray[np.int64], ends: NDArray[np.int32], text: NDArray[np.uint8]) -> None:
    at = 0
    for row in range(len(micros)):
        if micros[row] < 0:
            text[at], at = _MINUS, at + 1
        at = _number(text, at, abs(micros[row]) // 10**6, 10, 1)
        text[at] = _DOT
        ends[row] = at = _number(text, at + 1, abs(micros[row]) % 10**6, 10, 6)


def address_texts(pairs: NDArray[np.uint64]) -> pa.StringArray:
    offsets, text = np.zeros(len(pairs) + 1, np.int32), np.empty(len(pairs) * _ADDRESS_BYTES, np.uint8)
    _addresses(np.array(pairs, order="C"), offsets[1:], text)
    return pa.StringArray.from_buffers(len(pairs), pa.py_buffer(offsets), pa.py_buffer(text))


def time_texts(seconds: NDArray[np.float64]) -> pa.StringArray:
    """With six decimals, as Zeek writes them."""
    offsets, text = np.zeros(len(seconds) + 1, np.int32), np.empty(len(seconds) * _TIME_BYTES, np.uint8)
    _times(np.rint(seconds.clip(-_MOST_SECONDS, _MOST_SECONDS) * 1e6).astype(np.int64), offsets[1:], text)
    return pa.StringArray.from_buffers(len(seconds), pa.py_buffer(offsets), pa.py_buffer(text))
