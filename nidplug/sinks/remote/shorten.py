"""Cuts an alert down to a message of limited size."""

from bisect import bisect_right
from collections.abc import Callable
from dataclasses import replace

from nidplug.alerts.alert import Alert, Peer


def _server_of(peer: Peer) -> tuple[str, str | None, int | None]:
    """What stays the same while a peer's flows grow."""
    return peer.dst, peer.name, peer.dst_port


def _with_busiest(alert: Alert, count: int) -> Alert:
    new = set(map(_server_of, alert.new_peers))
    kept = (peer for rank, peer in enumerate(alert.peers) if rank < count or _server_of(peer) in new)
    return replace(alert, peers=tuple(kept))


def messages_within(most_bytes: int, alert: Alert, encode: Callable[[Alert], bytes]) -> list[bytes]:
    """Sheds later uids, then the quietest peers, then later reasons.

    A new server is never shed: those that one message can't hold are shared among several.
    """
    if len(whole := encode(alert)) <= most_bytes:
        return [whole]
    alert = replace(alert, uids=alert.uids[:1])
    counts = range(1, max(len(alert.peers), 1) + 1)
    if count := bisect_right(counts, most_bytes, key=lambda count: len(encode(_with_busiest(alert, count)))):
        return [encode(_with_busiest(alert, count))]
    if half := len(alert.new_peers) // 2:
        parts = (replace(alert, new_peers=new) for new in (alert.new_peers[:half], alert.new_peers[half:]))
        return [message for part in parts for message in messages_within(most_bytes, part, encode)]
    return [encode(replace(_with_busiest(alert, 0 if alert.new_peers else 1), reasons=alert.reasons[:1]))]
