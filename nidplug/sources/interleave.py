"""Merges by time the logs that one sensor's loggers or threads write side by side."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from nidplug.flows import Flows
from nidplug.sources.merge import AHEAD_SECONDS, NEXT_FLOWS, Side, clock_of, joined_logs

_MOST_EVENTS = 8192  # read in search of a writer's next flows


class _Writer:
    def __init__(self, steps: Iterator[Sequence[Flows]]) -> None:
        self._side = Side(lambda: next(steps, None))
        self._held: Flows | None = None
        self._clock = np.empty(0)
        self.reach = -np.inf
        """The flows that it has yet to read are no earlier than this."""

    def advance(self) -> list[Flows]:
        """Reads on, holds the flows and returns the events."""
        events: list[Flows] = []
        flows = [self._held] if self._held else []
        before, rows = len(self._clock), 0
        while rows < _MOST_EVENTS:
            if (batches := self._side.advance()) is None:
                self.reach = np.inf
                break
            flows += filter(len, batches)
            events += (batch for batch in batches if batch.events is not None)
            rows += sum(len(batch.events) for batch in batches if batch.events is not None)
            if sum(map(len, flows)) > before + NEXT_FLOWS:
                break
        if flows:
            self._held = joined_logs(flows)
            self._clock = clock_of(self._held)
        if self.reach < np.inf:
            # The last few flows may have stray dates, which only those after them can show.
            has_more = len(self._clock) > before + NEXT_FLOWS
            self.reach = self._clock[-1 - NEXT_FLOWS] if has_more else self._side.reach - AHEAD_SECONDS
        return events

    def take(self, until: float) -> tuple[Flows, np.ndarray] | None:
        count = int(np.searchsorted(self._clock, until, "right"))
        if not (count and self._held):
            return None
        taken = self._held.cut(0, count), self._clock[:count]
        self._held, self._clock = self._held.cut(count, len(self._held)), self._clock[count:]
        return taken


class Interleaved(Iterator[list[Flows]]):
    """Each writer keeps its own order, and is read about one block ahead. Events come before their flows."""

    def __init__(self, writers: Iterable[Iterator[Sequence[Flows]]]) -> None:
        self._writers = [_Writer(steps) for steps in writers]

    def __next__(self) -> list[Flows]:
        last = min(self._writers, key=lambda writer: writer.reach, default=None)
        if last is None or last.reach == np.inf:
            raise StopIteration
        return last.advance() + self.release(min(writer.reach for writer in self._writers))

    def release(self, until: float = np.inf) -> list[Flows]:
        """The flows up to this time. By default all that are held, as before a checkpoint."""
        parts = [part for writer in self._writers if (part := writer.take(until))]
        if not parts:
            return []
        flows, clocks = zip(*parts, strict=True)
        return [joined_logs(flows).take(np.argsort(np.concatenate(clocks), kind="stable"))]
