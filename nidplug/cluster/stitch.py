"""Joins the incidents that a cut between days has split."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from nidplug.alerts.alert import Alert, latest
from nidplug.alerts.classes import SEVERITIES
from nidplug.alerts.incidents import MOST_UIDS, QUIET_SECONDS
from nidplug.cluster.task import Outcome


def _adjoin(one: Alert, other: Alert) -> bool:
    return max(one.first_ts, other.first_ts) - min(one.last_ts, other.last_ts) <= QUIET_SECONDS


def _joined(earlier: Alert, later: Alert, carried: Alert | None) -> Alert:
    if later.id == earlier.id:  # the warm-up saw it from its first flow
        return replace(later, is_new=True)
    added = later.flows - (carried.flows if carried else 0)
    flows = earlier.flows + added
    varied: dict[str, Any] = {
        name: None
        for name in ("src", "dst", "dst_port", "proto")
        if getattr(earlier, name) != getattr(later, name)
    }
    return replace(
        earlier,
        last_ts=max(earlier.last_ts, later.last_ts),
        score=round((earlier.score * earlier.flows + later.score * added) / flows, 3),
        severity=max(earlier.severity, later.severity, key=SEVERITIES.index),
        flows=flows,
        uids=tuple(dict.fromkeys(earlier.uids + later.uids))[:MOST_UIDS],
        reasons=(later if later.flows > earlier.flows else earlier).reasons,
        **varied,
    )


def stitched(outcomes: Iterable[Outcome]) -> list[Alert]:
    """One sensor's alerts, from its parts in order."""
    alerts: list[Alert] = []
    for outcome in outcomes:
        last = {(alert.label, alert.subject): at for at, alert in enumerate(alerts)}
        warmed = {(alert.label, alert.subject) for alert in outcome.carried.values()}
        for alert in outcome.alerts:
            at = last.pop(key := (alert.label, alert.subject), None)
            # If the warm-up saw such an incident, the detector knew whether this is more of it.
            begun_afresh = key in warmed and alert.id not in outcome.carried
            if at is not None and not begun_afresh and _adjoin(alerts[at], alert):
                alerts[at] = _joined(alerts[at], alert, outcome.carried.get(alert.id))
            else:
                alerts.append(replace(alert, is_new=True))
    return latest(alerts)
