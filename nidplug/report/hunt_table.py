"""`hunt`'s rows and hosts, for a person."""

import time
from collections.abc import Iterator, Sequence

from nidplug.alerts.alert import ALERT, ALLOWED, Alert, endpoint
from nidplug.hunting.ranking import Host
from nidplug.hunting.search import Row
from nidplug.report.columns import brief_count, brief_time, lines

ID_LENGTH, _MOST_OTHERS = 7, 2
_HEADINGS = (
    "Id",
    "Score",
    "Sensor",
    "Host",
    "Target",
    "What",
    "Count",
    "Over",
    "Every",
    "Out",
    "Share",
    "First",
)


def what(incident: Alert) -> str:
    behaviour = incident.behaviour if incident.behaviour not in (None, "other") else incident.label
    return str(behaviour)


def rhythm(incident: Alert) -> str:
    if not (period := incident.evidence.get("period_seconds")):
        return ""
    return f"{brief_time(period)}±{min(incident.evidence['jitter'], 0.99):.0%}"


def _other_end(incident: Alert) -> str:
    if incident.host != incident.src and incident.subject.startswith(("against", "within")):
        return f"from {incident.src or 'many'}"
    return incident.name or endpoint(incident.dst or "many", incident.dst_port)


def _day(seconds: float) -> str:
    return time.strftime("%m-%d", time.gmtime(seconds))


def _cells(row: Row, are_apart: bool) -> Iterator[dict[str, str]]:
    one, seen = row.incident, row.incident.evidence
    yield {
        "Id": one.id[:ID_LENGTH],
        "Score": f"{one.score:.2f}" + {ALERT: "!", ALLOWED: "-"}.get(one.status, ""),
        "Sensor": (one.sensor or "") if are_apart else "",
        "Host": one.host,
        "Target": _other_end(one),
        "What": what(one),
        "Count": brief_count(one.flows),
        "Over": brief_time(one.last_ts - one.first_ts),
        "Every": rhythm(one),
        "Out": brief_count(seen["sent_bytes"]) if seen.get("sent_bytes") else "",
        "Share": str(row.sharing_hosts or ""),
        "First": _day(row.first_seen),
    }
    for peer, first_seen, hosts in row.others[:_MOST_OTHERS]:
        target, count = peer.name or endpoint(peer.dst, peer.dst_port), brief_count(peer.flows)
        yield {
            "Host": "  also",
            "Target": target,
            "Count": count,
            "Share": str(hosts or ""),
            "First": _day(first_seen),
        }
    if len(row.others) > _MOST_OTHERS:
        yield {"Host": "  also", "Target": f"{len(row.others) - _MOST_OTHERS} more"}


def incident_lines(rows: Sequence[Row]) -> Iterator[str]:
    """An alert's score has a "!" after it, and an allowlisted one's a "-"."""
    are_apart = len({row.incident.sensor for row in rows}) > 1
    cells = ([own.get(name, "") for name in _HEADINGS] for row in rows for own in _cells(row, are_apart))
    return lines(_HEADINGS, cells, ("Sensor", "Host", "Target"), ("Count", "Over", "Out", "Share"))


def host_lines(hosts: Sequence[Host]) -> Iterator[str]:
    are_apart = len({host.sensor for host in hosts}) > 1
    rows = (
        (
            host.host,
            (host.sensor or "") if are_apart else "",
            f"{host.score:.2f}",
            str(host.alerts),
            str(host.leads),
            ", ".join(host.behaviours[:4]),
        )
        for host in hosts
    )
    headings = "Host", "Sensor", "Score", "Alerts", "Leads", "Evidence"
    return lines(headings, rows, ("Sensor", "Evidence"), ("Alerts", "Leads"))
