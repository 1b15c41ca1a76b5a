"""Holds events until the flows' clock passes them, so that it doesn't matter how early a source gives them."""

import numpy as np
from numpy.typing import NDArray

from nidplug.base.arrays import end_to_end
from nidplug.base.jit import lean
from nidplug.base.stored import Snapshot, Stored
from nidplug.events import EVENT
from nidplug.flows import Records

MOST_WAITING = 1 << 17
_SLACK_SECONDS = 1.0  # a flow's end is rounded


Batch = tuple[NDArray[np.float64], NDArray[np.intp], Records]
"""Some times, sorted; the rows that they are of; and the events."""


@lean
def _place(events: Records, rows: NDArray[np.intp], places: NDArray[np.intp], out: Records) -> None:
    for at, row in enumerate(rows):
        out[places[at]] = events[row]


def _in_order(batches: list[Batch]) -> Records:
    """By time, and then by log. Events are large, so each is copied only once."""
    logs = np.concatenate([events["log"][rows] for _, rows, events in batches])
    order = np.lexsort((logs, np.concatenate([times for times, _, _ in batches])))
    places, out, start = np.empty_like(order), np.empty(len(order), EVENT), 0
    places[order] = np.arange(len(order))
    for _, rows, events in batches:
        _place(events, rows, places[start : (start := start + len(rows))], out)
    return out


class Waiting:
    version = 1

    def __init__(self) -> None:
        self._batches: list[Batch] = []

    def add(self, events: Records) -> None:
        times = events["flow"]["ts"]
        order = np.argsort(times, kind="stable")
        self._batches.append((times[order], order, np.ascontiguousarray(events)))

    def until(self, time: float) -> Records:
        """Gives up the events up to then, in order."""
        due, left = [], []
        for times, rows, events in self._batches:
            if cut := int(np.searchsorted(times, time, "right")):
                due.append((times[:cut], rows[:cut], events))
            times, rows = times[cut:], rows[cut:]
            if len(rows) * 4 < len(events):  # a few stray ones must not keep their batch in memory
                rows, events = np.arange(len(rows)), events.take(rows)
            if len(rows):
                left.append((times, rows, events))
        self._batches = left
        return _in_order(due) if due else np.zeros(0, EVENT)

    def before(self, records: Records) -> tuple[Records, NDArray[np.intp]]:
        """The events up to the end of these flows, and for each flow how many of them come before it."""
        if not (self._batches and len(records)):
            return np.zeros(0, EVENT), np.zeros(len(records), np.intp)
        ends = np.maximum.accumulate(records["ts"] + records["duration"]) + _SLACK_SECONDS
        events = self.until(ends[-1])
        return events, np.searchsorted(events["flow"]["ts"], ends, "right")

    def overflow(self) -> Records:
        """The oldest, if too many wait. No flow has ended for that long, so they would come next anyway."""
        if sum(len(times) for times, _, _ in self._batches) <= MOST_WAITING:
            return np.zeros(0, EVENT)
        times = np.sort(np.concatenate([times for times, _, _ in self._batches]))
        return self.until(times[-MOST_WAITING * 3 // 4])

    def snapshot(self) -> Snapshot:
        events = end_to_end([np.zeros(0, EVENT), *(events.take(rows) for _, rows, events in self._batches)])
        return Snapshot({"events": events}, {"events": len(events)})

    def restore(self, stored: Stored) -> None:
        stored.fill({"events": (events := np.zeros(stored.notes["events"], EVENT))})
        self.add(events)
