"""Merges a sensor's flows with its other logs by time, so that events come before their flows but not long before."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from nidplug.errors import InputError
from nidplug.flows import Flows, Records, joined

log = logging.getLogger(__name__)

AHEAD_SECONDS = 60.0
"""Zeek writes a row when its exchange ends, so rows are out of order by about this much."""
_LAST_ROWS, NEXT_FLOWS = 64, 4
_STRAY_SECONDS = 86400.0
_MOST_HELD_BYTES, _LATE_SECONDS = 32 << 20, 3600.0


def _rows(batch: Flows) -> Records:
    return batch.records if batch.events is None else batch.events


def _times(batch: Flows) -> NDArray[np.float64]:
    return (batch.records if batch.events is None else batch.events["flow"])["ts"]


def kind_of(batch: Flows) -> int | None:
    """Its side log, or None for flows."""
    return None if batch.events is None or not len(batch.events) else int(batch.events["log"][0])


def joined_logs(batches: Sequence[Flows]) -> Flows:
    """Flows of logs that may differ in form."""
    try:
        return joined(batches)
    except pa.ArrowException as error:
        raise InputError(f"logs with columns of different types can't be merged: {error}") from error


def places_among(flows: Flows, others: Flows) -> NDArray[np.intp]:
    """For each of the others, the first flow that ended no earlier."""
    ends, other_ends = (some.records["ts"] + some.records["duration"] for some in (flows, others))
    return np.asarray(np.searchsorted(np.maximum.accumulate(ends), other_ends))


def inserted(flows: Flows, others: Flows, places: NDArray[np.intp]) -> Flows:
    """Each of the others goes before the flow at its place."""
    order = np.insert(np.arange(len(flows)), places, len(flows) + np.arange(len(others)))
    return joined_logs([flows, others]).take(order)


class Side:
    """One kind of log. `read` gives its next batches, or None if it has no more for now."""

    def __init__(self, read: Callable[[], Sequence[Flows] | None]) -> None:
        self._read, self._times = read, np.full(_LAST_ROWS, -np.inf)
        self.reach = -np.inf
        """How far it has been read: a time that most of its last rows are past, so stray dates don't count."""

    def advance(self) -> Sequence[Flows] | None:
        batches = self._read()
        for batch in batches or ():
            self._times = np.concatenate([self._times, _times(batch)[-_LAST_ROWS:]])[-_LAST_ROWS:]
            self.reach = float(np.sort(self._times)[_LAST_ROWS // 4])
        return batches


def clock_of(flows: Flows) -> NDArray[np.float64]:
    """About when each was written: the latest end so far. A stray date doesn't count."""
    ends = flows.records["ts"] + flows.records["duration"]
    after = np.concatenate([ends[1:], np.full(NEXT_FLOWS, np.inf)])
    following = np.max([after[start : start + len(ends)] for start in range(NEXT_FLOWS)], axis=0)
    return np.maximum.accumulate(np.where(ends > following + _STRAY_SECONDS, -np.inf, ends))


def merged(batches: Iterable[Flows], sides: Iterable[Side]) -> Iterator[Flows]:
    """The batches, cut wherever a side must be read further first. No side gets over one block ahead."""
    unread = list(sides)
    for flows in batches:
        if not unread or not len(flows):
            yield flows
            continue
        needed, given = clock_of(flows) + AHEAD_SECONDS, 0
        while given < len(flows):
            last = min(unread, key=lambda side: side.reach, default=None)
            ready = int(np.searchsorted(needed, last.reach)) if last else len(flows)
            if ready > given:
                yield flows.cut(given, ready)
                given = ready
            elif last:
                if (events := last.advance()) is None:
                    unread.remove(last)
                yield from events or ()


def remaining(sides: Iterable[Side]) -> Iterator[Sequence[Flows]]:
    """All that the sides have, when there are no flows to keep pace with."""
    unread = list(sides)
    while unread:
        last = min(unread, key=lambda side: side.reach)
        if (events := last.advance()) is None:
            unread.remove(last)
        else:
            yield events


def in_step(flows: Iterable[Flows], logs: Iterable[Iterable[Flows]]) -> Iterator[Flows]:
    """All the batches of the flows, and of each kind of side log."""

    def side(batches: Iterator[Flows]) -> Side:
        return Side(lambda: None if (batch := next(batches, None)) is None else [batch])

    sides = [side(iter(batches)) for batches in logs]
    yield from merged(flows, sides)
    for events in remaining(sides):
        yield from events


def regrouped(stream: Iterator[Flows], name: str) -> Iterator[Flows]:
    """For a stream that may have whole logs one after another, as `cat *.log` gives: conn.log then comes first.

    Only its start can be held and merged, so the rest is passed on as it comes.
    """
    held: dict[int | None, list[Flows]] = {}
    size = 0
    for batch in stream:
        held.setdefault(kind_of(batch), []).append(batch)
        if (size := size + _rows(batch).nbytes) > _MOST_HELD_BYTES:
            break
    start = in_step(held.pop(None, []), list(held.values()))
    held.clear()
    clock, told = -np.inf, size <= _MOST_HELD_BYTES
    for batch in chain(start, stream):
        if len(batch):
            clock = float(np.median(_times(batch)[-_LAST_ROWS:]))
        elif not told and len(times := _times(batch)) >= _LAST_ROWS and times.max() < clock - _LATE_SECONDS:
            told = True
            log.warning(
                "%s: other logs come after their flows, too late to name them. Give their folder", name
            )
        yield batch
