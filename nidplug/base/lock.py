"""Keeps two processes off one file or folder."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from nidplug.errors import OutputError


@contextmanager
def held_alone(path: Path, refusal: str) -> Iterator[None]:
    """The kernel lets go when the process ends, however it ends."""
    lock = os.open(path, os.O_RDONLY if path.is_dir() else os.O_WRONLY | os.O_CREAT, 0o666)
    try:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise OutputError(refusal) from None
        yield
    finally:
        os.close(lock)
