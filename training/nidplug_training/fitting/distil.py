"""Trains the screen to copy the model, and sets the band in which it must pass a flow on."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import nn

from nidplug.judges.scorer import decide, likeliest_attack, unclear
from nidplug_engines.engine import Floats
from nidplug_engines.networks.screen import screen
from nidplug_training.data.dataset import Examples
from nidplug_training.fitting.epochs import BATCH, Schedule, predict, run_epochs
from nidplug_training.fitting.splice import Halves

_DISAGREEMENT = 4e-4  # at each end of the band
_NARROWEST = (0.1, 0.95)  # validation flows are too like the training flows to ask for as much
_MOST_SPLICED, _SPLICED_AT_ONCE = 600_000, 10_000
SCREEN_EPOCHS = 60
_SPLICED_SHARE, _RATE = 2, 6e-3
_TUNING_SPLICED_SHARE, _TUNING_RATE, _TUNING_EPOCHS = 0.5, 2e-3, 5
Splice = Callable[[Halves, int, np.random.Generator], Halves]
"""Makes so many new windows from the given ones."""
Teacher = Callable[[NDArray[Any]], Floats]
"""The full model's probabilities for windows."""


def distil(
    teacher: Teacher,
    train: Iterable[Examples],
    validation: Examples,
    seed: int,
    most_epochs: int = SCREEN_EPOCHS,
    splice: Splice | None = None,
    start: nn.Module | None = None,
) -> nn.Module:
    """A screen trained on the teacher's verdicts, so it needs no labels.

    A sensor meets traffic unlike any in training, where two networks that agree on the training windows part ways.
    The windows that `splice` makes show the screen what the model says there. An earlier screen to `start` from
    knows most of that, and needs far fewer of them.
    """
    rng = np.random.default_rng(seed)

    def with_targets(windows: Halves) -> tuple[Halves, Floats]:
        return np.ascontiguousarray(windows[:, -1]), teacher(windows)

    pairs = []
    for part in train:
        pairs.append(with_targets(part.windows))
        if splice:
            count = min(int(len(part) * (_TUNING_SPLICED_SHARE if start else _SPLICED_SHARE)), _MOST_SPLICED)
            sizes = (min(_SPLICED_AT_ONCE, count - at) for at in range(0, count, _SPLICED_AT_ONCE))
            pairs += (with_targets(splice(part.windows, size, rng)) for size in sizes)
    rows, targets = map(np.concatenate, zip(*pairs, strict=True))
    pairs.clear()
    student = start or screen(rows.shape[1], targets.shape[1])
    epochs = int(np.clip(100_000 * BATCH // len(rows), 5, most_epochs))
    schedule = (
        Schedule(min(epochs, _TUNING_EPOCHS), _TUNING_RATE, seed) if start else Schedule(epochs, _RATE, seed)
    )
    held_out = with_targets(validation.windows)
    run_epochs(student, nn.CrossEntropyLoss(), (rows, targets), held_out, schedule, "screen")
    return student


def choose_band(
    teacher: Teacher, student: nn.Module, validation: Examples, threshold: float
) -> tuple[tuple[float, float], dict[str, float]]:
    """The narrowest band outside which the screen's labels all but always are the model's, and how it does."""
    wanted, screened = teacher(validation.windows), predict(student, validation.windows[:, -1])
    right, allowed = decide(wanted, threshold).classes, int(len(wanted) * _DISAGREEMENT)
    classes, best = likeliest_attack(screened)
    missed, overcalled = np.sort(1 - screened[right > 0, 0]), np.sort(best[classes != right])[::-1]
    low = missed[allowed] if len(missed) > allowed else 1.0
    high = overcalled[allowed] if len(overcalled) > allowed else 0.0
    band = float(np.clip(low, 0, _NARROWEST[0])), float(np.clip(high, _NARROWEST[1], 1))
    passed = unclear(screened, band, threshold)
    agreed = passed | (decide(screened, threshold).classes == right)
    return band, {"passed_on": float(passed.mean()), "agreement": float(agreed.mean())}
