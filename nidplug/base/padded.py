"""Text in fixed-width columns of bytes, padded with zeros, which tables and checkpoints can hold."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from nidplug.base.arrays import string_buffers, strings
from nidplug.base.jit import inlined, kernel, lean
from nidplug.base.table import mix
from nidplug.base.wide import word_at

Padded = NDArray[np.uint8]
"""One text, or texts x width."""


@inlined
def length(text: Padded) -> int:
    for at in range(len(text)):
        if not text[at]:
            return at
    return len(text)


@inlined
def copy(text: Padded, to: Padded) -> None:
    for at in range(len(to)):
        to[at] = text[at]


@inlined
def step_digest(state: int, byte: int) -> int:
    # Unsigned, since the compiler takes it that signed numbers never overflow: kernels would disagree.
    mixed = np.uint64(state ^ byte) * np.uint64(1099511628211) + (np.uint64(state) >> np.uint64(29))
    return np.int64(mixed).item()


@kernel
def _digests(texts: Padded, out: NDArray[np.int64]) -> None:
    for row in range(len(texts)):
        state = 0
        for at in range(texts.shape[1]):
            if not texts[row, at]:
                break
            state = step_digest(state, texts[row, at])
        out[row] = state


def digests(texts: Padded) -> NDArray[np.int64]:
    """0 for an empty text."""
    out = np.empty(len(texts), np.int64)
    _digests(texts, out)
    return out


@lean
def key_of(text: Padded) -> int:
    """Quicker than a digest, but only of a whole text, whose width is a multiple of eight. 0 if it is empty."""
    key = 0
    for at in range(0, len(text) - 7, 8):
        word = word_at(text, at)
        if not word:
            break
        key = mix(key, word)
    return key


@lean
def _keys(texts: Padded, out: NDArray[np.int64]) -> None:
    for row in range(len(texts)):
        out[row] = key_of(texts[row])


def keys_of(texts: Padded) -> NDArray[np.int64]:
    out = np.empty(len(texts), np.int64)
    _keys(texts, out)
    return out


@kernel
def _fill(offsets: NDArray[np.int32], data: NDArray[np.uint8], out: Padded) -> None:
    for row in range(len(out)):
        start, stop = offsets[row], min(offsets[row + 1], offsets[row] + out.shape[1])
        while start < stop < offsets[row + 1] and data[stop] & 0xC0 == 0x80:  # not within a character
            stop -= 1
        for at in range(stop - start):
            out[row, at] = data[start + at] or ord("?")


def padded(texts: pa.StringArray | Sequence[str], width: int) -> Padded:
    """The start of each text."""
    out = np.zeros((len(texts), width), np.uint8)
    _fill(*string_buffers(texts if isinstance(texts, pa.Array) else strings(texts)), out)
    return out


@lean
def _pack(texts: Padded, offsets: NDArray[np.int32], data: NDArray[np.uint8]) -> None:
    size = 0
    for row in range(len(texts)):
        for at in range(texts.shape[1]):
            if not texts[row, at]:
                break
            data[np.uint64(size)], size = texts[row, at], size + 1
        offsets[row + 1] = size


def unpadded(texts: Padded) -> pa.StringArray:
    offsets, data = np.zeros(len(texts) + 1, np.int32), np.empty(texts.size, np.uint8)
    _pack(texts, offsets, data)
    return pa.StringArray.from_buffers(
        len(texts), pa.py_buffer(offsets), pa.py_buffer(data[: offsets[-1]].copy())
    )
