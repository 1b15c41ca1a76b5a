"""Cuts lines of TSV or CSV into cells, and makes columns of them.

Arrow's reader takes over twice as long, and stops at the first bad line without saying which it is.
"""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from nidplug.base.jit import inlined, lean
from nidplug.base.wide import (
    COMPARED,
    MOVED,
    count_bits,
    equal_bits,
    lowest_bit,
    move,
    without_lowest,
    word_at,
)

TEXT, WHOLE, DECIMAL, FLAG = range(4)
"""How a column is spelt. A flag is T or F."""
_NEWLINE, _QUOTE, _DASH, _DOT, _ZERO, _TRUE, _FALSE = b'\n"-.0TF'
_EMPTY = int.from_bytes(b"(empty)", "little")
_EXACT, _EACH_BYTE = 1 << 53, 0x0101010101010101
_DECIMALS = 6  # as Zeek writes them
_TILE = 128  # rows, whose text stays in the nearest cache while each of their columns is read

index = np.uint64  # which spares numba its check for a negative one
Bytes = NDArray[np.uint8]
Places = NDArray[np.int32]
Flags = NDArray[np.bool_]


@lean
def _cut(data: Bytes, separator: int, ends: Places, firsts: Places) -> None:
    cell = line = 0
    whole = len(data) - len(data) % COMPARED
    for at in range(0, whole, COMPARED):
        newlines = equal_bits(data, at, _NEWLINE)
        marks = equal_bits(data, at, separator) | newlines
        while newlines:
            line += 1
            firsts[line] = cell + count_bits(marks << 63 - lowest_bit(newlines))
            newlines = without_lowest(newlines)
        stop = cell + count_bits(marks)
        while marks:
            for step in range(1, 9):  # writing too many is quicker than a branch for each
                ends[index(cell + step)] = at + lowest_bit(marks)
                marks = without_lowest(marks)
            cell += 8
        cell = stop
    for at in range(whole, len(data)):
        if data[at] == separator or data[at] == _NEWLINE:
            cell += 1
            ends[cell] = at
            if data[at] == _NEWLINE:
                line += 1
                firsts[line] = cell


@lean
def _cut_quoted(
    data: Bytes, separator: int, ends: Places, firsts: Places, out: Bytes, unclosed: Flags
) -> None:
    """Of the text that it writes to `out`, which lacks the quotes."""
    cell = line = size = 0
    inside, may_open = False, True
    for at in range(len(data)):
        byte = data[at]
        if byte == _QUOTE and (inside or may_open):
            if not inside and at and data[at - 1] == _QUOTE:  # doubled
                out[size], size = byte, size + 1
            inside, may_open = not inside, True
            continue
        may_open = byte == _NEWLINE or (byte == separator and not inside)
        if may_open:
            cell += 1
            ends[cell] = size
        if byte == _NEWLINE:
            unclosed[line], inside, line = inside, False, line + 1
            firsts[line] = cell
        out[index(size)], size = byte, size + 1


@inlined
def _ending(data: Bytes, stop: int) -> int:
    """The eight bytes before `stop`, as one number."""
    if stop >= 8:
        return int(word_at(data, stop - 8))
    word = 0
    for at in range(stop):
        word |= np.int64(data[at]).item() << 8 * (8 - stop + at)
    return word


@inlined
def _cell(data: Bytes, ends: Places, cell: int) -> tuple[int, int, int]:
    """Its end, its size and its ending."""
    stop = np.int64(ends[index(cell + 1)]).item()
    return stop, stop - ends[index(cell)] - 1, _ending(data, stop)


@inlined
def _is_set(word: int, size: int) -> bool:
    """Of a cell with this ending."""
    return (size > 0) & ((size != 1) | (word >> 56 != _DASH)) & ((size != 7) | (word >> 8 != _EMPTY))


@inlined
def _digits(word: int, count: int) -> int:
    """The number in its last 1 to 8 bytes, or -1. It takes no branch, which would often be mispredicted."""
    word = (word ^ _ZERO * _EACH_BYTE) & -1 << 8 * (8 - count)
    is_sound = (word | (word & 15 * _EACH_BYTE) + 6 * _EACH_BYTE) & ~(15 * _EACH_BYTE) == 0
    word = (word * 10 + (word >> 8)) & 0x00FF00FF00FF00FF
    word = (word * 100 + (word >> 16)) & 0x0000FFFF0000FFFF
    return (word * 10_000 + (word >> 32)) & 0xFFFFFFFF if is_sound else -1


@inlined
def _long_number(data: Bytes, stop: int, size: int, may_have_dot: bool) -> float:
    """NaN unless it is digits, few enough that one division rounds them rightly."""
    part, scale = 0, 1
    if may_have_dot and size > _DECIMALS + 1 and data[stop - _DECIMALS - 1] == _DOT:
        part, scale = _digits(_ending(data, stop), _DECIMALS), 10**_DECIMALS
        stop, size = stop - _DECIMALS - 1, size - _DECIMALS - 1
    if size > (16 if scale == 1 else 16 - _DECIMALS):
        return np.nan
    low = _digits(_ending(data, stop), min(size, 8))
    high = _digits(_ending(data, stop - 8), size - 8) if size > 8 else 0
    whole = (high * 10**8 + low) * scale + part
    return whole / scale if min(part, low, high) >= 0 and whole <= _EXACT else np.nan


