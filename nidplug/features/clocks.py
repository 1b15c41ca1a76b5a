"""Tells apart sensors whose flows share a log and nothing marks, by how far their clocks differ."""

from operator import itemgetter
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nidplug.base.jit import kernel
from nidplug.base.stored import Snapshot, Stored
from nidplug.features.context import FORGET_SECONDS
from nidplug.flows import Records

_MOST_CLOCKS = 8
_LATE_SECONDS = 3600.0  # a sensor may log a flow this long after its end
_RECENT_FLOWS = 1 << 16
_CLOCK = np.dtype([("time", "f8"), ("used", "i8")])


class Clock(NamedTuple):
    """The flows' own time."""

    now: float
    """By the latest flow."""
    earliest: float
    """By the slowest sensor that has been heard lately, so a flow dated next year doesn't move it."""


@kernel
def _assign(clocks: Records, records: Records, out: NDArray[np.uint32]) -> None:
    latest = np.argmax(clocks["used"])
    count = clocks[latest]["used"]
    for row, flow in enumerate(records):
        start, end = flow["ts"], flow["ts"] + flow["duration"]
        if count == 0 or max(start - clocks[latest]["time"], clocks[latest]["time"] - end) > _LATE_SECONDS:
            nearest, latest = FORGET_SECONDS, np.argmin(clocks["used"])
            for at, clock in enumerate(clocks):
                distance = max(start - clock["time"], clock["time"] - end, _LATE_SECONDS)
                is_busier = distance == nearest and clock["used"] > clocks[latest]["used"]
                if clock["used"] and (distance < nearest or is_busier):
                    nearest, latest = distance, np.int64(at)
        count += 1
        clocks[latest]["time"], clocks[latest]["used"] = min(max(clocks[latest]["time"], start), end), count
        out[row] = latest


class Clocks:
    """A flow goes by the nearest clock. One that is too far from all for any context to matter starts another."""

    version = 1

    def __init__(self) -> None:
        self._clocks = np.zeros(_MOST_CLOCKS, _CLOCK)

    def assign(self, records: Records) -> NDArray[np.uint32]:
        numbers = np.empty(len(records), np.uint32)
        _assign(self._clocks, records, numbers)
        return numbers

    @property
    def times(self) -> NDArray[np.float64]:
        return self._clocks["time"][self._clocks["used"] > 0]

    @property
    def time(self) -> Clock:
        clocks = sorted(self._clocks.tolist(), key=itemgetter(1))
        now, count = clocks[-1]
        return Clock(
            now, min((time for time, used in clocks if used > max(count - _RECENT_FLOWS, 0)), default=now)
        )

    def snapshot(self) -> Snapshot:
        return Snapshot({"clocks": self._clocks})

    def restore(self, stored: Stored) -> None:
        stored.fill({"clocks": self._clocks})
