"""Tells keys that have come before from those that haven't, so that one-off keys take no row in any table."""

import numpy as np
from numpy.typing import NDArray

from nidplug.base.jit import lean
from nidplug.base.memory import sparse_zeros
from nidplug.base.stored import Snapshot, Stored

Marks = NDArray[np.uint16]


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
        self.marks = sparse_zeros((1 << 21,), np.uint16)

    def snapshot(self) -> Snapshot:
        return Snapshot({"marks": self.marks.view(np.int64)})

    def restore(self, stored: Stored) -> None:
        stored.fill({"marks": self.marks.view(np.int64)})
