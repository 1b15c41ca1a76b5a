"""Rows that are equal in every feature but differ in class, as a tenth of UNSW-NB15's are.

Trees learn each such group's chance mix of classes by heart. The mix of many similar groups predicts better.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.tree import DecisionTreeClassifier

_POOL = 400  # rows, at the least

Weighted = tuple[NDArray[Any], NDArray[Any], NDArray[np.float64]]
"""Rows, their classes, and how much each counts."""


def equal_rows(rows: NDArray[Any]) -> NDArray[np.intp]:
    """A number for each row, which equal rows share."""
    as_bytes = np.ascontiguousarray(rows).view(f"V{rows[0].nbytes}").ravel()
    return np.unique(as_bytes, return_inverse=True)[1]


def pooled(rows: NDArray[Any], classes: NDArray[Any]) -> Weighted | None:
    """Each contested group gets the classes of its pool, in their shares. None if too few rows are contested."""
    groups = equal_rows(rows)
    one_class = np.empty(len(rows), classes.dtype)
    one_class[groups] = classes
    contested = np.isin(groups, groups[classes != one_class[groups]])
    if contested.sum() < _POOL:
        return None
    pools = DecisionTreeClassifier(criterion="entropy", min_samples_leaf=_POOL, random_state=0)
    pools.fit(rows[contested], classes[contested])
    _, first, sizes = np.unique(groups[contested], return_index=True, return_counts=True)
    distinct = rows[contested][first]
    counts = pools.predict_proba(distinct) * sizes[:, None]
    group, place = np.nonzero(counts)
    return (
        np.concatenate([rows[~contested], distinct[group]]),
        np.concatenate([classes[~contested], pools.classes_[place]]),
        np.concatenate([np.ones((~contested).sum()), counts[group, place]]),
    )
