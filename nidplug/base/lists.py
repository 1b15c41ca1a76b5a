"""Many small lists of 64-bit words in one array, the arena, so that kernels can grow them.

A list is a span: three numbers that its owner keeps. One that outgrows its room moves to the arena's end, and
`compact` closes the gaps. On them stand a distinct count, a histogram and a list of texts.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nidplug.base.jit import inlined, kernel

Arena = NDArray[np.int64]
Span = NDArray[np.int32]
SPAN = ("i4", 3)
START, USED, ROOM = range(3)
END, HELD, _FIRST = range(3)
"""The arena's first words: where the free ones start, and how many belong to live lists."""

EXACT_DISTINCT = 2048
"""Past this many values, a distinct count is an estimate with a standard error of 2.2%."""
_LOW_HALF = 0xFFFFFFFF


def new_arena() -> Arena:
    return np.array([_FIRST, 0], np.int64)


def words_of(arena: Arena, span: Sequence[int]) -> Arena:
    start, used, _ = span
    return arena[start : start + used]


@kernel
def _slide(arena: Arena, spans: Span, order: NDArray[np.intp]) -> None:
    end = _FIRST
    for row in order:
        for at in range(spans[row, USED]):
            arena[end + at] = arena[spans[row, START] + at]
        spans[row, START] = end
        end += spans[row, ROOM]
    arena[END] = end


def compact(arena: Arena, columns: Sequence[Span], free_words: int) -> None:
    """Keeps only the lists in these columns of spans, with this much room after them.

    In place, since a copy would double the memory. No view of the arena may be in use.
    """
    spans = np.concatenate(columns)
    _slide(arena, spans, np.argsort(spans[:, START]))
    for column, moved in zip(columns, np.split(spans, np.cumsum(list(map(len, columns)))), strict=False):
        column[:] = moved
    arena.resize(arena[END] + free_words, refcheck=False)


@inlined
def _reserve(arena: Arena, span: Span, words: int) -> None:
    if span[USED] + words > span[ROOM]:
        start, room = arena[END], max(span[USED] + words, span[ROOM] * 3 // 2)
        for at in range(span[USED]):
            arena[start + at] = arena[span[START] + at]
        arena[END] += room
        arena[HELD] += room - span[ROOM]
        span[START], span[ROOM] = start, room


@inlined
def place_of(arena: Arena, span: Span, word: int) -> int:
    """Where in the arena the word is, or belongs, in this sorted list."""
    low, high = np.int64(span[START]).item(), np.int64(span[START] + span[USED]).item()
    while low < high:
        middle = (low + high) >> 1
        if arena[middle] < word:
            low = middle + 1
        else:
            high = middle
    return low


@kernel
def insert(arena: Arena, span: Span, place: int, word: int) -> None:
    after = span[START] + span[USED] - place
    _reserve(arena, span, 1)
    end = span[START] + span[USED]
    for at in range(end, end - after, -1):
        arena[at] = arena[at - 1]
    arena[end - after] = word
    span[USED] += 1


@inlined
def remove(arena: Arena, span: Span, place: int) -> None:
    span[USED] -= 1
    for at in range(place, span[START] + span[USED]):
        arena[at] = arena[at + 1]


@inlined
def holds(arena: Arena, span: Span, place: int, key: int) -> bool:
    """In a list of words whose high half is a key, whether this key is at the place."""
    return bool(place < span[START] + span[USED] and arena[place] >> 32 == key)


@inlined
def add_distinct(arena: Arena, span: Span, digest: int) -> None:
    """Keeps the smallest digests: how small they get tells how many there were."""
    word = digest & 0x7FFFFFFFFFFFFFFF
    is_full = span[USED] == EXACT_DISTINCT
    if not is_full or word < arena[span[START] + EXACT_DISTINCT - 1]:
        place = place_of(arena, span, word)
        if place == span[START] + span[USED] or arena[place] != word:
            if is_full:
                span[USED] -= 1
            insert(arena, span, place, word)


def distinct(arena: Arena, span: Sequence[int]) -> int:
    start, used, _ = span
    return (
        int(used)
        if used < EXACT_DISTINCT
        else max(used, round((used - 1) * 2.0**63 / arena[start + used - 1]))
    )


@inlined
def as_bits(value: float) -> int:
    return np.int64(np.float32(value).view(np.int32)).item()


@inlined
def from_bits(word: int) -> Any:
    return np.int32(word & _LOW_HALF).view(np.float32)


@kernel
def count_in(arena: Arena, span: Span, value: float, digits: int) -> None:
    """Adds a value from 0 up to a histogram, rounded to this many binary digits after the first."""
    dropped = 23 - digits
    key = (as_bits(value) + (1 << dropped - 1)) >> dropped << dropped
    place = place_of(arena, span, key << 32)
    if not holds(arena, span, place, key):
        insert(arena, span, place, key << 32 | 1)
    elif arena[place] & _LOW_HALF < _LOW_HALF:
        arena[place] += 1


def histogram(arena: Arena, span: Sequence[int]) -> tuple[NDArray[np.float32], NDArray[np.int64]]:
    """The values, and how often each came."""
    words = words_of(arena, span)
    return (words >> 32).astype(np.int32).view(np.float32), words & _LOW_HALF


@kernel
def add_text(arena: Arena, span: Span, text: NDArray[np.uint8], start: int, stop: int) -> None:
    """Its length and then its first 255 bytes, in whole words."""
    length = min(stop - start, 255)
    words = length // 8 + 1
    _reserve(arena, span, words)
    first = span[START] + span[USED]
    arena[first : first + words] = 0
    arena[first] = length
    for at in range(1, length + 1):
        arena[first + at // 8] |= np.int64(text[start + at - 1]) << at % 8 * 8
    span[USED] += words


def texts(arena: Arena, span: Sequence[int]) -> list[str]:
    data, at, found = words_of(arena, span).astype("<i8", copy=False).tobytes(), 0, []
    while at < len(data):
        found.append(data[at + 1 : at + 1 + data[at]].decode(errors="replace"))
        at += data[at] // 8 * 8 + 8
    return found