@lean
def _read(
    data: Bytes,
    ends: Places,
    firsts: Places,
    wanted: NDArray[np.int64],
    out: tuple[Flags, NDArray[np.float64], Places],
) -> None:
    """For each wanted place and spelling: which cells are set, and their numbers or the offsets of their text."""
    given, numbers, offsets = out
    for tile in range(0, len(firsts), _TILE):
        for column in range(len(wanted)):
            place, spelling, offset = wanted[column, 0], wanted[column, 1], offsets[column, tile]
            rows = range(index(tile), index(min(tile + _TILE, len(firsts))))
            # A loop for each spelling is much quicker than one for all.
            if spelling == TEXT:
                for row in rows:
                    _, size, word = _cell(data, ends, firsts[row] + place)
                    given[column, row] = is_set = _is_set(word, size)
                    offsets[column, row + index(1)] = offset = offset + size * is_set
            elif spelling == FLAG:
                for row in rows:
                    _, size, word = _cell(data, ends, firsts[row] + place)
                    given[column, row] = is_set = _is_set(word, size)
                    is_flag = (size == 1) & ((word >> 56 == _TRUE) | (word >> 56 == _FALSE))
                    numbers[column, row] = 1.0 * (word >> 56 == _TRUE) if is_flag >= is_set else np.nan
            else:
                for row in rows:
                    stop, size, word = _cell(data, ends, firsts[row] + place)
                    given[column, row] = is_set = _is_set(word, size)
                    if size > 8 or (spelling == DECIMAL and is_set):
                        numbers[column, row] = _long_number(data, stop, size, spelling == DECIMAL)
                    else:
                        digits = _digits(word, max(size, 1)) * is_set
                        numbers[column, row] = digits if digits >= 0 else np.nan


@lean
def _gather(
    data: Bytes, ends: Places, firsts: Places, wanted: NDArray[np.int64], offsets: Places, out: Bytes
) -> None:
    """The text of each column, one after another. `out` needs MOVED bytes to spare."""
    size = 0
    for column in range(len(wanted)):
        place = wanted[column, 0]
        if wanted[column, 1] != TEXT or not offsets[column, len(firsts)]:
            continue
        for row in range(len(firsts)):
            start, count = (
                ends[index(firsts[row] + place)] + 1,
                offsets[column, row + 1] - offsets[column, row],
            )
            if start + count + MOVED <= len(data):
                move(data, start, out, size)
                for at in range(MOVED, count, MOVED):
                    move(data, start + at, out, size + at)
            else:
                for at in range(count):
                    out[size + at] = data[start + at]
            size += count


class Grid:
    """The cells of whole lines. One that is empty, "-" or "(empty)" is unset."""

    def __init__(self, text: bytes, lines: int, separator: str, quoted: bool) -> None:
        self._data = np.frombuffer(text, np.uint8)
        self._ends, firsts = np.empty(len(text) + COMPARED, np.int32), np.zeros(lines + 1, np.int32)
        self._ends[0] = -1
        self.unclosed = np.zeros(lines, np.bool_)
        """The lines that end within quotes."""
        if quoted and b'"' in text:
            bare = np.empty(len(text), np.uint8)
            _cut_quoted(self._data, ord(separator), self._ends, firsts, bare, self.unclosed)
            bare.flags.writeable, self._data = False, bare  # else numba compiles twice
        else:
            _cut(self._data, ord(separator), self._ends, firsts)
        self._firsts, self.widths = firsts[:-1], np.diff(firsts)

    def keep(self, lines: NDArray[np.intp]) -> None:
        self._firsts, self.widths = self._firsts[lines], self.widths[lines]

    def columns(self, wanted: Sequence[tuple[int, int]]) -> list[pa.Array | None]:
        """For each place and spelling: bytes, doubles or flags. None if a cell is spelt otherwise."""
        asked, rows = np.array(wanted, np.int64), len(self._firsts)
        if asked[:, 0].max() >= self.widths.min():
            raise IndexError("a line is too short")
        given, numbers = np.empty((len(asked), rows), np.bool_), np.empty((len(asked), rows))
        offsets = np.empty((len(asked), rows + 1), np.int32)
        offsets[:, 0] = offsets[:, -1] = 0
        _read(self._data, self._ends, self._firsts, asked, (given, numbers, offsets))
        bounds = [0, *np.cumsum(offsets[:, -1]).tolist()]
        text = np.empty(bounds[-1] + MOVED, np.uint8)
        _gather(self._data, self._ends, self._firsts, asked, offsets, text)
        valid = np.packbits(given, axis=1, bitorder="little")

        def column(at: int, spelling: int) -> pa.Array | None:
            parts: tuple[NDArray[np.generic], ...]
            if spelling == TEXT:
                # Copied, since the uids outlive the other columns.
                kind, parts = pa.binary(), (offsets[at].copy(), text[bounds[at] : bounds[at + 1]].copy())
            elif np.isnan(numbers[at].max()):
                return None
            elif spelling == FLAG:
                kind, parts = pa.bool_(), (np.packbits(numbers[at] > 0, bitorder="little"),)
            else:
                kind, parts = pa.float64(), (numbers[at],)
            return pa.Array.from_buffers(kind, rows, list(map(pa.py_buffer, (valid[at], *parts))))

        return [column(at, spelling) for at, (_, spelling) in enumerate(wanted)]
