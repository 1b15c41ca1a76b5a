"""Cuts a log, plain or compressed, into blocks of whole lines."""

import hashlib
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from nidplug.base.compression import READ_ERRORS, damage
from nidplug.errors import InputError
from nidplug.sources.reading import Reading

BLOCK_BYTES = 3 << 19  # larger is a little quicker, but several are in memory at once
POOL = pa.system_memory_pool()  # Arrow's own keeps what each thread has freed
MAX_LINE_BYTES = 1 << 20
BOM = b"\xef\xbb\xbf"
ROW = re.compile(rb"^[^#\n][^\n]*\n", re.MULTILINE)
_HAS_DIGITS = re.compile(rb"\d[.:]\d")


def identity_of(start: bytes) -> str | None:
    """A log is known by its text up to its first row, whether it has grown or been renamed. None if it has no row."""
    end = next((row.end() for row in ROW.finditer(start) if _HAS_DIGITS.search(row[0])), None)
    return None if end is None else hashlib.sha256(start[:end]).hexdigest()[:24]


@dataclass(frozen=True)
class Block:
    """Lines, each ended by a newline, and the number of the first in its file."""

    data: bytes
    first_line: int
    lines: int

    @classmethod
    def of(cls, data: bytes, first_line: int) -> Self:
        return cls(
            data, first_line, int(np.count_nonzero(np.frombuffer(data, np.uint8) == 10))
        )  # quicker than count

    @property
    def head(self) -> bytes:
        return self.data[: self.data.index(b"\n")]

    def split(self, at: int) -> tuple[Self, Self]:
        before = self.of(self.data[:at], self.first_line)
        return before, type(self)(self.data[at:], self.first_line + before.lines, self.lines - before.lines)

    @property
    def numbers(self) -> range:
        return range(self.first_line, self.first_line + self.lines)

    @cached_property
    def starts(self) -> NDArray[np.int32]:
        """Of each line, and then the end."""
        ends = np.flatnonzero(np.frombuffer(self.data, np.uint8) == 10) + 1
        return np.concatenate([[0], ends]).astype(np.int32)

    def line(self, place: int) -> bytes:
        return self.data[self.starts[place] : self.starts[place + 1]]

    def hold_only(self, marks: bytes = b"") -> NDArray[np.bool_]:
        """Which lines have nothing but these bytes and white space."""
        data = self.data.translate(None, marks + b" \t\r\v\f")
        return np.asarray(np.diff(type(self)(data, 0, self.lines).starts) == 1)

    def only(self, kept: NDArray[np.bool_]) -> Self:
        """These lines, numbered from 0."""
        data = np.frombuffer(self.data, np.uint8)[np.repeat(kept, np.diff(self.starts))]
        return type(self)(data.tobytes(), 0, int(np.count_nonzero(kept)))


class Lines:
    """Gathers pieces of text into whole lines."""

    def __init__(self, name: str, reading: Reading) -> None:
        self._name, self._reading = name, reading
        self._pieces: list[bytes | memoryview] = []
        self._overlong = False
        self.size, self.number, self.tail = 0, 1, b""

    def add(self, piece: bytes) -> None:
        """A piece must be shorter than the longest line allowed, so that no overlong one hides in it."""
        end = piece.rfind(b"\n") + 1
        if (
            not self._overlong
            and len(self.tail) + (piece.index(b"\n") if end else len(piece)) > MAX_LINE_BYTES
        ):
            line = self.number + b"".join(self._pieces).count(b"\n")
            if line == 1:
                raise InputError(
                    f"{self._name}:1: the first line is over 1 MiB long, so this is no log of flows. "
                    "If it is a search's answer, write one hit a line: jq -c '.hits.hits[]' FILE"
                )
            self._reading.skip(f"{self._name}:{line}", "the line is over 1 MiB long")
            self.tail, self._overlong = b"", True
        if end:
            self._pieces += [self.tail, memoryview(piece)[piece.index(b"\n") if self._overlong else 0 : end]]
            self.size, self.tail, self._overlong = self.size + len(self.tail) + end, piece[end:], False
        elif not self._overlong:
            self.tail += piece

    def take(self) -> Block:
        data = b"".join(self._pieces)
        # Each search for one byte is far quicker than the replacement that it nearly always spares.
        data = data.replace(b"\r\n", b"\n") if b"\r" in data else data
        data = data.replace(b"\n" + BOM, b"\n").removeprefix(BOM) if BOM[:1] in data else data
        block = Block.of(data, self.number)
        self._pieces, self.size, self.number = [], 0, self.number + block.lines
        return block


def read_blocks(stream: io.BufferedReader, name: str, reading: Reading) -> Iterator[Block]:
    lines = Lines(name, reading)
    # A damaged archive loses what a read held. But each read of a plain file must wait for the GIL.
    is_plain = isinstance(stream.raw, io.FileIO) and not reading.sampling
    try:
        while piece := stream.read1(BLOCK_BYTES // 3 + 4096 if is_plain else 1 << 16):
            lines.add(piece)
            if lines.size >= BLOCK_BYTES or reading.sampling:
                yield lines.take()
    except READ_ERRORS as error:
        yield lines.take()
        reading.skip(
            f"{name}:{lines.number}",
            f"the file is cut short or damaged; the rows before were read ({damage(error)})",
        )
        return
    if lines.tail:
        lines.add(b"\n")
    yield lines.take()
