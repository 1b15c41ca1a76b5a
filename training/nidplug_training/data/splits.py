"""Which flows train, which choose the settings, and which judge the result."""

import numpy as np
from numpy.typing import NDArray

from nidplug_training.data.captures import Capture

TRAIN, VALIDATION, TEST = range(3)
_STRETCHES = 20


def split(capture: Capture, number: int = 0) -> NDArray[np.int8]:
    """Each flow's part. A simulated scene goes whole to one part, by its `number`.

    A real capture is cut by time into stretches. Of the stretches in which a class occurs, the last tenth is
    for testing and the tenth before for validation, so a short attack is held out in part too. A class that
    this would leave with under half its flows gets its stretches back.
    """
    count = len(capture.labels)
    if capture.simulated:
        return np.full(count, {8: VALIDATION, 9: TEST}.get(number % 10, TRAIN), np.int8)
    edges = -(-np.arange(_STRETCHES + 1) * count // _STRETCHES)
    stretches = np.split(capture.labels, edges[1:-1])
    part = np.full(_STRETCHES, TRAIN, np.int8)
    counts = np.array([np.bincount(labels + 1, minlength=len(capture.classes) + 1) for labels in stretches])
    spreads = sorted(counts.T[1:], key=sum)  # less the unlabelled
    for spread in reversed(spreads):  # the rarest class last, so that it has the last word
        used = np.flatnonzero(spread)
        if len(used) >= 3:
            share = max(len(used) // 10, 1)
            part[used[-2 * share : -share]], part[used[-share:]] = VALIDATION, TEST
    for spread in spreads:
        for at in np.flatnonzero((spread > 0) & (part != TRAIN)):
            if spread[part == TRAIN].sum() * 2 < spread.sum():
                part[at] = TRAIN
    return np.repeat(part, np.diff(edges))
