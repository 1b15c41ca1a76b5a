"""Reads gzip and zstd."""

import io
from typing import Any, cast

import pyarrow as pa
from isal import isal_zlib

READ_ERRORS = (EOFError, OSError, cast(type[Exception], isal_zlib.error))
_GZIP, _ZSTD = b"\x1f\x8b", b"\x28\xb5\x2f\xfd"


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


def is_compressed(start: bytes | bytearray) -> bool:
    return start.startswith((_GZIP, _ZSTD))


def decompressed(stream: io.BufferedReader) -> io.BufferedReader:
    """Goes by the first bytes, since standard input has no file name."""
    magic = stream.peek(4)
    if magic.startswith(_GZIP):
        return io.BufferedReader(_Inflater(stream))
    if magic.startswith(_ZSTD):
        return io.BufferedReader(pa.CompressedInputStream(stream, "zstd"))
    return stream
