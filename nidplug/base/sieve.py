"""Tells keys that have come before from those that haven't, so that one-off keys take no row in any table."""

import numpy as np
from numpy.typing import NDArray

from nidplug.base.jit import lean
from nidplug.base.memory import sparse_zeros
from nidplug.base.stored import Snapshot, Stored

Marks = NDArray[np.uint16]
_FIRST_MARKS = 1 << 21


@lean
def holds(marks: Marks, key: int) -> bool:
    return bool(marks[key >> 20 & len(marks) - 1] == key & 0xFFFF | 1)


@lean
def repeats(marks: Marks, key: int) -> bool:
    """Whether it holds the key, which it then does.

    A key is forgotten at random, after about as many others as there are marks.
    """
    found = holds(marks, key)
    marks[key >> 20 & len(marks) - 1] = key & 0xFFFF | 1
    return found


class Sieve:
    version = 1

    def __init__(self) -> None:
        self.marks = sparse_zeros((_FIRST_MARKS,), np.uint16)

    def grow(self, scale: int) -> None:
        if len(self.marks) < _FIRST_MARKS * scale:
            self.marks = np.tile(self.marks, 2)

    def snapshot(self) -> Snapshot:
        return Snapshot({"marks": self.marks.view(np.int64)}, {"marks": len(self.marks)})

    def restore(self, stored: Stored) -> None:
        self.marks = sparse_zeros((stored.notes["marks"],), np.uint16)
        stored.fill({"marks": self.marks.view(np.int64)})
