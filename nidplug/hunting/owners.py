"""Which alert each flow belongs to."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from ipaddress import ip_address

import numpy as np
from numpy.typing import NDArray

from nidplug.alerts.alert import Alert
from nidplug.alerts.allowlist import allowed
from nidplug.alerts.classes import QUIET_SECONDS, class_named, number_of
from nidplug.alerts.finding import Kind
from nidplug.alerts.rules import Rule
from nidplug.base.addresses import to_pair
from nidplug.base.padded import unpadded
from nidplug.base.slots import digest
from nidplug.flows import NAMED, Flows, Records, joined
from nidplug.hunting.coverage import Coverage, shares, with_names

_SLACK_SECONDS = 1e-3  # logs round their times


class _Index:
    """Finds the few records that may be an alert's, so that many alerts don't each search them all."""

    def __init__(self, records: Records) -> None:
        sources = digest(*records["src"].T)
        self._order = np.argsort(sources, kind="stable")
        self._sources, self._starts = sources[self._order], records["ts"].copy()
        self._ends = self._starts + np.nan_to_num(records["duration"])

    def during(self, alert: Alert) -> NDArray[np.intp]:
        """Those of its source that were open in its time. A request or a login comes after its flow's start."""
        # The flow model passes over a beacon's first calls, and then the alert starts after them.
        slack = QUIET_SECONDS if alert.behaviour == "beacon" else _SLACK_SECONDS
        first, last = alert.first_ts - slack, alert.last_ts + slack
        if alert.src is None:
            return np.flatnonzero((self._ends >= first) & (self._starts <= last))
        [key] = digest(*to_pair(ip_address(alert.src))[:, None])
        rows: NDArray[np.intp] = self._order[
            self._sources.searchsorted(key) : self._sources.searchsorted(key, "right")
        ]
        return rows.compress((self._ends[rows] >= first) & (self._starts[rows] <= last))


def _with_names(batches: Sequence[Flows]) -> Flows:
    parts = list(with_names(batches))
    flows = joined([part.bare for part in parts])
    if all(part.named is None for part in parts):
        return flows
    named = [np.zeros(len(part), NAMED) if part.named is None else part.named for part in parts]
    return replace(flows, named=np.concatenate(named, dtype=NAMED))


@dataclass(frozen=True)
class Owners:
    """All that it takes to tell. It is a second pass, so it is made only when someone asks."""

    batches: Sequence[Flows] = ()
    """Flows and events, as the detector had them."""
    found: Records | None = None
    """A FOUND for each of its findings."""
    alerts: Sequence[Alert] = ()
    allowlist: tuple[Rule, ...] = ()

    def ids(self, count: int) -> NDArray[np.object_]:
        """For each of the flows, of which there are `count`, an alert's id or None."""
        ids, strengths = np.full(count, None, object), np.zeros(count, np.int8)
        if not (count and self.alerts) or self.found is None:
            return ids
        flows, findings = _with_names(self.batches), self.found
        of_flows, of_findings = _Index(flows.records), _Index(findings["flow"])
        events = [(one.events, _Index(one.events["flow"])) for one in self.batches if one.events is not None]
        for alert in sorted(self.alerts, key=lambda alert: (alert.score, alert.id)):
            coverage, found = Coverage(alert.to_json()), findings[of_findings.during(alert)]
            coverage.note_findings(found)
            for some, index in events if alert.is_of_lookups else ():
                coverage.note_events(some[index.during(alert)])
            rows = of_flows.during(alert)
            rows = rows[flows.records["segment"][rows] == alert.segment]
            rows = rows[coverage.rows(flows.take(rows))]
            if self.allowlist:
                rows = rows[~self._are_allowed(flows.take(rows), alert)]
            # Of two alerts, the one whose class the flow was found to be; then the one that names its server.
            own = found["flow"][(found["class"] == number_of(alert.label)) & ~found["is_cleared"]]
            is_found = shares(flows.records[rows], own, "src", "src_port", "dst", "dst_port")
            strength = 2 * is_found + (0 if class_named(alert.label).spreads else 1)
            wins = strength >= strengths[rows]
            ids[rows[wins]], strengths[rows[wins]] = alert.id, strength[wins]
        return ids

    def _are_allowed(self, flows: Flows, alert: Alert) -> NDArray[np.bool_]:
        names = None if flows.named is None else unpadded(flows.named["name"])
        kind = Kind(alert.model, alert.label, str(alert.behaviour))
        return allowed(self.allowlist, flows.records, np.zeros(len(flows), np.intp), [kind], names)
