"""All that is counted about one stream of flows. Counts add up across streams and processes."""

from dataclasses import astuple, dataclass
from operator import add, sub
from typing import Self

from nidplug.base.text import counted


@dataclass
class Counts:
    flows: int = 0
    flagged: int = 0
    passed_on: int = 0
    """Flows that went through the GLT."""
    shed: int = 0
    """Unclear flows that were left to the screen, for want of time."""
    evictions: int = 0
    """Context entries that were pushed out by newer ones."""
    kept_inside: int = 0
    """Findings that raise no alert: uploads to the site's own hosts, and knocks on them from outside."""
    allowed: int = 0
    """Findings that the allowlist covers."""
    evicted_alerts: int = 0
    """Incidents that had alerted, and were ended early for want of memory."""
    evicted_unalerted: int = 0
    """Those that had too few findings for an alert by then."""
    dropped_by_zeek: int = 0

    @property
    def evicted(self) -> str:
        """What to tell the user of incidents that were ended early, if any were."""
        if not (total := self.evicted_alerts + self.evicted_unalerted):
            return ""
        return (
            f"ended {counted(total, 'incident')} early for want of memory, lowest severity first, "
            f"{self.evicted_unalerted:,} of them before they could alert: raise --incident-memory"
        )

    def __add__(self, other: Self) -> Self:
        return type(self)(*map(add, astuple(self), astuple(other)))

    def __sub__(self, other: Self) -> Self:
        return type(self)(*map(sub, astuple(self), astuple(other)))
