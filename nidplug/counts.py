"""All that is counted about one stream of flows. Counts add up across streams and processes."""

from dataclasses import astuple, dataclass
from operator import add, sub
from typing import Self

from nidplug.base.text import counted

DISTORTIONS = ("copies", "packets", "one_sided", "no_inside")
_LEAST_DISTORTED = 10


@dataclass
class Counts:
    flows: int = 0
    flagged: int = 0
    cleared: int = 0
    """Flows that the model flagged, and that lacked their class's evidence."""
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
    copies: int = 0
    """Rows that repeat a flow, like the next: rows that are one more packet of it."""
    pieces: int = 0
    half_seen: int = 0
    """Exchanges of which one direction was missing, among the next: all that were answered."""
    talks: int = 0
    unplaced: int = 0
    """Flows with neither end inside the site."""
    crowded: int = 0
    """Times that the context was found too full for the site, and could not grow."""

    @property
    def distortions(self) -> dict[str, str]:
        """What is wrong with the sensor, by a word of DISTORTIONS."""
        found = (
            (
                self.copies,
                self.flows / 10,
                "repeat a flow, and count once: do two taps or workers see the same packets?",
            ),
            (
                self.pieces,
                self.flows / 10,
                "are single packets of one connection, which counts once: log connections",
            ),
            (
                self.half_seen,
                self.talks / 4,
                "show only one direction, so less can be found: check the tap, and for "
                "bad checksums run Zeek with -C",
            ),
            (
                self.unplaced,
                self.flows * 0.8,
                "have neither end inside the site, so quiet attacks are missed: set --local-nets",
            ),
        )
        return {
            name: f"{count:,} of {counted(self.flows, 'row')} {words}"
            for name, (count, usual, words) in zip(DISTORTIONS, found, strict=True)
            if count >= max(usual, _LEAST_DISTORTED)
        }

    @property
    def evicted(self) -> str:
        """What to tell the user of what was lost for want of memory, if anything was."""
        losses = ["the site has outgrown its tables, so slow attacks may be missed"] if self.crowded else []
        if total := self.evicted_alerts + self.evicted_unalerted:
            losses.append(
                f"ended {counted(total, 'incident')} early for want of memory, lowest severity first, "
                f"{self.evicted_unalerted:,} of them before they could alert"
            )
        return f"{'; '.join(losses)}: raise --memory" if losses else ""

    def __add__(self, other: Self) -> Self:
        return type(self)(*map(add, astuple(self), astuple(other)))

    def __sub__(self, other: Self) -> Self:
        return type(self)(*map(sub, astuple(self), astuple(other)))
