"""A model, loaded into an engine: features in, verdicts out."""

import logging
import time
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from nidplug.base.jit import kernel
from nidplug.errors import ModelError
from nidplug.features.stream import Features
from nidplug.features.windows import Windows
from nidplug.judges.budget import Budget
from nidplug.model import Model
from nidplug_engines.choose import open_engine
from nidplug_engines.cpu import CpuScreen
from nidplug_engines.engine import Checks, EngineError, Floats, verify

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Verdicts:
    scores: Floats
    """Each flow's probability of any attack."""
    classes: NDArray[np.int16]
    """An index into the model's classes: 0, Benign, below the threshold."""


@kernel
def _likeliest_attack(probabilities: Floats, classes: NDArray[np.int16], best: Floats) -> None:
    for row in range(len(probabilities)):  # numpy's argmax is slow along so short an axis
        found = 1
        for candidate in range(2, probabilities.shape[1]):
            if probabilities[row, candidate] > probabilities[row, found]:
                found = candidate
        classes[row], best[row] = found, probabilities[row, found]


def likeliest_attack(probabilities: Floats) -> tuple[NDArray[np.int16], Floats]:
    """Each row's likeliest attack class, and its probability."""
    classes, best = np.empty(len(probabilities), np.int16), np.empty(len(probabilities), np.float32)
    _likeliest_attack(probabilities, classes, best)
    return classes, best


def decide(probabilities: Floats, threshold: float) -> Verdicts:
    scores = np.clip(1 - probabilities[:, 0], 0, 1)
    return Verdicts(scores, likeliest_attack(probabilities)[0] * (scores >= threshold))


def unsettled(screened: Floats, band: tuple[float, float], threshold: float) -> NDArray[np.bool_]:
    """The flows that the screen passes on to the GLT."""
    low, high = min(band[0], threshold), max(band[1], threshold)
    passed: NDArray[np.bool_] = (1 - screened[:, 0] >= low) & (likeliest_attack(screened)[1] <= high)
    return passed


class Scorer:
    """Holds no state of any stream, so one serves many detectors."""

    def __init__(self, model: Model, engine: str = "auto", screen: bool = True) -> None:
        self.model = model
        self.flows = self.passed_on = 0
        try:
            self.engine = open_engine(engine, model.folder)
            self._screen, checks = CpuScreen(model.folder), Checks.read(model.folder)
            verify(self._screen, checks.windows[:, -1].copy(), checks.screen_probabilities)
        except EngineError as error:
            raise ModelError(str(error)) from error
        self._may_change_engine, self._wants_screen = engine == "auto", screen
        log.info("model %s on the %s engine", model.name, self.engine.name)

    def benign_without(self, features: Floats, masks: NDArray[np.bool_]) -> Floats:
        """How benign the screen finds one flow, with each mask's features made typical in turn."""
        if self.model.needs_details:  # the masks are of nidplug's own features, which this model doesn't see
            return np.zeros(len(masks), np.float32)
        row = self.model.scaling.apply(features[:, None].copy())
        return self._screen.run(np.where(masks, np.array(self.model.typical, np.float32), row))[:, 0]

    def run(self, windows: Floats) -> Floats:
        try:
            return self.engine.run(windows)
        except (EngineError, RuntimeError) as error:  # PyTorch raises the second for any fault of the GPU
            if not (self.engine.on_gpu and self._may_change_engine):
                raise ModelError(f"the {self.engine.name} engine failed: {error}") from error
            log.error("the %s engine failed, so going on with the cpu engine: %s", self.engine.name, error)
        self.engine = open_engine("cpu", self.model.folder)
        return self.engine.run(windows)

    def judge(self, features: Features, windows: Windows, budget: Budget | None = None) -> Verdicts:
        model = self.model
        rows = model.scaling.apply(features.inputs)
        if self.engine.on_gpu or not self._wants_screen:
            wanted = np.ones(len(rows), np.bool_)
            probabilities = np.empty((len(rows), len(model.classes)), np.float32)
        else:
            probabilities = self._screen.run(rows)
            wanted = unsettled(probabilities, model.screen_band, model.threshold)
            if budget:
                asking = np.flatnonzero(wanted)
                wanted[asking[budget.grant(len(asking)) :]] = False
        gathered = windows.advance(features, rows, wanted)
        started = time.monotonic()
        probabilities[wanted] = self.run(gathered)
        if budget:
            budget.spend(len(gathered), time.monotonic() - started)
        self.flows, self.passed_on = self.flows + len(rows), self.passed_on + len(gathered)
        return decide(probabilities, model.threshold)
