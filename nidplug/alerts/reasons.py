"""Says an incident's evidence in plain words."""

from collections.abc import Iterator, Sequence

from nidplug.alerts.alert import Peer
from nidplug.alerts.evidence import Evidence
from nidplug.base.text import counted

_MANY = 5
_MOST_NAMED = 5
_REGULAR, _ALIKE = 0.25, 0.15


def _amount(value: float) -> str:
    return f"{value:,.0f}" if value >= 10 else f"{value:.2g}"


def span(seconds: float) -> str:
    for unit, size, least in (("days", 86400, 2), ("h", 3600, 2), ("min", 60, 2), ("s", 1, 1)):
        if seconds >= size * least:
            return f"{_amount(seconds / size)} {unit}"
    return f"{_amount(seconds * 1000)} ms" if seconds >= 0.001 else "under 1 ms"


def volume(size: float) -> str:
    for unit, scale in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if size >= 2 * scale:
            return f"{_amount(size / scale)} {unit}"
    return f"{size:,.0f} bytes"


def _about(count: float) -> str:
    """To two digits, since a judge needs a few flows to notice anything."""
    return f"about {float(f'{count:.2g}'):,.0f}"


def _spread(seen: Evidence) -> Iterator[str]:
    if seen["ports"] >= _MANY:
        yield f"{_about(seen['ports'])} ports" + (" on one host" if seen["hosts"] == 1 else "")
    if seen["hosts"] >= _MANY:
        yield f"{_about(seen['hosts'])} hosts" + (" on one port" if seen["ports"] == 1 else "")
    if seen["sources"] >= _MANY:
        yield f"{_about(seen['sources'])} sources"


def _service(seen: Evidence) -> Iterator[str]:
    def mostly(name: str) -> bool:
        return seen[name] * 2 > seen["flows"]

    if seen["ports"] >= _MANY:
        return
    if mostly("login_flows"):
        yield "to a login service"
    elif mostly("unidentified_flows"):
        yield "an unknown protocol" + (" on an unusual port" if mostly("unusual_port_flows") else "")
    elif mostly("unusual_port_flows"):
        yield "on an unusual port"


def _remarks(seen: Evidence, leader: Peer | None, of_flows: bool) -> Iterator[str]:
    whose = f" to {leader}" if leader else ""
    if seen["sent_bytes"] >= 1e7:
        yield f"{volume(seen['sent_bytes'])} sent"
    if seen.get("period_seconds", 0) >= 0.001:
        steadiness = "regularly" if seen["jitter"] < _REGULAR else "typically"
        yield f"one every {span(seen['period_seconds'])}{whose}, {steadiness}"
    if "usual_upload_bytes" in seen:
        usual = seen["usual_upload_bytes"]
        yield (
            f"its largest before to a rare place was {volume(usual)}"
            if usual
            else "its first to a rare place"
        )
    if hosts := int(seen.get("sharing_hosts", 0)):
        yield "no other host goes there" if hosts == 1 else f"{hosts:,} hosts go there"
    if not of_flows:  # an event tells nothing of packets
        return
    if seen["failed_flows"] * 5 >= seen["flows"]:
        yield f"{seen['failed_flows'] / seen['flows']:.0%} unanswered or refused"
    if seen["longest_seconds"] >= 600:
        yield f"one connection open for {span(seen['longest_seconds'])}"
    yield from _service(seen)
    if seen.get("size_bytes") and seen["size_spread"] < _ALIKE:
        yield f"nearly the same {volume(seen['size_bytes'])} each time"


def reasons(
    seen: Evidence, conversations: Sequence[Peer], from_judge: Sequence[str], noun: str = "flow"
) -> tuple[str, ...]:
    """`conversations` are the incident's, the leading one first; none if its destination is "many"."""
    said = [*_spread(seen), f"{counted(int(seen['flows']), noun)} in {span(seen['seconds'])}", *from_judge]
    others = conversations[1:]
    said += _remarks(seen, conversations[0] if others else None, noun == "flow")
    if others:
        named = [f"{peer} ({counted(peer.flows, 'flow')})" for peer in others[:_MOST_NAMED]]
        rest = f" and {len(others) - len(named)} more" if len(others) > len(named) else ""
        said.append(f"also to {', '.join(named)}{rest}")
    return tuple(said)
