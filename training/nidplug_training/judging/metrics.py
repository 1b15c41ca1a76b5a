"""Figures of merit, from true and predicted classes. Class 0 is Benign."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nidplug.model import BENIGN

_LEAST_SUPPORT = 10
_RECALL_MARGIN, _FALSE_POSITIVE_MARGIN = 0.02, 0.001


def _share(part: float, whole: float) -> float:
    return float(part / whole) if whole else 0.0


def confusion(truth: NDArray[np.integer], predicted: NDArray[np.integer], classes: int) -> NDArray[np.int64]:
    """Rows are true classes."""
    cells = truth.astype(np.int64) * classes + predicted
    return np.bincount(cells, minlength=classes**2).reshape(classes, classes)


def measure(matrix: NDArray[np.int64], classes: Sequence[str]) -> dict[str, Any]:
    """The detection rate counts an attack that is flagged as any class. Macro F1 is over the true classes."""
    support, called, right = matrix.sum(1), matrix.sum(0), matrix.diagonal()
    per_class = {
        name: {
            "precision": _share(right[code], called[code]),
            "recall": _share(right[code], support[code]),
            "f1": _share(2 * right[code], support[code] + called[code]),
            "flagged": _share(matrix[code, 1:].sum(), support[code]),
            "support": int(support[code]),
        }
        for code, name in enumerate(classes)
        if support[code]
    }
    return {
        "flows": int(matrix.sum()),
        "accuracy": _share(right.sum(), matrix.sum()),
        "macro_f1": _share(sum(figures["f1"] for figures in per_class.values()), len(per_class)),
        "detection_rate": _share(matrix[1:, 1:].sum(), support[1:].sum()),
        "false_positive_rate": _share(matrix[0, 1:].sum(), support[0]),
        "per_class": per_class,
    }


def setbacks(new: dict[str, Any], current: dict[str, Any], lenient: bool = False) -> list[str]:
    """The ways in which a new model is worse than the current one on the same flows.

    Be `lenient` on simulated flows: unlearning a site's false alerts rightly costs some of their look-alikes.
    """
    found, slack = [], 5 if lenient else 1
    now, then = new["false_positive_rate"], current["false_positive_rate"]
    if now > then + _FALSE_POSITIVE_MARGIN * slack:
        found.append(f"it flags {now:.2%} of benign flows, against {then:.2%}")
    attacks = {name: figures for name, figures in new["per_class"].items() if name != BENIGN}
    for name, figures in attacks.items():
        now, then = figures["recall"], current["per_class"][name]["recall"]
        if figures["support"] >= _LEAST_SUPPORT and now < then - max(
            _RECALL_MARGIN * slack, 1.5 / figures["support"]
        ):
            found.append(f"it finds {now:.1%} of {name}, against {then:.1%}")
    return found
