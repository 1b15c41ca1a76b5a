"""Reads gzip, zstd, bzip2 and xz."""

import bz2
import io
import lzma
from collections.abc import Callable
from functools import partial
from typing import Any, cast

import pyarrow as pa
from isal import isal_zlib

READ_ERRORS = (EOFError, OSError, lzma.LZMAError, cast(type[Exception], isal_zlib.error))
_GZIP, _XZ = b"\x1f\x8b", b"\xfd7zXZ"
_ZSTD = (b"\x28\xb5\x2f\xfd", b"\x50\x2a\x4d\x18")  # pzstd starts with a frame to skip
_BZIP2 = tuple(b"BZh%d" % level for level in range(1, 10))
_XZ_MEMORY = 1 << 30  # a header can ask for four times this; xz -9 needs 65 MiB


class _Inflater(io.RawIOBase):
    """Three times as fast as `gzip`; and unlike isal's own reader, it gives all that a cut file holds."""

    def __init__(self, source: io.BufferedReader) -> None:
        self._source, self._member, self._begun = source, isal_zlib.decompressobj(31), False

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while True:
            data = self._member.unconsumed_tail
            if self._member.eof:
                data, self._member, self._begun = self._member.unused_data, isal_zlib.decompressobj(31), False
            data = data or self._source.read1(1 << 16)
            self._begun |= bool(data)
            if text := self._member.decompress(data, len(buffer)):
                buffer[: len(text)] = text
                return len(text)
            if not data and not self._member.eof:
                if self._begun:
                    raise EOFError("it ends in mid-stream")
                return 0


class _Streams(io.RawIOBase):
    """Streams of bzip2 or xz, one after another. Python's own readers stop in silence at a damaged later one."""

    def __init__(
        self, source: io.BufferedReader, begin: Callable[[], bz2.BZ2Decompressor | lzma.LZMADecompressor]
    ) -> None:
        self._source, self._begin, self._stream = source, begin, begin()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while True:
            data = b""
            if self._stream.eof:
                data = self._stream.unused_data
                while not (data := data.lstrip(b"\0")):  # xz allows padding
                    if not (data := self._source.read1(1 << 16)):
                        return 0
                self._stream = self._begin()
            elif self._stream.needs_input:
                data = self._source.read1(1 << 16)
            if text := self._stream.decompress(data, len(buffer)):
                buffer[: len(text)] = text
                return len(text)
            if not data and self._stream.needs_input and not self._stream.eof and not self._source.peek(1):
                raise EOFError("it ends in mid-stream")


def damage(error: Exception) -> str:
    """One of READ_ERRORS, without the library's own words."""
    if isinstance(error, OSError) and error.strerror:
        return error.strerror
    is_cut = isinstance(error, EOFError) or "Truncated" in str(error)
    return "it ends in mid-stream" if is_cut else "its compressed data is damaged"


def is_compressed(start: bytes | bytearray) -> bool:
    return start.startswith((_GZIP, _XZ, *_ZSTD, *_BZIP2))


def decompressed(stream: io.BufferedReader) -> io.BufferedReader:
    """Goes by the first bytes, since standard input has no file name."""
    magic = stream.peek(4)
    if magic.startswith(_GZIP):
        return io.BufferedReader(_Inflater(stream))
    if magic.startswith(_ZSTD):
        return io.BufferedReader(pa.CompressedInputStream(stream, "zstd"))
    if magic.startswith(_BZIP2):
        return io.BufferedReader(_Streams(stream, bz2.BZ2Decompressor))
    if magic.startswith(_XZ):
        return io.BufferedReader(_Streams(stream, partial(lzma.LZMADecompressor, memlimit=_XZ_MEMORY)))
    return stream


def read_some(stream: io.BufferedReader, most: int) -> bytes:
    """What a compressed file holds so far counts, since its writer may not have finished."""
    pieces, size = [], 0
    try:
        while size < most and (piece := stream.read1(min(most - size, 1 << 16))):
            pieces.append(piece)
            size += len(piece)
    except EOFError:
        pass
    return b"".join(pieces)
