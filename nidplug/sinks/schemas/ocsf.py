"""An alert as an OCSF Detection Finding."""

import socket
from typing import Any

from nidplug.alerts.alert import Alert
from nidplug.alerts.classes import SEVERITIES
from nidplug.sinks.schemas.attack import TECHNIQUES
from nidplug.sinks.schemas.fields import addresses, names, peer_records, transport, without_unset

VERSION = "1.6.0"
MARK = rb'\A\{"metadata": \{"product": \{"name": "nidplug"'
_FINDINGS, _DETECTION_FINDING = 2, 2004
_CREATE, _UPDATE = 1, 2
_LOW = 2
_LEARNING = 4
_UNKNOWN_DIRECTION = 0
_HOSTNAME, _IP_ADDRESS = 1, 2


def _milliseconds(seconds: float) -> int:
    return round(seconds * 1e6) // 1000


def to_ocsf(alert: Alert) -> dict[str, Any]:
    activity = _CREATE if alert.is_new else _UPDATE
    has_target = alert.dst or alert.name
    evidence = {
        "src_endpoint": {"ip": alert.src},
        # An endpoint must be named, so a port on many hosts is left to `unmapped`.
        "dst_endpoint": {"ip": alert.dst, "port": alert.dst_port, "hostname": alert.name}
        if has_target
        else None,
        "connection_info": {
            "direction_id": _UNKNOWN_DIRECTION,
            "protocol_name": transport(alert),
            "community_uid": alert.community_id,
            "uid": alert.sample.uid,
        },
        "query": {"hostname": alert.name if alert.is_of_lookups else None},
        "data": alert.evidence,
    }
    finding: dict[str, Any] = {
        "uid": alert.id,
        "title": f"{alert.label.replace('_', ' ')} {alert.subject}",
        "desc": "; ".join(alert.reasons),
        "types": [alert.label],
        "first_seen_time": _milliseconds(alert.first_ts),
        "last_seen_time": _milliseconds(alert.last_ts),
        "analytic": {"type_id": _LEARNING, "name": alert.model},
    }
    if technique := TECHNIQUES.get(alert.technique):
        finding["attacks"] = [
            {
                "tactic": {"uid": technique.tactic_id, "name": technique.tactic},
                "technique": {"uid": technique.parent.id, "name": technique.parent.name},
            }
        ]
        if technique != technique.parent:
            finding["attacks"][0]["sub_technique"] = {"uid": technique.id, "name": technique.name}
    return without_unset(
        {
            "metadata": {
                "product": {"name": "nidplug", "vendor_name": "nidplug"},
                "version": VERSION,
                "loggers": [{"name": alert.sensor}] if alert.sensor else None,
            },
            "category_uid": _FINDINGS,
            "class_uid": _DETECTION_FINDING,
            "activity_id": activity,
            "type_uid": _DETECTION_FINDING * 100 + activity,
            "time": _milliseconds(alert.last_ts),
            "severity_id": _LOW + SEVERITIES.index(alert.severity),
            "severity": alert.severity.title(),
            "confidence_score": round(alert.score * 100),
            "is_alert": True,
            "message": alert.message,
            "finding_info": finding,
            "evidences": [without_unset(evidence)],
            "observables": [
                *({"type_id": _IP_ADDRESS, "value": address} for address in addresses(alert)),
                *({"type_id": _HOSTNAME, "value": name} for name in names(alert)),
            ],
            "unmapped": {
                "sensor": socket.gethostname(),
                "flows": alert.flows,
                "uids": list(alert.uids),
                "dst_port": None if has_target else alert.dst_port,
                "behaviour": alert.behaviour,
                "peers": peer_records(alert.peers),
                "new_peers": peer_records(alert.new_peers),
            },
        }
    )
