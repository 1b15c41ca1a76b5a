"""Writes files so that neither a full disk nor a mistyped path costs what is there."""

import hashlib
import os
import re
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from io import FileIO
from pathlib import Path

from nidplug.base.compression import decompressed
from nidplug.errors import OutputError


def append_whole(file: FileIO, data: bytes | memoryview) -> None:
    """A full disk takes half a line, and the next try must not go on from there."""
    status, left = os.fstat(file.fileno()), memoryview(data).cast("B")
    try:
        while left:
            left = left[file.write(left) :]
    except OSError:
        if stat.S_ISREG(status.st_mode):
            with suppress(OSError):
                file.truncate(status.st_size)
        raise


def line_break(file: FileIO) -> bytes:
    """What ends a line that a kill or a power cut tore, so that it spoils no other."""
    size = os.fstat(file.fileno()).st_size
    return b"\n" if size and os.pread(file.fileno(), 1, size - 1) != b"\n" else b""


def require_replaceable(path: Path, start: bytes, kind: str) -> None:
    """A slip of the hand must not cost a log: only an earlier result, whose start has this pattern, is lost."""
    if path.is_file():
        with path.open("rb") as file:
            old = decompressed(file).read(4096)
        if old and not re.match(start, old, re.DOTALL):
            raise OutputError(f"{path} exists and is not {kind} from nidplug: name another")
    path.parent.mkdir(parents=True, exist_ok=True)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A scratch file that takes the place of `path` once it is whole."""
    if path.exists() and not path.is_file():  # a pipe or a device
        yield path
        return
    scratch = path.with_name(f".{path.name}.{os.getpid()}.tmp")
    try:
        yield scratch
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def give_to_folders_owner(path: Path) -> None:
    """What root makes in a service's folder must be readable by the service."""
    if os.geteuid() == 0:
        folder = path.resolve().parent.stat()
        with suppress(OSError):  # as in a container that doesn't map that user
            os.chown(path, folder.st_uid, folder.st_gid)


def is_still_at(path: Path, opened: os.stat_result) -> bool:
    """False once it was deleted or renamed, or its folder was."""
    try:
        return os.path.samestat(path.stat(), opened)
    except (FileNotFoundError, NotADirectoryError):
        return False


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
