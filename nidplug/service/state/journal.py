"""The messages taken from a live sensor since the last checkpoint.

A followed log can be read again after a crash, but Zeek forgets a batch once it is answered.
"""

import logging
import os
import struct
import zlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from io import FileIO
from pathlib import Path

from nidplug.base.files import append_whole

log = logging.getLogger(__name__)

FULL_BYTES = 256 << 20
_HEAD = struct.Struct("<II")  # a message's length and checksum
_SEED = 1  # so that the zeros which a power cut leaves are no sound record
_END_OF_TURN = b""


class Journal:
    """Not synced, as that would slow every answer: it outlives a kill, but a power cut may take its end."""

    def __init__(self, path: Path) -> None:
        self._path, self._size, self._broken = path, 0, False
        self._file = self._open()

    def _open(self) -> FileIO:
        self._path.touch(0o600)  # it tells who talked to whom
        return self._path.open("a+b", buffering=0)

    @property
    def full(self) -> bool:
        """Whether a checkpoint is due early."""
        return self._size >= FULL_BYTES and not self._broken

    def _messages(self) -> Iterator[bytes]:
        size = os.fstat(self._file.fileno()).st_size
        with self._path.open("rb") as file:
            while len(head := file.read(_HEAD.size)) == _HEAD.size:
                length, checksum = _HEAD.unpack(head)
                if length > size or zlib.crc32(message := file.read(length), _SEED) != checksum:
                    break
                self._size = file.tell()
                yield message
        if size > self._size:
            log.warning(
                "the last %d bytes of %s are torn or damaged, and left out", size - self._size, self._path
            )
            self._file.truncate(self._size)

    def turns(self) -> Iterator[tuple[list[bytes], bool]]:
        """The messages of each turn, and whether it was ended. Read them all before adding any."""
        turn: list[bytes] = []
        for message in self._messages():
            if message == _END_OF_TURN:
                yield turn, True
                turn = []
            else:
                turn.append(message)
        if turn:
            yield turn, False
            self.end_turn()

    def add(self, messages: Sequence[bytes]) -> None:
        if self._broken:
            return
        data = b"".join(
            _HEAD.pack(len(message), zlib.crc32(message, _SEED)) + message for message in messages
        )
        if self._size > 2 * FULL_BYTES:
            self._give_up("no checkpoint could be made")
            return
        try:
            append_whole(self._file, data)
            self._size += len(data)
        except OSError as error:
            self._give_up(error.strerror)

    def end_turn(self) -> None:
        self.add([_END_OF_TURN])

    def _give_up(self, why: str | None) -> None:
        self._broken = True
        log.error("can't add to %s: %s; until the next checkpoint, a crash loses context", self._path, why)

    def clear(self) -> None:
        with suppress(OSError):  # what stays is older than the checkpoint, and is known for a repeat
            self._file.truncate(0)
            if not self._path.exists():  # its folder was deleted
                deleted, self._file = self._file, self._open()
                deleted.close()
            self._size, self._broken = 0, False

    def close(self) -> None:
        is_empty = not os.fstat(self._file.fileno()).st_size
        self._file.close()
        if is_empty:
            with suppress(OSError):
                self._path.unlink()
