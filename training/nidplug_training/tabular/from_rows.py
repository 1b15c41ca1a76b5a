"""Training on a data set's rows. `retrain` and `reproduce` share it, so the tables are what users get."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from nidplug.datasets.rows import Rows
from nidplug.errors import InputError
from nidplug.features.scaling import Scaling
from nidplug.judges.scorer import decide
from nidplug.model import BENIGN
from nidplug_engines.engine import Floats
from nidplug_training.data.captures import MOST_CLASSES
from nidplug_training.data.splits import TEST, TRAIN, VALIDATION
from nidplug_training.fitting.classifier import (
    Classifier,
    checkpoint_in,
    epochs_for,
    new_network,
    train_classifier,
)
from nidplug_training.fitting.contested import equal_rows
from nidplug_training.fitting.epochs import Pair, Schedule
from nidplug_training.settings import Settings
from nidplug_training.tabular.pieces import cut

_TEST_SHARE, _VALIDATION_SHARE = 0.2, 0.1
_THRESHOLDS = sorted((step / 20 for step in range(1, 20)), key=lambda threshold: abs(threshold - 0.5))


def split_rows(
    labels: NDArray[np.str_], seed: int, test: NDArray[np.bool_] | None = None
) -> NDArray[np.int8]:
    """Each row's part, at random within its class.

    It takes a fifth for testing, unless `test` is given, and a tenth of the rest to validate.
    """
    parts, rng = (
        np.full(len(labels), TRAIN if test is None else np.where(test, TEST, TRAIN), np.int8),
        np.random.default_rng(seed),
    )
    for name in np.unique(labels):
        rows = rng.permutation(np.flatnonzero((labels == name) & (parts == TRAIN)))
        tested = round(len(rows) * _TEST_SHARE) if test is None else 0
        parts[rows[:tested]] = TEST
        parts[rows[tested : tested + round((len(rows) - tested) * _VALIDATION_SHARE)]] = VALIDATION
    return parts


@dataclass(frozen=True)
class Prepared:
    """Rows as a network takes them. The names and the scaling come from the training rows alone."""

    names: tuple[str, ...]
    """Each input once, then again for each of its pieces."""
    scaling: Scaling
    classes: tuple[str, ...]
    windows: NDArray[Any]
    """Of one row each."""
    codes: NDArray[np.int16]
    parts: NDArray[np.int8]

    @property
    def uncut(self) -> int:
        """How many inputs come before the pieces."""
        return len(set(self.names))

    def repeated(self) -> float:
        """The share of test rows that equal a training row in every feature."""
        groups = equal_rows(self.windows[:, -1, : self.uncut])
        return float(np.isin(groups[self.parts == TEST], groups[self.parts == TRAIN]).mean())

    def part(self, which: int) -> Pair:
        return np.ascontiguousarray(self.windows[self.parts == which]), self.codes[self.parts == which]


def prepare(rows: Rows, parts: NDArray[np.int8], features: Sequence[str], pieces: bool = False) -> Prepared:
    found, places = np.unique(rows.labels, return_inverse=True)
    classes = tuple(sorted(found.tolist(), key=lambda name: name != BENIGN))
    if not 2 <= len(classes) <= MOST_CLASSES or classes[0] != BENIGN:
        raise InputError(f"the rows must hold benign traffic and 1 to {MOST_CLASSES - 1} kinds of attack")
    if len(np.unique(parts)) < 3:
        raise InputError("the rows are too few to hold any out")
    names = rows[parts == TRAIN].input_names(features)
    training = rows[parts == TRAIN].inputs(names)
    spans = [(place, row.min(), row.max()) for place, row in enumerate(training)] + (
        cut(training) if pieces else []
    )
    inputs, least, greatest = zip(*spans, strict=True)
    names = tuple(names[place] for place in inputs)
    scaling = Scaling.spanning(np.array(least, np.float32), np.array(greatest, np.float32))
    codes = np.array(list(map(classes.index, found)), np.int16)[places]
    return Prepared(names, scaling, classes, scaling.apply(rows.inputs(names))[:, None], codes, parts)


def train_on_rows(data: Prepared, settings: Settings, work: Path) -> Classifier:
    torch.manual_seed(settings.seed)
    train = data.part(TRAIN)
    epochs = settings.epochs or epochs_for(settings.budget, len(train[0]))
    checkpoint = checkpoint_in(work, train, settings, data.classes)
    schedule = Schedule(epochs, settings.peak_rate, settings.seed, checkpoint, drops_pasts=False)
    network = new_network(settings, train[0], len(data.classes))
    return train_classifier(network, train, data.part(VALIDATION), settings, schedule, data.uncut)


def threshold_for(probabilities: Floats, truth: NDArray[Any], false_positives: float | None) -> float:
    """The lowest threshold within `false_positives`, or else the most accurate: half of a data set is attacks."""
    if false_positives is not None:
        if not len(scores := decide(probabilities[truth == 0], 1).scores):
            raise InputError("--false-positives needs benign rows to validate on, and there are too few")
        return min(round(float(np.quantile(scores, 1 - false_positives, method="higher")) + 1e-6, 6), 1)
    return max(_THRESHOLDS, key=lambda threshold: (decide(probabilities, threshold).classes == truth).sum())
