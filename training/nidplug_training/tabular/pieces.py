"""A piecewise-linear embedding of numbers, so that a network can tell close values apart, as a tree can.

A piece is the same feature again, scaled to a part of its range: 0 below the part, 1 above it. Any engine serves that.
"""

from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

_STEPS = 16
_MOST_CELLS = 200_000_000  # rows x features x steps, so that a large data set still fits in memory


def cut(values: NDArray[np.float32]) -> list[tuple[int, float, float]]:
    """Features x training rows in; each piece's feature, least and greatest value out."""
    steps, pieces = min(_STEPS, _MOST_CELLS // values.size), list[tuple[int, float, float]]()
    shares = np.linspace(0, 1, steps + 1)
    for feature, row in enumerate(values if steps > 1 else ()):
        # Where most rows share one value, the quantiles of the distinct values still cut the rest.
        edges = np.union1d(
            np.quantile(row, shares, method="lower"), np.quantile(np.unique(row), shares[::2], method="lower")
        )
        if len(edges) > 2:
            pieces += [(feature, least, greatest) for least, greatest in pairwise(edges.tolist())]
    return pieces
