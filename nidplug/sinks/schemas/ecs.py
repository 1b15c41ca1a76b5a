"""An alert in the Elastic Common Schema."""

import socket
from typing import Any

from nidplug.alerts.alert import Alert
from nidplug.sinks.schemas.attack import TECHNIQUES
from nidplug.sinks.schemas.fields import addresses, iso_time, names, peer_records, transport, without_unset

VERSION = "8.11.0"
MARK = rb'\A\{"@timestamp": "[^"]+", "observer": \{"product": "nidplug"'
_SEVERITIES = {"low": 21, "medium": 47, "high": 73, "critical": 99}  # as Elastic Security's own rules


def to_ecs(alert: Alert) -> dict[str, Any]:
    record: dict[str, Any] = {
        "@timestamp": iso_time(alert.last_ts),
        "observer": {
            "product": "nidplug",
            "type": "ids",
            "hostname": socket.gethostname(),
            "name": alert.sensor,
        },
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
        "destination": {"ip": alert.dst, "port": alert.dst_port, "domain": alert.name},
        "dns": {"question": {"registered_domain": alert.name if alert.is_of_lookups else None}},
        "network": {"transport": transport(alert), "community_id": alert.community_id},
        "related": {"ip": addresses(alert), "hosts": names(alert)},
        "nidplug": {
            "severity": alert.severity,
            "score": alert.score,
            "flows": alert.flows,
            "uids": list(alert.uids),
            "behaviour": alert.behaviour,
            # Elasticsearch types a field by its first value, and a whole one would cost later fractions.
            "evidence": {name: float(value) for name, value in alert.evidence.items()},
            "peers": peer_records(alert.peers),
            "new_peers": peer_records(alert.new_peers),
        },
    }
    if technique := TECHNIQUES.get(alert.technique):
        record["threat"] = {
            "framework": "MITRE ATT&CK",
            "tactic": {"id": [technique.tactic_id], "name": [technique.tactic]},
            "technique": {"id": [technique.parent.id], "name": [technique.parent.name]},
        }
        if technique != technique.parent:
            record["threat"]["technique"]["subtechnique"] = {"id": [technique.id], "name": [technique.name]}
    return without_unset(record)
