"""An alert in the Elastic Common Schema."""

import socket
from typing import Any

from nidplug.alerts.alert import Alert
from nidplug.sinks.schemas.attack import TECHNIQUES
from nidplug.sinks.schemas.fields import iso_time, transport, without_unset

VERSION = "8.11.0"
MARK = rb'\A\{"@timestamp": "[^"]+", "observer": \{"product": "nidplug"'
_SEVERITIES = {"low": 21, "medium": 47, "high": 73, "critical": 99}  # as Elastic Security's own rules


def to_ecs(alert: Alert) -> dict[str, Any]:
    record: dict[str, Any] = {
        "@timestamp": iso_time(alert.last_ts),
        "observer": {"product": "nidplug", "type": "ids", "hostname": socket.gethostname()},
        "ecs": {"version": VERSION},
        "message": alert.message,
        "event": {
            "kind": "alert",
            "category": ["intrusion_detection", "network"],
            "type": ["info"],
            "module": "nidplug",
            "dataset": "nidplug.alerts",
            "id": alert.id,
            "action": "incident-opened" if alert.is_new else "incident-updated",
            "severity": _SEVERITIES[alert.severity],
            "start": iso_time(alert.first_ts),
            "end": iso_time(alert.last_ts),
            "reason": "; ".join(alert.reasons),
        },
        "rule": {"name": alert.note, "category": alert.label, "ruleset": alert.model},
        "source": {"ip": alert.src},
        "destination": {"ip": alert.dst, "port": alert.dst_port},
        "network": {"transport": transport(alert), "community_id": alert.community_id},
        "related": {"ip": list(dict.fromkeys([alert.sample.src, alert.sample.dst]))},
        "nidplug": {
            "severity": alert.severity,
            "score": alert.score,
            "flows": alert.flows,
            "uids": list(alert.uids),
        },
    }
    if technique := TECHNIQUES.get(alert.technique):
        record["threat"] = {
            "framework": "MITRE ATT&CK",
            "tactic": {"id": [technique.tactic_id], "name": [technique.tactic]},
            "technique": {"id": [technique.id], "name": [technique.name]},
        }
    return without_unset(record)
