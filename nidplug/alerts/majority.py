"""Steadies the class of a conversation, so that a few flows called otherwise open no second incident."""

import numpy as np
from numpy.typing import NDArray

from nidplug.base.jit import kernel
from nidplug.base.slots import Slots, digest
from nidplug.flows import Records

_CAPACITY = 1 << 14
_MOST_LEAD = 100  # so a real change of behaviour shows within this many flows


@kernel
def _vote(
    votes: NDArray[np.int32], slots: NDArray[np.int32], fresh: NDArray[np.bool_], labels: NDArray[np.int64]
) -> None:
    for row, slot in enumerate(slots):  # Boyer and Moore's majority vote
        if fresh[row] or (votes[slot, 1] <= 1 and votes[slot, 0] != labels[row]):
            votes[slot, 0], votes[slot, 1] = labels[row], 0
        votes[slot, 1] = min(votes[slot, 1] + (1 if votes[slot, 0] == labels[row] else -1), _MOST_LEAD)
        labels[row] = votes[slot, 0]


class Majority:
    def __init__(self) -> None:
        self._slots = Slots(_CAPACITY)
        self._votes = np.zeros((_CAPACITY, 2), np.int32)  # the leading label, and its lead

    def tables(self) -> dict[str, Records]:
        return self._slots.tables() | {"votes": self._votes}

    def steadied(self, records: Records, labels: NDArray[np.int64]) -> NDArray[np.int64]:
        """For each flagged flow, the label that leads among those of its source, destination and port."""
        keys, labels = digest(*records["src"].T, *records["dst"].T, records["dst_port"]), labels.copy()
        _vote(self._votes, *self._slots.claim(keys), labels)
        return labels
