"""A tiny network that tells labels made up by programs from those that people choose.

A label is a bag of tokens: its runs of one to five characters, and a few counts. Each token is hashed to a short
vector, and their sum goes through one hidden layer.
"""

import numpy as np
from numpy.typing import NDArray

from nidplug.base.jit import inlined, kernel
from nidplug.base.padded import Padded
from nidplug.flows import Records

TOKEN_BITS, WIDTH = 16, 8
_LONGEST_LABEL, _LONGEST_RUN, _COUNTS = 63, 5, 4
_MOST_TOKENS = (_LONGEST_LABEL + 1) * _LONGEST_RUN + _COUNTS
_EDGE = ord(".")
Floats = NDArray[np.float32]


@inlined
def _token(kind: int, value: int) -> np.uint64:
    mixed = np.uint64(value << 4 | kind) * np.uint64(0x9E3779B97F4A7C15)
    return (mixed ^ mixed >> np.uint64(32)) * np.uint64(0xBF58476D1CE4E5B9) >> np.uint64(64 - TOKEN_BITS)


@inlined
def _tokens(names: Padded, described: Records, row: int, out: NDArray[np.int32], count: int) -> int:
    """Writes the label's tokens from `count` on, and returns where they end."""
    start = np.int64(described[row]["domain_at"]).item()
    size = min(described[row]["label_end"] - start, _LONGEST_LABEL)
    recent, seen, distinct, vowels, digits = _EDGE, 0, 0, 0, 0
    for at in range(size + 1):
        char = np.int64(names[row, start + at]).item() if at < size else _EDGE
        recent = (recent & 0xFFFFFFFF) << 8 | char
        for run in range(1, min(at + 2, _LONGEST_RUN) + 1):
            out[count] = _token(run, recent & (1 << 8 * run) - 1)
            count += 1
        bit = 1 << (char - 64 if char > 96 else char - 32) % 64
        distinct += not seen & bit
        seen |= bit
        vowels += char in (97, 101, 105, 111, 117)
        digits += 48 <= char <= 57
    for kind, value in enumerate((0, distinct, vowels, digits)):
        out[count + kind] = _token(8 + kind, size << 8 | value)
    return count + _COUNTS


@kernel
def bags(names: Padded, described: Records) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
    """For training: all the labels' tokens, and where each one's begin."""
    tokens, starts = np.empty(len(names) * _MOST_TOKENS, np.int32), np.empty(len(names), np.int32)
    count = 0
    for row in range(len(names)):
        starts[row] = count
        count = _tokens(names, described, row, tokens, count)
    return tokens[:count], starts


@kernel
def probabilities(
    names: Padded, described: Records, vectors: NDArray[np.int8], hidden: Floats, output: Floats
) -> Floats:
    """0 where there is no label. The last of each row of `hidden`, and of `output`, is a bias."""
    out = np.zeros(len(names), np.float32)
    tokens, total = np.empty(_MOST_TOKENS, np.int32), np.empty(WIDTH, np.int32)
    for row in range(len(names)):
        if described[row]["label_end"] <= described[row]["domain_at"]:
            continue
        total[:] = 0
        for at in range(_tokens(names, described, row, tokens, 0)):
            token = tokens[at]
            for column in range(WIDTH):
                total[column] += vectors[token, column]
        logit = output[-1]
        for unit in range(len(hidden)):
            value = hidden[unit, WIDTH]
            for column in range(WIDTH):
                value += hidden[unit, column] * np.float32(total[column])
            logit += output[unit] * max(value, np.float32(0))
        out[row] = 1 / (1 + np.exp(-logit))
    return out
