"""Which states of an incident a SIEM gets."""

from collections.abc import Iterable
from dataclasses import replace

from nidplug.alerts.alert import Alert, Peer


def server_of(peer: Peer) -> tuple[str, str | None, int | None]:
    """What stays the same while a peer's flows grow."""
    return peer.dst, peer.name, peer.dst_port


def _with_new_peers_listed(alert: Alert) -> Alert:
    """A new server may be too quiet to be among the busiest."""
    if not alert.new_peers:
        return alert
    listed = set(map(server_of, alert.peers))
    unlisted = (peer for peer in alert.new_peers if server_of(peer) not in listed)
    return replace(alert, peers=(*alert.peers, *unlisted))


def news_in(alerts: Iterable[Alert], every_state: bool) -> list[Alert]:
    return [_with_new_peers_listed(alert) for alert in alerts if alert.is_news or every_state]
