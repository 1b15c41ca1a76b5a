"""When the service last did its work, for the status line, the metrics and the health check."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field

from nidplug.flows import Flows

MOST_LAG_SECONDS = 900.0  # Zeek itself may hold an idle connection back for five minutes
SILENT_SECONDS = 300.0


@dataclass
class Vitals:
    """Written by the loop alone. Other threads copy a dict before they walk it."""

    reloads: int = 0
    failed_reloads: int = 0
    ticked_at: float = field(default_factory=time.monotonic)
    fed_at: float = field(default_factory=time.monotonic)
    lags: dict[str, float] = field(default_factory=dict)
    """By source: how long ago its newest flow had ended, when it last gave flows."""
    heard_at: dict[str, float] = field(default_factory=dict)
    """By source: when it last gave flows."""
    time_batch: Callable[[float], None] = lambda _: None
    _newest: dict[str, float] = field(default_factory=dict)

    def note_batch(self, source: str | None, flows: Flows, started: float) -> None:
        """A capture file has no `source`, since its flows are old by nature."""
        self.fed_at = time.monotonic()
        self.time_batch(self.fed_at - started)
        if source is None or not len(flows):
            return
        now, end = time.time(), float((flows.records["ts"] + flows.records["duration"]).max())
        # One flow dated next year must not hide all lag until then.
        self._newest[source] = max(self._newest.get(source, 0.0), min(end, now))
        self.lags[source] = max(now - self._newest[source], 0.0)
        self.heard_at[source] = time.monotonic()

    def late(self) -> list[str]:
        """Of each source that has given flows, so that a busy one can't hide a dead one."""
        found, now = [], time.monotonic()
        for source, heard_at in self.heard_at.copy().items():
            if now - heard_at > SILENT_SECONDS:
                found.append(f"no flows from {source} for {(now - heard_at) / 60:,.0f} min")
            elif (lag := self.lags[source]) > MOST_LAG_SECONDS:
                found.append(f"flows from {source} are {lag / 60:,.0f} min old when scored")
        return found
