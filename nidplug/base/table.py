"""A bounded hash table for kernels that look up one key at a time.

It evicts as `Slots` does, so noise evicts noise. Rows are handed out in order, so memory grows with their use.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from nidplug.base.jit import fetch, inlined, lean
from nidplug.base.memory import sparse_zeros
from nidplug.base.slots import WAYS
from nidplug.base.stored import Snapshot, Stored

Index = NDArray[np.int64]
"""For each set its keys, then each one's rank and row in one word. A last set holds the counters."""
_TICK, _USED, _EVICTED = range(3)
_ROW_BITS, _CREDIT_BITS = 25, 3
_ROW_MASK, _MOST_CREDIT = (1 << _ROW_BITS) - 1, (1 << _CREDIT_BITS) - 1
_TICK_SHIFT = _ROW_BITS + _CREDIT_BITS
MOST_ROWS, _MOST_TICKS = 1 << 24, 1 << 32


@lean
def mix(one: Any, other: Any) -> int:
    """A non-zero key for two whole numbers."""
    mixed = np.uint64(one) * np.uint64(0x9E3779B97F4A7C15) + np.uint64(other) + np.uint64(1)
    mixed = (mixed ^ mixed >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    mixed = (mixed ^ mixed >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return np.int64(max(mixed ^ mixed >> np.uint64(31), np.uint64(1))).item()


@inlined
def _set_of(index: Index, key: int) -> int:
    return (key >> 16) & (len(index) - 2)


@lean
def foresee(index: Index, key: int) -> None:
    """Starts to load the set of a key that will soon be looked for."""
    for part in (0, 64):
        fetch(index, _set_of(index, key) * index.strides[0] + part)


@lean
def find(index: Index, key: int) -> int:
    """The key's row, or -1. It doesn't count as a use."""
    at = _set_of(index, key)
    for way in range(WAYS):
        if index[at, 0, way] == key:
            return np.int64(index[at, 1, way] & _ROW_MASK).item() - 1
    return -1


@lean
def claim(index: Index, key: int) -> tuple[int, bool]:
    """The key's row, and whether it is new there. A new key's row still holds what the last one left."""
    at, counters, way, weakest = _set_of(index, key), len(index) - 1, -1, 0
    for candidate in range(WAYS):
        if index[at, 0, candidate] == key:
            way = candidate
    credit, is_new = 0, way < 0
    if is_new:
        for candidate in range(1, WAYS):
            # Of two that are free, one that has a row already.
            if (index[at, 1, candidate] or 1 << _ROW_BITS) < (index[at, 1, weakest] or 1 << _ROW_BITS):
                weakest = candidate
        way = weakest
        index[counters, 0, _EVICTED] += index[at, 0, way] != 0
        index[at, 0, way] = key
        if not index[at, 1, way]:
            index[counters, 0, _USED] += 1
            index[at, 1, way] = index[counters, 0, _USED]
    else:
        credit = min((index[at, 1, way] >> _ROW_BITS & _MOST_CREDIT) + 1, _MOST_CREDIT)
    index[counters, 0, _TICK] += 1
    row = index[at, 1, way] & _ROW_MASK
    # Each repeat buys the time in which a flood turns the table over eight times.
    rank = index[counters, 0, _TICK] + credit * counters * WAYS * 8
    index[at, 1, way] = rank << _TICK_SHIFT | credit << _ROW_BITS | row
    return row - 1, is_new


@lean
def release(index: Index, key: int) -> None:
    """Forgets the key, so that its row is the next to be used."""
    at = _set_of(index, key)
    for way in range(WAYS):
        if index[at, 0, way] == key:
            index[at, 0, way] = 0
            index[at, 1, way] &= _ROW_MASK


@lean
def _claim_all(
    index: Index, keys: NDArray[np.int64], rows: NDArray[np.int32], fresh: NDArray[np.bool_]
) -> None:
    for at, key in enumerate(keys):
        rows[at], fresh[at] = claim(index, key)


class Table:
    """Up to `capacity` rows, a power of two, until it grows. It is a part of a checkpoint."""

    version = 1

    def __init__(self, capacity: int, row: np.dtype[Any]) -> None:
        self._first_capacity = capacity
        self._start(capacity, row)

    def _start(self, capacity: int, row: np.dtype[Any]) -> None:
        self.index = sparse_zeros((capacity // WAYS + 1, 2, WAYS), np.int64)
        self.rows = sparse_zeros((capacity,), row)

    def grow(self, scale: int) -> None:
        """Doubles if it is a quarter full, when sets begin to overflow, and under `scale` times its first size."""
        old, used, sets = self.index, self.used, len(self.index) - 1
        self.keep_ticks_low()
        if 4 * len(used) > len(self.rows) and len(self.rows) < min(self._first_capacity * scale, MOST_ROWS):
            self._start(2 * len(self.rows), used.dtype)
            moves = (old[:-1, :1] >> 16 & sets) > 0
            self.index[:sets], self.index[sets:-1], self.index[-1] = (
                old[:-1] * ~moves,
                old[:-1] * moves,
                old[-1],
            )
            self.used.view(np.uint8)[:] = used.view(np.uint8)

    def keep_ticks_low(self) -> None:
        """Lowers every rank alike, before the ticks outgrow their bits."""
        if self.index[-1, 0, _TICK] <= _MOST_TICKS:
            return
        words, lowered = self.index[:-1, 1], _MOST_TICKS // 2
        words -= np.minimum(words >> _TICK_SHIFT, lowered) << _TICK_SHIFT
        self.index[-1, 0, _TICK] -= lowered

    @property
    def used(self) -> NDArray[Any]:
        return self.rows[: self.index[-1, 0, _USED]]

    @property
    def evictions(self) -> int:
        return int(self.index[-1, 0, _EVICTED])

    def claim(self, keys: NDArray[np.int64]) -> tuple[NDArray[np.int32], NDArray[np.bool_]]:
        """As the kernel `claim`, for each key in turn."""
        rows, fresh = np.empty(len(keys), np.int32), np.empty(len(keys), np.bool_)
        _claim_all(self.index, np.ascontiguousarray(keys), rows, fresh)
        return rows, fresh

    def snapshot(self) -> Snapshot:
        return Snapshot({"index": self.index, "rows": self.used}, {"capacity": len(self.rows)})

    def restore(self, stored: Stored) -> None:
        self._start(stored.notes["capacity"], self.rows.dtype)
        stored.fill({"index": self.index, "rows": self.rows})
