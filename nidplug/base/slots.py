"""A bounded hash table's index: which slot holds a key, and which entry must make room.

The table is set-associative, so it grows only when told to, and what it evicts depends only on the order of
the flows. Entries that were used again outlive newcomers: a spoofed flood mostly evicts itself. A key whose set
is full has a second, or a few hosts would push each other out of a table that is half empty.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from nidplug.base.jit import AHEAD, fetch, inlined, kernel

WAYS = 8
_MAX_CREDIT = 15
_CREDIT_BITS = 4


@inlined
def _look(index: NDArray[np.int64], at: int, key: int) -> tuple[int, int]:
    """The key's way in this set; or else -1, and the way that should make room."""
    way, weakest = -1, 0
    for candidate in range(WAYS):
        if index[at, 0, candidate] == key:
            way = candidate
    if way < 0:
        for candidate in range(1, WAYS):
            if index[at, 1, candidate] < index[at, 1, weakest]:
                weakest = candidate
    return way, weakest


@kernel
def _claim(
    index: NDArray[np.int64],
    keys: NDArray[np.int64],
    tick: int,
    credits: NDArray[np.int8],
    slots: NDArray[np.int32],
    fresh: NDArray[np.bool_],
) -> int:
    sets, evictions = len(index), 0
    for row, key in enumerate(keys):
        soon = keys[min(row + AHEAD, len(keys) - 1)]
        for part in (0, 64, 127):
            fetch(index, ((soon >> 16) & (sets - 1)) * index.strides[0] + part)
            if evictions:
                fetch(index, ((soon >> 40) & (sets - 1)) * index.strides[0] + part)
        at, credit = (key >> 16) & (sets - 1), np.int64(credits[row]).item()
        way, weakest = _look(index, at, key)
        if way < 0 and index[at, 0, weakest]:
            other = (key >> 40) & (sets - 1)
            way, weakest_there = _look(index, other, key)
            if way >= 0 or index[other, 1, weakest_there] < index[at, 1, weakest]:
                at, weakest = other, weakest_there
        fresh[row] = way < 0
        if way < 0:
            way = weakest
            evictions += index[at, 0, way] != 0
            index[at, 0, way] = key
        else:
            credit = min((index[at, 1, way] & _MAX_CREDIT) + 1, _MAX_CREDIT)
        # Each repeat buys the time in which a flood turns the table over eight times.
        index[at, 1, way] = (tick + row + 1 + credit * sets * WAYS * 8) << _CREDIT_BITS | credit
        slots[row], credits[row] = way * sets + at, credit
    return evictions


@kernel
def _spread(old: NDArray[np.int64], index: NDArray[np.int64], moves: NDArray[np.int32]) -> None:
    """A key is looked for in its second set only while its first is full, so each is placed afresh."""
    for at in range(len(old)):
        for way in range(WAYS):
            key = old[at, 0, way]
            for shift in (16, 40):
                home = key >> shift & len(index) - 1
                free = _look(index, home, -1)[1]
                if key and not index[home, 0, free]:
                    index[home, 0, free], index[home, 1, free] = key, old[at, 1, way]
                    moves[way * len(old) + at] = free * len(index) + home
                    break


def digest(*columns: NDArray[np.integer]) -> NDArray[np.int64]:
    """One well-mixed, non-zero 64-bit key for each row of the columns."""
    state = np.zeros(len(columns[0]), np.uint64)
    for column in columns:
        _absorb(state, column.astype(np.uint64))
    return state.view(np.int64)


@kernel
def _absorb(state: NDArray[np.uint64], values: NDArray[np.uint64]) -> None:
    for row in range(len(state)):  # SplitMix64's finaliser
        mixed = (state[row] ^ values[row]) + np.uint64(0x9E3779B97F4A7C15)
        mixed = (mixed ^ mixed >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
        mixed = (mixed ^ mixed >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
        state[row] = max(mixed ^ mixed >> np.uint64(31), np.uint64(1))


class Slots:
    """Assigns keys to `capacity` slots, a power of two."""

    def __init__(self, capacity: int) -> None:
        self.evictions = 0
        self._index = np.zeros((capacity // WAYS, 2, WAYS), np.int64)  # each set's keys, then their ranks
        self._tick = np.zeros(1, np.int64)

    def tables(self) -> dict[str, NDArray[Any]]:
        return {"index": self._index, "tick": self._tick}

    def double(self) -> NDArray[np.int32]:
        """Returns the new slot for each old one, or -1 if it was free."""
        old, moves = self._index, np.full(len(self._index) * WAYS, -1, np.int32)
        self._index = np.zeros((2 * len(old), 2, WAYS), np.int64)
        _spread(old, self._index, moves)
        return moves

    def claim(
        self, keys: NDArray[np.int64], credits: NDArray[np.int8] | None = None
    ) -> tuple[NDArray[np.int32], NDArray[np.bool_]]:
        """Each key's slot, and whether the key is new there, as if they were looked up one by one.

        `credits` gives each newcomer a head start, in repeats, and receives each key's repeats, up to 15.
        """
        credits = np.zeros(len(keys), np.int8) if credits is None else credits
        slots, fresh = np.empty(len(keys), np.int32), np.empty(len(keys), np.bool_)
        self.evictions += _claim(self._index, keys, self._tick[0], credits, slots, fresh)
        self._tick += len(keys)
        return slots, fresh
