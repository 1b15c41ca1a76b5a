"""What the SIEMs' schemas have in common."""

from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any

from nidplug.alerts.alert import Alert, Peer


def iso_time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="microseconds").replace("+00:00", "Z")


def transport(alert: Alert) -> str | None:
    """By IANA's keyword. Zeek calls both kinds of ICMP the same."""
    if alert.proto == "icmp" and ":" in alert.sample.src:
        return "ipv6-icmp"
    return None if alert.proto == "unknown_transport" else alert.proto


def addresses(alert: Alert) -> list[str]:
    """Each one that the alert names, once."""
    named = (alert.sample.src, alert.sample.dst, alert.src, alert.dst, *(peer.dst for peer in alert.peers))
    return list(dict.fromkeys(filter(None, named)))


def names(alert: Alert) -> list[str]:
    return list(dict.fromkeys(filter(None, (alert.name, *(peer.name for peer in alert.peers)))))


def peer_records(peers: Iterable[Peer]) -> list[dict[str, Any]]:
    return [
        without_unset({"dst": peer.dst, "name": peer.name, "dst_port": peer.dst_port, "flows": peer.flows})
        for peer in peers
    ]


def without_unset(record: dict[str, Any]) -> dict[str, Any]:
    """The schemas want a field left out, not null, and so too an empty object or list."""
    return {
        key: pruned
        for key, value in record.items()
        if (pruned := without_unset(value) if type(value) is dict else value) or pruned not in (None, {}, [])
    }
