"""When glibc gives freed memory back to the system. Other C libraries are left alone."""

import ctypes

import pyarrow as pa

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3


def give_back() -> None:
    """glibc keeps all that was freed below a block still in use, so one burst would count for ever."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)


def keep_for_reuse() -> None:
    """Each batch frees a few megabytes that the next needs again, and fresh pages are slow to get."""
    pa.set_memory_pool(pa.system_memory_pool())  # Arrow's own would keep a reserve beside glibc's
    if choose := getattr(ctypes.CDLL(None), "mallopt", None):
        choose(_TRIM_THRESHOLD, 16 << 20)
        choose(_MMAP_THRESHOLD, 8 << 20)
