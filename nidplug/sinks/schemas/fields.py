"""What the SIEMs' schemas have in common."""

from datetime import UTC, datetime
from typing import Any

from nidplug.alerts.alert import Alert


def iso_time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")


def transport(alert: Alert) -> str | None:
    """By IANA's keyword. Zeek calls both kinds of ICMP the same."""
    if alert.proto == "icmp" and ":" in alert.sample.src:
        return "ipv6-icmp"
    return None if alert.proto == "unknown_transport" else alert.proto


def without_unset(record: dict[str, Any]) -> dict[str, Any]:
    """The schemas want a field left out, not null, and so too an object that has none left."""
    pruned = {
        key: without_unset(value) if isinstance(value, dict) else value for key, value in record.items()
    }
    return {key: value for key, value in pruned.items() if value is not None and value != {}}
