"""Counts that fade, and counts of distinct things, for the judges' kernels."""

import numpy as np
from numpy.typing import NDArray

from nidplug.base.jit import lean
from nidplug.base.table import mix
from nidplug.flows import Record

SKETCH = ("i8", 8)
"""512 bits, and so true to a few dozen distinct things."""
_MOST_SKETCHED = 128


@lean
def fading(row: Record, time: float, half_life: float) -> float:
    """What the row's counts are to be multiplied by, for the time since its `last_ts`. Logs aren't quite in order."""
    passed = time - row["last_ts"]
    if passed > 0 or passed < -half_life:
        row["last_ts"] = time
    return float(0.5 ** (passed / half_life)) if passed > 0 else 1.0


@lean
def is_novel(sketch: NDArray[np.int64], key: int) -> bool:
    """Whether it is none of the last hundred or so. The last word counts them."""
    bit = (mix(key, 0) >> 8 & 0xFFFFFF) % (64 * (len(sketch) - 1))
    if sketch[bit >> 6] >> (bit & 63) & 1:
        return False
    if sketch[-1] >= _MOST_SKETCHED:
        sketch[:] = 0
    sketch[bit >> 6] |= 1 << (bit & 63)
    sketch[-1] += 1
    return True
