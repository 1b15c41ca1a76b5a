"""Makes windows unlike any in training out of parts of real ones, to teach the screen."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from nidplug.features.stream import CAPACITIES

_SWAPPED = 0.3
_OWN = 0
Halves = NDArray[np.float16]


def _groups(names: Sequence[str]) -> NDArray[np.intp]:
    """A number for each feature, which those of one key's context share, wherever they stand."""
    keys = [name.partition("_")[0] for name in names]
    return np.array([keys.index(key) + 1 if key in CAPACITIES else _OWN for key in keys])


def spliced(windows: Halves, count: int, rng: np.random.Generator, names: Sequence[str]) -> Halves:
    """Windows in which the flows' own features, or the context of some keys, come from other windows.

    `names` are the windows' features: any of nidplug's, in any order.
    """
    groups = _groups(names)
    base, donor, other = windows[rng.integers(len(windows), size=(3, count))]
    # A new host's window starts with zeros: the base's stay, and a donor's newest flow fills in for its own.
    donor, other = (np.where(part.any(2, keepdims=True), part, part[:, -1:]) for part in (donor, other))
    swapped = (rng.random((count, 1, groups.max() + 1)) < _SWAPPED)[:, :, groups]
    # In half of them the host did other things before, which the screen can't see and must allow for.
    unlike = rng.random((count, base.shape[1], 1)) < _SWAPPED
    unlike &= rng.integers(2, size=(count, 1, 1)) == 1
    unlike[:, -1] = False
    mixed: Halves = np.where(unlike & (groups == _OWN), other, np.where(swapped, donor, base))
    mixed[~base.any(2)] = 0
    return mixed
