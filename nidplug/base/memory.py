"""When memory is taken from the system and given back. Of the C libraries, only glibc is told."""

import ctypes
import gc
import math
import mmap
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import DTypeLike, NDArray

_TRIM_THRESHOLD, _MMAP_THRESHOLD, _ARENA_MAX = -1, -3, -8


def give_back() -> None:
    """glibc keeps all that was freed below a block still in use, so one burst would count for ever."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)


@contextmanager
def seldom_collected() -> Iterator[None]:
    """For work that makes a great many objects and no cycles, which the collector would search again and again."""
    before = gc.get_threshold()
    gc.set_threshold(100_000)
    try:
        yield
    finally:
        gc.set_threshold(*before)


def keep_for_reuse() -> None:
    """Each batch frees a few megabytes that the next needs again, and fresh pages are slow to get."""
    pa.set_memory_pool(pa.system_memory_pool())  # Arrow's own would keep a reserve beside glibc's
    if choose := getattr(ctypes.CDLL(None), "mallopt", None):
        choose(_TRIM_THRESHOLD, 16 << 20)
        choose(_MMAP_THRESHOLD, 8 << 20)
        choose(_ARENA_MAX, 1)  # or each thread would keep a reserve of its own


def sparse_zeros(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    """Zeros that take memory a small page at a time. numpy asks for huge pages, and one row would cost 2 MB."""
    pages = mmap.mmap(-1, math.prod(shape) * np.dtype(dtype).itemsize, mmap.MAP_PRIVATE)
    return np.frombuffer(pages, dtype).reshape(shape)
