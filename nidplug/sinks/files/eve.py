"""Alerts as Suricata's EVE alert records, in a file of their own."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from nidplug.alerts.alert import Alert
from nidplug.alerts.classes import CLASSES, OTHER, class_named
from nidplug.base.json_out import to_text
from nidplug.sinks.files.own_file import OwnFile
from nidplug.sinks.schemas.fields import iso_time

# In the range that is set aside for local rules.
_SIGNATURE_IDS = {note: 1_990_001 + number for number, note in enumerate((OTHER.note, *CLASSES))}
_HTTP_PORTS = (80, 3128, 8000, 8080)
_SEVERITIES = {"critical": 1, "high": 1, "medium": 2, "low": 3}


def _first_flow(alert: Alert) -> dict[str, Any]:
    sample = alert.sample
    record: dict[str, Any] = {"src_ip": sample.src, "dest_ip": sample.dst, "community_id": alert.community_id}
    if sample.uid.isascii() and sample.uid.isdecimal():  # Zeek's flows have no flow_id
        record["flow_id"] = int(sample.uid)
    if sample.proto in ("tcp", "udp"):
        record |= {"proto": sample.proto.upper(), "src_port": sample.src_port, "dest_port": sample.dst_port}
    elif sample.proto == "icmp":
        record |= {"proto": "IPv6-ICMP" if ":" in sample.src else "ICMP", "icmp_type": sample.src_port}
    return record


def _new_server(alert: Alert) -> dict[str, Any]:
    """No flow is named, since the incident's first went elsewhere."""
    record: dict[str, Any] = {"src_ip": alert.src or alert.sample.src, "dest_ip": alert.dst}
    if alert.proto in ("tcp", "udp"):
        record["proto"] = alert.proto.upper()
    if alert.dst_port is not None:
        record["dest_port"] = alert.dst_port
    return record


def _name(alert: Alert) -> dict[str, Any]:
    """Where Suricata would have it. An alert doesn't keep its protocol, so the port stands for that."""
    if alert.is_of_lookups:
        return {"dns": {"version": 2, "query": [{"type": "query", "rrname": alert.name}]}}
    return (
        {"http": {"hostname": alert.name}} if alert.dst_port in _HTTP_PORTS else {"tls": {"sni": alert.name}}
    )


def to_eve(alert: Alert) -> dict[str, Any]:
    kind = class_named(alert.label)
    record: dict[str, Any] = {
        "timestamp": iso_time(alert.last_ts).replace("Z", "+0000"),
        "event_type": "alert",
        "alert": {
            "signature": f"NIDPLUG {alert.label}",
            "action": "allowed",
            "gid": 1,
            "signature_id": _SIGNATURE_IDS[kind.note],
            "rev": 1,
            "category": kind.category,
            "severity": _SEVERITIES[alert.severity],
            "metadata": {"tag": [f"nidplug_{alert.id}", alert.message]},
        },
        **(_first_flow(alert) if alert.is_new else _new_server(alert)),
    }
    if alert.technique:
        record["alert"]["metadata"]["mitre_technique_id"] = [alert.technique]
    if alert.name:
        record |= _name(alert)
    return record


class EveAlerts:
    """A record for each incident, and for each new server of one. Only added to, since a shipper follows it."""

    def __init__(self, path: Path) -> None:
        self._file = OwnFile(
            path, rb'\A\{"timestamp": "[^"]+", "event_type": "alert", "alert": \{"signature": "NIDPLUG'
        )
        self._file.write("")

    def write(self, alerts: Sequence[Alert]) -> None:
        notices = (alert.as_notice for alert in alerts if alert.is_notice)
        self._file.write("".join(to_text(to_eve(notice)) + "\n" for notice in notices))
