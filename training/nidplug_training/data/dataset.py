"""Examples for training: windows made by the sensor's own feature code, with their classes."""

import copy
import itertools
from collections.abc import Collection, Iterator, Sequence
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

    @classmethod
    def empty(cls, count: int, features: int) -> Self:
        windows = np.empty((count, LENGTH, features), np.float16)
        return cls(windows, np.full(count, UNLABELLED, np.int16), np.empty(count, np.bool_))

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
        # Real and simulated flows of a class are groups apart, so neither crowds the other out.
        groups = [capture.codes(classes) * 2 + (1 if capture.simulated else 0) for capture in captures]
        group, part = np.concatenate(groups), np.concatenate(self.parts)
        picked, rng = np.zeros(len(group), np.bool_), np.random.default_rng(seed)
        for which, limit in ((TRAIN, most), (VALIDATION, most // 6), (TEST, most // 6)):
            counts = np.bincount(group[(part == which) & (group >= 0)], minlength=1)
            for code, quota in enumerate(_quotas(counts, limit)):
                picked[
                    rng.choice(np.flatnonzero((part == which) & (group == code)), quota, replace=False)
                ] = True
        self._picked = np.split(picked, np.cumsum([len(parts) for parts in self.parts])[:-1])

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

    def _count(self, number: int, which: int) -> int:
        return int(np.count_nonzero(self._picked[number] & (self.parts[number] == which)))

    def _features(self, number: int, wanted: Collection[int]) -> Iterator[tuple[slice, Features, bool]]:
        """The steps of a capture's wanted parts: rows, features, and whether they start a stretch of their part.

        Every flow before them is read too, so the context is that of a sensor.
        """
        capture, parts = self.captures[number], self.parts[number]
        stream = InputStream(self.feature_set, self.names)
        for begin, end in itertools.pairwise([0, *(np.flatnonzero(np.diff(parts)) + 1), len(parts)]):
            for rows in capture.steps(_STEP, begin, end):
                details = None if capture.details is None else capture.details[rows]
                features = stream.extract(capture.records[rows], details)
                if parts[begin] in wanted:
                    yield rows, features, rows.start == begin

    def fit_scaling(self) -> Scaling:
        least, greatest = np.full(len(self.names), np.inf, np.float32), np.zeros(len(self.names), np.float32)
        for number in (number for number in range(len(self.captures)) if self._count(number, TRAIN)):
            for _, features, _ in self._features(number, (TRAIN,)):
                least = np.minimum(least, features.inputs.min(1))
                greatest = np.maximum(greatest, features.inputs.max(1))
        return Scaling.spanning(least, greatest)

    def examples(self, which: int, scaling: Scaling) -> Examples:
        return self.gather([(self, which)], scaling)[0]

    def gather(self, wanted: Sequence[tuple[Self, int]], scaling: Scaling) -> list[Examples]:
        """The picked flows of some parts of this dataset or of its samples, from one reading of each capture.

        Windows start afresh with each stretch, so none holds a flow of another part.
        """
        numbers = range(len(self.captures))
        counts = np.array(
            [[dataset._count(number, which) for number in numbers] for dataset, which in wanted]
        )
        found = [Examples.empty(count, len(self.names)) for count in counts.sum(1).tolist()]
        filled, windows = [0] * len(wanted), Windows(len(self.names))
        for number in np.flatnonzero(counts.any(0)).tolist():
            capture, parts = self.captures[number], self.parts[number]
            codes = capture.codes(self.classes)
            needed = {which for (_, which), count in zip(wanted, counts[:, number], strict=True) if count}
            for rows, features, starts in self._features(number, needed):
                if starts:
                    windows.clear()
                picks = np.array(
                    [one._picked[number][rows] & (parts[rows] == which) for one, which in wanted]
                )
                by_any = np.logical_or.reduce(picks)
                made = windows.advance(features, scaling.apply(features.inputs), by_any)
                for place, (examples, picked) in enumerate(zip(found, picks, strict=True)):
                    to = slice(filled[place], filled[place] + int(picked.sum()))
                    examples.windows[to], examples.classes[to] = made[picked[by_any]], codes[rows][picked]
                    examples.simulated[to], filled[place] = capture.simulated, to.stop
        return found
