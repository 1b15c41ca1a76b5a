"""Examples for training: windows made by the sensor's own feature code, with their classes."""

import copy
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from nidplug.features.scaling import Scaling
from nidplug.features.sets import InputStream
from nidplug.features.stream import FEATURE_SET, NAMES, Features
from nidplug.features.windows import LENGTH, Windows
from nidplug_training.data.captures import UNLABELLED, Capture
from nidplug_training.data.splits import TEST, TRAIN, VALIDATION, split

_STEP = 8192


@dataclass(frozen=True)
class Examples:
    windows: NDArray[np.float16]
    classes: NDArray[np.int16]
    simulated: NDArray[np.bool_]

    def __len__(self) -> int:
        return len(self.classes)

    def __getitem__(self, rows: NDArray[np.intp] | NDArray[np.bool_]) -> Self:
        return type(self)(self.windows[rows], self.classes[rows], self.simulated[rows])

    def __add__(self, other: Self) -> Self:
        return type(self)(*map(np.concatenate, zip(vars(self).values(), vars(other).values(), strict=True)))


def _quotas(counts: NDArray[np.int64], most: int) -> NDArray[np.int64]:
    """How many to take of each group, `most` in all. Only the largest are trimmed, so a rare class is kept whole."""
    ranked = np.sort(counts)
    fair = (most - np.cumsum(ranked) + ranked) // np.arange(len(ranked), 0, -1)
    return np.minimum(counts, fair[np.argmax(ranked > fair)]) if counts.sum() > most else counts


class Dataset:
    """Captures, split, with at most `most` flows picked to train on, which bounds memory and time."""

    def __init__(
        self,
        captures: Sequence[Capture],
        classes: tuple[str, ...],
        most: int,
        seed: int,
        feature_set: str = FEATURE_SET,
        names: tuple[str, ...] = NAMES,
    ) -> None:
        self.captures, self.classes, self.feature_set, self.names = captures, classes, feature_set, names
        self.parts = [split(capture, number) for number, capture in enumerate(captures)]
        self._codes = [capture.codes(classes) for capture in captures]
        # Real and simulated flows of a class are groups apart, so neither crowds the other out.
        groups = [
            codes * 2 + (1 if capture.simulated else 0)
            for codes, capture in zip(self._codes, captures, strict=True)
        ]
        group, part = np.concatenate(groups), np.concatenate(self.parts)
        picked, rng = np.zeros(len(group), np.bool_), np.random.default_rng(seed)
        for which, limit in ((TRAIN, most), (VALIDATION, most // 6), (TEST, most // 6)):
            counts = np.bincount(group[(part == which) & (group >= 0)], minlength=1)
            for code, quota in enumerate(_quotas(counts, limit)):
                picked[
                    rng.choice(np.flatnonzero((part == which) & (group == code)), quota, replace=False)
                ] = True
        self._picked = np.split(picked, np.cumsum([len(codes) for codes in self._codes])[:-1])

    def with_features(self, feature_set: str, names: tuple[str, ...]) -> Self:
        other = copy.copy(self)
        other.feature_set, other.names = feature_set, names
        return other

    def sample(self, most: int, seed: int) -> Self:
        """The same captures, with flows picked as a sensor meets them, labelled or not."""
        other, rng = copy.copy(self), np.random.default_rng(seed)
        other._picked = [np.empty(0, np.bool_)] * len(self.captures)
        kinds = {capture.simulated for capture in self.captures}
        for kind in kinds:
            numbers = [number for number, capture in enumerate(self.captures) if capture.simulated == kind]
            sizes = np.array([len(self.parts[number]) for number in numbers])
            for number, size, quota in zip(numbers, sizes, _quotas(sizes, most // len(kinds)), strict=True):
                other._picked[number] = rng.random(size) * size < quota
        return other

    def _features(self, which: int) -> Iterator[tuple[int, slice, Features, NDArray[np.bool_], bool]]:
        """Each step's capture, rows, features and picked flows, and whether it starts a stretch of the part."""
        for number, (capture, parts) in enumerate(zip(self.captures, self.parts, strict=True)):
            if not self._picked[number][parts == which].any():
                continue
            stream, edges = (
                InputStream(self.feature_set, self.names),
                [0, *(np.flatnonzero(np.diff(parts)) + 1), len(parts)],
            )
            for begin, end in itertools.pairwise(edges):
                for start in range(begin, end, _STEP):
                    rows = slice(start, min(start + _STEP, end))
                    features = stream.extract(
                        capture.records[rows], None if capture.details is None else capture.details[rows]
                    )
                    if parts[begin] == which:
                        yield number, rows, features, self._picked[number][rows], start == begin

    def fit_scaling(self) -> Scaling:
        least, greatest = np.full(len(self.names), np.inf, np.float32), np.zeros(len(self.names), np.float32)
        for _, _, features, _, _ in self._features(TRAIN):
            least, greatest = (
                np.minimum(least, features.inputs.min(1)),
                np.maximum(greatest, features.inputs.max(1)),
            )
        return Scaling.spanning(least, greatest)

    def examples(self, which: int, scaling: Scaling) -> Examples:
        """One part's picked flows. Windows start afresh with each stretch, so none holds a flow of another part."""
        count = sum(
            int(picked[parts == which].sum()) for picked, parts in zip(self._picked, self.parts, strict=True)
        )
        found = Examples(
            np.empty((count, LENGTH, len(self.names)), np.float16),
            np.full(count, UNLABELLED, np.int16),
            np.empty(count, np.bool_),
        )
        at, windows = 0, Windows(len(self.names))
        for number, rows, features, picked, starts in self._features(which):
            if starts:
                windows.clear()
            to = slice(at, at := at + int(picked.sum()))
            found.windows[to] = windows.advance(features, scaling.apply(features.inputs), picked)
            found.classes[to], found.simulated[to] = (
                self._codes[number][rows][picked],
                self.captures[number].simulated,
            )
        return found
