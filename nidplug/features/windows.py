"""Windows: the last ten flows of one source host, the newest last."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from nidplug.base.jit import kernel
from nidplug.base.memory import sparse_zeros
from nidplug.base.stored import Snapshot, Stored
from nidplug.features.context import FORGET_SECONDS
from nidplug.features.stream import CAPACITIES, Features

LENGTH = 10
_LEVELS = 65535  # history is kept in 16 bits, which halves the engine's largest table
_IDLE_SECONDS = 2 * FORGET_SECONDS  # its next flow starts a window afresh, even one that is logged hours late
_FEWEST_IDLE = 1024  # that are worth moving the others for


@kernel
def _locate(
    sources: NDArray[np.int32],
    fresh: NDArray[np.bool_],
    interim: NDArray[np.bool_],
    counts: NDArray[np.int64],
    homes: NDArray[np.int32],
    out: NDArray[np.int64],
) -> None:
    """`out` gets each flow's row of the history, and how many flows its source has had."""
    for row, source in enumerate(sources):
        if not homes[source]:
            homes[source] = homes[-1] = homes[-1] + 1
        out[0, row], out[1, row] = homes[source] - 1, 0 if fresh[row] else counts[source]
        counts[source] = out[1, row] + (not interim[row])  # the next flow takes an interim row's place


@kernel
def _gather(
    history: NDArray[np.uint16],
    rows: NDArray[np.float32],
    sources: NDArray[np.int64],
    positions: NDArray[np.int64],
    wanted: NDArray[np.bool_],
    out: NDArray[np.float32],
) -> None:
    made, width = 0, rows.shape[1]
    for row, source in enumerate(sources):
        newest = positions[row]
        place = newest % LENGTH
        for feature in range(width):
            history[place, source, feature] = np.int32(
                rows[row, feature] * np.float32(_LEVELS) + np.float32(0.5)
            )
        if wanted[row]:
            for age in range(min(newest + 1, LENGTH)):
                place = (newest - age) % LENGTH
                for feature in range(width):
                    level = history[place, source, feature]
                    out[made, LENGTH - 1 - age, feature] = level * np.float32(1 / _LEVELS)
            made += 1


def alone(rows: NDArray[np.float32]) -> NDArray[np.float32]:
    """The windows of flows that have no past."""
    return np.pad(rows[:, None], ((0, 0), (LENGTH - 1, 0), (0, 0)))


class Windows:
    """Remembers each source's latest flows. A new host's window starts with rows of zeros."""

    version = 3

    def __init__(self, width: int, inputs_name: str = "") -> None:
        """`inputs_name` tells which features and scaling the rows have."""
        self._inputs_name, self._width = inputs_name, width
        self._start(0)

    def _start(self, capacity: int) -> None:
        # Position first: hosts that send one flow touch only a tenth of the pages.
        self._history = sparse_zeros((LENGTH, max(capacity, 1), self._width), np.uint16)
        self._counts = np.zeros(capacity, np.int64)
        self._homes = np.zeros(capacity + 1, np.int32)
        """Each slot's row of the history, from 1, and then how many there are. They are handed out in order."""
        self._ends = np.zeros(capacity)
        """Of each slot's last flow."""

    def _move(self, capacity: int, moves: NDArray[np.integer] | None) -> None:
        """`moves` has the new slot for each old one, or -1. The slots are those of the sources' table."""
        history, counts, homes, ends = self._history, self._counts, self._homes, self._ends
        self._start(capacity)
        if moves is not None and len(moves) == len(counts):
            kept = np.flatnonzero((moves >= 0) & (homes[:-1] > 0))
            self._counts[moves[kept]], self._homes[moves[kept]] = counts[kept], np.arange(len(kept)) + 1
            self._ends[moves[kept]], self._homes[-1] = ends[kept], len(kept)
            for place in range(LENGTH):
                self._history[place, : len(kept)] = history[place, homes[kept] - 1]

    def _drop_idle(self, times: NDArray[np.float64]) -> None:
        """Outside hosts come and go, and in time would fill every row."""
        is_live = np.isinf(self._ends)
        for time in times:
            is_live |= (self._ends > max(time - _IDLE_SECONDS, 0)) & (self._ends < time + _IDLE_SECONDS)
        if self._homes[-1] > 1.5 * np.count_nonzero(is_live) + _FEWEST_IDLE:
            self._move(len(is_live), np.where(is_live, np.arange(len(is_live)), -1))

    def _tables(self) -> dict[str, NDArray[Any]]:
        rows = {f"history {place}": rows[: self._homes[-1]] for place, rows in enumerate(self._history)}
        return {"counts": self._counts, "homes": self._homes, **rows}

    def snapshot(self) -> Snapshot:
        return Snapshot(
            self._tables() | {"ends": self._ends},
            {"inputs": self._inputs_name, "capacity": len(self._counts)},
        )

    def restore(self, stored: Stored) -> None:
        """Another model's rows are of no use, and ten flows fill a window again."""
        if stored.notes["inputs"] != self._inputs_name:
            return
        if stored.version == 1:  # each slot had the row of its own number
            self._start(capacity := CAPACITIES["source"])
            stored.fill({"counts": self._counts, "history": self._history.reshape(-1, self._width)})
            self._homes[:] = *range(1, capacity + 1), capacity
        else:
            self._start(stored.notes["capacity"])
            stored.fill({"homes": self._homes})
            stored.fill(self._tables())
        if stored.version < 3:
            self._ends[self._counts > 0] = np.inf
        else:
            stored.fill({"ends": self._ends})

    def clear(self) -> None:
        self._counts[:] = 0

    def advance(
        self, features: Features, rows: NDArray[np.float32], wanted: NDArray[np.bool_]
    ) -> NDArray[np.float32]:
        """Take in every flow's scaled row, and return the windows of the wanted flows."""
        if len(self._counts) != features.source_capacity:
            self._move(features.source_capacity, features.growth.source_moves if features.growth else None)
        if features.growth:
            self._drop_idle(features.growth.times)
        self._ends[features.sources] = features.ends
        places = np.empty((2, len(rows)), np.int64)
        _locate(features.sources, features.new_source, features.interim, self._counts, self._homes, places)
        out = np.zeros((np.count_nonzero(wanted), LENGTH, rows.shape[1]), np.float32)
        _gather(self._history, rows, places[0], places[1], wanted, out)
        return out
