"""A model, loaded into an engine: windows in, probabilities out."""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from nidplug.base.jit import kernel
from nidplug.beacon_model import BeaconModel
from nidplug.errors import ModelError
from nidplug.flows import Records
from nidplug.judges import beat_features
from nidplug.model import Model
from nidplug.settings import Settings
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


def unclear(screened: Floats, band: tuple[float, float], threshold: float) -> NDArray[np.bool_]:
    """The flows that the screen passes on to the GLT."""
    low, high = min(band[0], threshold), max(band[1], threshold)
    passed: NDArray[np.bool_] = (1 - screened[:, 0] >= low) & (likeliest_attack(screened)[1] <= high)
    return passed


class Served:
    """A folder's network in an engine. One that was chosen for being there gives way to the CPU if it fails."""

    def __init__(self, folder: Path, engine: str, may_change: bool) -> None:
        self._folder, self._may_change_engine = folder, may_change
        try:
            self.engine = open_engine(engine, folder)
        except EngineError as error:
            raise ModelError(str(error)) from error

    def run(self, windows: Floats) -> Floats:
        try:
            return self.engine.run(windows)
        except (EngineError, RuntimeError) as error:  # PyTorch raises the second for any fault of the GPU
            if not (self.engine.on_gpu and self._may_change_engine):
                raise ModelError(f"the {self.engine.name} engine failed: {error}") from error
            log.error("the %s engine failed, so going on with the cpu engine: %s", self.engine.name, error)
        self.engine = open_engine("cpu", self._folder)
        return self.engine.run(windows)


class BeatScorer(Served):
    def __init__(self, model: BeaconModel, engine: str = "cpu", may_change: bool = False) -> None:
        if unknown := [name for name in model.features if name not in beat_features.NAMES]:
            raise ModelError(
                f"{model.folder}: this nidplug doesn't compute its features {', '.join(unknown[:5])}"
            )
        super().__init__(model.folder, engine, may_change)
        self.name, self.threshold, self._features = model.name, model.threshold, model.features

    def score(self, looks: Records) -> Floats:
        return self.run(beat_features.windows_of(looks, self._features))[:, 1]


class Scorer(Served):
    """Holds no state of any stream, so one serves many detectors."""

    def __init__(self, model: Model, engine: str = "auto", screen: bool = True) -> None:
        super().__init__(model.folder, engine, engine == "auto")
        self.model, self._wants_screen = model, screen
        try:
            self.screen, checks = CpuScreen(model.folder), Checks.read(model.folder)
            verify(self.screen, checks.windows[:, -1].copy(), checks.screen_probabilities)
        except EngineError as error:
            raise ModelError(str(error)) from error
        self.beats = BeatScorer(model.beacons(), engine if self.engine.on_gpu else "cpu", engine == "auto")
        log.info("model %s on the %s engine", model.name, self.engine.name)

    @classmethod
    def of(cls, model: Model, settings: Settings) -> Self:
        return cls(model, settings.engine, not settings.no_screen)

    @property
    def screens(self) -> bool:
        return self._wants_screen and not self.engine.on_gpu
