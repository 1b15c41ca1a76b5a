"""Arrays as long as a site's logs, which lie in a temporary file and take memory only a step at a time."""

import mmap
import resource
import tempfile
from collections.abc import Iterator
from typing import IO, Any

import numpy as np

from nidplug.errors import InputError
from nidplug.flows import Records

_MOST_IN_MEMORY = 2 << 20  # bytes. A mapped file holds a descriptor, so small inputs go without
_OPEN_FILES = 1 << 16


def _allow_more_files() -> None:
    """Each mapped file stays open, and a month of hourly logs would pass the usual limit of 1,024."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 < soft < _OPEN_FILES:
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(_OPEN_FILES, hard), hard))


class Spool:
    """Takes records in parts, and gives them as one array."""

    def __init__(self, dtype: np.dtype[Any]) -> None:
        self._dtype, self._held = dtype, bytearray()
        self._file: IO[bytes] | None = None

    def add(self, records: Records) -> None:
        self._held += np.ascontiguousarray(records).view(np.uint8).data
        if not self._file and len(self._held) <= _MOST_IN_MEMORY:
            return
        try:
            self._file = self._file or tempfile.TemporaryFile()  # noqa: SIM115
            self._file.write(self._held)
            self._file.flush()
        except OSError as error:
            raise InputError(
                f"can't keep the flows in a temporary file: {error}. Set TMPDIR to a folder with room"
            ) from error
        self._held.clear()

    def finish(self) -> Records:
        if not self._file:
            return np.frombuffer(self._held, self._dtype)
        with self._file:
            _allow_more_files()
            pages = mmap.mmap(self._file.fileno(), 0)
        return np.ndarray(len(pages) // self._dtype.itemsize, self._dtype, pages)


def steps(rows: range, *arrays: Records | None) -> Iterator[slice]:
    """A slice for each step of the range. After each, those of the arrays that a spool gave leave memory again."""
    for start in rows:
        yield slice(start, min(start + rows.step, rows.stop))
        for array in arrays:
            if array is not None and isinstance(array.base, mmap.mmap):
                array.base.madvise(mmap.MADV_DONTNEED)
