"""`hunt`'s rows and hosts, for a person."""

import time
from collections.abc import Iterator, Sequence

from nidplug.alerts.alert import ALERT, ALLOWED, Alert, endpoint
from nidplug.hunting.ranking import Host
from nidplug.hunting.search import Row
from nidplug.report.columns import brief_count, brief_time, lines

ID_LENGTH = 7
_SHORT = {"generated_names": "gen_names", "long_connection": "long_conn", "spread_flood": "flood"}
_HEADINGS = ("Id", "Score", "Host", "Target", "What", "Count", "Over", "Every", "Out", "Share", "First")


def what(incident: Alert) -> str:
    behaviour = incident.behaviour if incident.behaviour not in (None, "other") else incident.label
    return _SHORT.get(str(behaviour), str(behaviour))


def rhythm(incident: Alert) -> str:
    if not (period := incident.evidence.get("period_seconds")):
        return ""
    return f"{brief_time(period)}±{min(incident.evidence['jitter'], 0.99):.0%}"


def _other_end(incident: Alert) -> str:
    if incident.host != incident.src and incident.subject.startswith(("against", "within")):
        return f"from {incident.src or 'many'}"
    return incident.name or endpoint(incident.dst or "many", incident.dst_port)


def incident_lines(rows: Sequence[Row]) -> Iterator[str]:
    """An alert's score has a "!" after it, and an allowlisted one's a "-"."""

    def cells(row: Row) -> tuple[str, ...]:
        one, seen = row.incident, row.incident.evidence
        return (
            one.id[:ID_LENGTH],
            f"{one.score:.2f}" + {ALERT: "!", ALLOWED: "-"}.get(one.status, ""),
            one.host,
            _other_end(one),
            what(one),
            brief_count(one.flows),
            brief_time(one.last_ts - one.first_ts),
            rhythm(one),
            brief_count(seen["sent_bytes"]) if seen.get("sent_bytes") else "",
            str(row.sharing_hosts or ""),
            time.strftime("%m-%d", time.gmtime(row.first_seen)),
        )

    return lines(_HEADINGS, map(cells, rows), ("Host", "Target", "What"), ("Count", "Over", "Out", "Share"))


def host_lines(hosts: Sequence[Host]) -> Iterator[str]:
    are_apart = len({host.sensor for host in hosts}) > 1
    rows = (
        (
            host.host,
            (host.sensor or "") if are_apart else "",
            f"{host.score:.2f}",
            str(host.alerts),
            str(host.leads),
            ", ".join(_SHORT.get(behaviour, behaviour) for behaviour in host.behaviours[:4]),
        )
        for host in hosts
    )
    headings = "Host", "Sensor", "Score", "Alerts", "Leads", "Evidence"
    return lines(headings, rows, ("Sensor", "Evidence"), ("Alerts", "Leads"))
