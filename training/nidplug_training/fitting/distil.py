"""Trains the screen to copy the model, and sets the band in which it must pass a flow on."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import nn

from nidplug.features.stream import CAPACITIES
from nidplug.judges.scorer import decide, likeliest_attack, unsettled
from nidplug_engines.engine import Floats
from nidplug_engines.networks.screen import screen
from nidplug_training.data.dataset import Examples
from nidplug_training.fitting.fit import BATCH, Schedule, fit, predict

_DISAGREEMENT = 4e-4  # at each end of the band
_NARROWEST = (0.1, 0.95)  # validation flows are too like the training flows to ask for as much
_MOST_SPLICED, _STEP, _SWAPPED = 600_000, 10_000, 0.3
Halves = NDArray[np.float16]
Teacher = Callable[[NDArray[Any]], Floats]
"""The full model's probabilities for windows."""


def spliced(windows: Halves, names: Sequence[str], count: int, rng: np.random.Generator) -> Halves:
    """Windows in which the flows' own features, or the context of some keys, come from other windows."""
    keys = [name.partition("_")[0] for name in names]
    groups = np.array([keys.index(key) + 1 if key in CAPACITIES else 0 for key in keys])
    base, donor, other = windows[rng.integers(len(windows), size=(3, count))]
    # A new host's window starts with zeros: the base's stay, and a donor's newest flow fills in for its own.
    donor, other = (np.where(part.any(2, keepdims=True), part, part[:, -1:]) for part in (donor, other))
    swapped = (rng.random((count, 1, groups.max() + 1)) < _SWAPPED)[:, :, groups]
    # In half of them the host did other things before, which the screen can't see and must allow for.
    unlike = rng.random((count, base.shape[1], 1)) < _SWAPPED * rng.integers(2, size=(count, 1, 1))
    unlike[:, -1] = False
    mixed: Halves = np.where(unlike & (groups == 0), other, np.where(swapped, donor, base))
    mixed[~base.any(2)] = 0
    return mixed


def distil(
    teacher: Teacher, train: Iterable[Examples], validation: Examples, seed: int, names: Sequence[str] = ()
) -> nn.Module:
    """The screen needs no labels, only the model's verdicts.

    A sensor meets traffic unlike any in training, where two networks that agree on the training windows part ways.
    Given the features' `names`, spliced windows show the screen what the model says there.
    """
    rng = np.random.default_rng(seed)

    def lesson(windows: Halves) -> tuple[Halves, Floats]:
        return np.ascontiguousarray(windows[:, -1]), teacher(windows)

    lessons = []
    for part in train:
        count = min(2 * len(part), _MOST_SPLICED) if names else 0
        lessons.append(lesson(part.windows))
        lessons += (
            lesson(spliced(part.windows, names, min(_STEP, count - at), rng)) for at in range(0, count, _STEP)
        )
    rows, taught = map(np.concatenate, zip(*lessons, strict=True))
    lessons.clear()
    student = screen(rows.shape[1], taught.shape[1])
    schedule = Schedule(int(np.clip(100_000 * BATCH // len(rows), 5, 20 if names else 60)), 6e-3, seed)
    fit(student, nn.CrossEntropyLoss(), (rows, taught), lesson(validation.windows), schedule, "screen")
    return student


def choose_band(
    teacher: Teacher, student: nn.Module, validation: Examples, threshold: float
) -> tuple[tuple[float, float], dict[str, float]]:
    """The narrowest band outside which the screen's labels all but always are the model's, and how it does."""
    taught, screened = teacher(validation.windows), predict(student, validation.windows[:, -1])
    right, allowed = decide(taught, threshold).classes, int(len(taught) * _DISAGREEMENT)
    classes, best = likeliest_attack(screened)
    missed, overcalled = np.sort(1 - screened[right > 0, 0]), np.sort(best[classes != right])[::-1]
    low = missed[allowed] if len(missed) > allowed else 1.0
    high = overcalled[allowed] if len(overcalled) > allowed else 0.0
    band = float(np.clip(low, 0, _NARROWEST[0])), float(np.clip(high, _NARROWEST[1], 1))
    passed = unsettled(screened, band, threshold)
    agreed = passed | (decide(screened, threshold).classes == right)
    return band, {"passed_on": float(passed.mean()), "agreement": float(agreed.mean())}
