"""The dice that simulated actors throw."""

from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

T = TypeVar("T")
Numbers = NDArray[Any]


class Dice:
    rng: np.random.Generator

    def chance(self, probability: float) -> bool:
        return bool(self.rng.random() < probability)

    def coins(self, count: int, probability: float) -> NDArray[np.bool_]:
        return self.rng.random(count) < probability

    def between(self, low: float, high: float) -> float:
        """A number, uniform in the logarithm, so that every order of magnitude gets its turn."""
        return float(np.exp(self.rng.uniform(np.log(low), np.log(high))))

    def around(self, count: int, middle: Any, spread: Any) -> Numbers:
        values: Numbers = middle * np.exp(self.rng.normal(0, 1, count) * spread)
        return values

    def one_of(self, choices: Sequence[T] | Numbers) -> T:
        return choices[int(self.rng.integers(len(choices)))]

    def favouring(self, choices: Numbers, count: int) -> Numbers:
        """Draws in which a few choices are popular and most are rare."""
        weights = 1 / np.arange(1, len(choices) + 1) ** self.rng.uniform(0.5, 1.3)
        return choices[self.rng.choice(len(choices), count, p=weights / weights.sum())]
