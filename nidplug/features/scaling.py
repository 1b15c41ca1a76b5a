"""The GLT's preprocessing: log1p, then min-max to the range seen in training."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from nidplug.base.arrays import staggered
from nidplug.base.jit import lean
from nidplug.base.wide import SQUARE, turn


@lean
def _rescale(
    logs: NDArray[np.float32], low: NDArray[np.float32], gain: NDArray[np.float32], out: NDArray[np.float32]
) -> None:
    for feature in range(len(logs)):
        least, factor = low[feature], gain[feature]
        for row in range(len(out)):
            logs[feature, row] = min(max((logs[feature, row] - least) * factor, np.float32(0)), np.float32(1))
    whole = len(out) - len(out) % SQUARE if len(logs) >= SQUARE else 0
    for row in range(0, whole, SQUARE):
        for feature in range(0, len(logs), SQUARE):
            turn(logs, min(feature, len(logs) - SQUARE), row, out)
    for row in range(whole, len(out)):
        for feature in range(len(logs)):
            out[row, feature] = logs[feature, row]


def _log1p(values: NDArray[np.float32], out: NDArray[np.float32] | None = None) -> NDArray[np.float32]:
    logs: NDArray[np.float32] = np.add(values, np.float32(1), out=out)
    np.log(logs, out=logs)  # numpy vectorises log on more CPUs than log1p
    return logs


@dataclass(frozen=True)
class Scaling:
    """Each feature's least and greatest log1p in training. Values beyond them are clipped."""

    low: tuple[float, ...]
    high: tuple[float, ...]

    @classmethod
    def spanning(cls, least: NDArray[np.float32], greatest: NDArray[np.float32]) -> Self:
        return cls(tuple(_log1p(least).tolist()), tuple(_log1p(greatest).tolist()))

    def apply(self, values: NDArray[np.float32]) -> NDArray[np.float32]:
        """Features x flows in, flows x features out, each from 0 to 1."""
        low = np.array(self.low, np.float32)
        span = np.array(self.high, np.float32) - low
        # A feature that never varied in training has untrained weights, so it must stay silent.
        gain = np.divide(1, span, out=np.zeros_like(span), where=span > 0)
        out = np.empty(values.shape[::-1], np.float32)
        logs = staggered(len(values), len(out))
        _log1p(values, logs[:, : len(out)])
        _rescale(logs, low, gain, out)
        return out
