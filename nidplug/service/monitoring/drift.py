"""How far the site's ordinary traffic lies from what the model was trained on."""

import threading
from dataclasses import dataclass

import numpy as np

from nidplug.judges.scorer import Verdicts
from nidplug.model import Model
from nidplug_engines.engine import Floats

KEPT, LEAST = 4096, 32
EVERY = 16  # so the sample spans about 65,000 flows, and costs next to nothing
_ROUNDING = 1e-4


@dataclass(frozen=True)
class Reading:
    shifts: dict[str, float]
    """Each feature's median less its benign median in training, as a share of its range there."""
    out_of_range: float
    """The share of flows with a feature beyond all that training saw."""


class Drift:
    """Samples unflagged flows only: an attack is news of another kind, and a flood would fill the sample."""

    def __init__(self, model: Model) -> None:
        self._model, self._lock = model, threading.Lock()
        self._sample = np.zeros((len(model.features), KEPT), np.float32)
        self._seen = self._taken = 0

    def add(self, inputs: Floats, verdicts: Verdicts) -> None:
        benign = np.flatnonzero(verdicts.classes == 0)
        rows = benign[-self._seen % EVERY :: EVERY][-KEPT:]
        with self._lock:
            self._sample[:, (self._taken + np.arange(len(rows))) % KEPT] = inputs[:, rows]
            self._seen, self._taken = self._seen + len(benign), self._taken + len(rows)

    def read(self) -> Reading | None:
        """None until the sample is large enough to say."""
        with self._lock:
            if self._taken < LEAST:
                return None
            values = self._sample[:, : self._taken].copy()
        model, logs = self._model, np.log1p(values.T)
        low, high = np.array(model.scaling.low), np.array(model.scaling.high)
        beyond = ((logs < low - _ROUNDING) | (logs > high + _ROUNDING)).any(axis=1)
        shifts = np.median(model.scaling.apply(values), axis=0) - np.array(model.typical)
        return Reading(dict(zip(model.features, shifts.round(3).tolist(), strict=True)), float(beyond.mean()))
