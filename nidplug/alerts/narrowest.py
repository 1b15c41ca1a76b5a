"""The narrowest allowlist entries that cover an incident, and their text."""

from collections.abc import Container, Iterator, Mapping
from datetime import date
from ipaddress import ip_address
from typing import Any

from nidplug.alerts.alert import Alert, Peer
from nidplug.alerts.classes import class_named
from nidplug.alerts.policy import PRIVATE
from nidplug.alerts.rules import is_plain_name

Entry = dict[str, Any]
"""With the allowlist's keys."""

_DNS = 53


def is_relayed(label: str, dst: str, name: str | None) -> bool:
    """At a proxy or a resolver, only the name tells an alert's flows from the host's others."""
    return bool(name) and class_named(label).leaves_site and any(ip_address(dst) in net for net in PRIVATE)


def _to_peer(incident: Alert, peer: Peer, is_also_nameless: bool) -> Iterator[Entry]:
    place = {"dst": peer.dst, "port": peer.dst_port}
    if not (peer.name and class_named(incident.label).leaves_site):
        yield place
        return
    if incident.behaviour == "generated_names" and peer.dst_port == _DNS:
        # The names never come again, and the resolver alone would excuse a tunnel too.
        yield place | {"behaviour": incident.behaviour}
        if len(incident.peers) == 1:
            return
    # A name outlasts its address, which a CDN's other customers share.
    name = {"name" if is_plain_name(peer.name) else "exact_name": peer.name}
    if is_relayed(incident.label, peer.dst, peer.name):
        yield place | name
        return
    yield name | {"port": peer.dst_port}
    if is_also_nameless:
        yield place | {"exact_name": ""}


def _places(incident: Alert, nameless: Container[tuple[str, int | None]]) -> Iterator[Entry]:
    targets = incident.targets
    if "/" in incident.host:
        yield {"behaviour": incident.behaviour, "dst": incident.host, "port": targets[-1].port}
    elif targets[-1].dst is None:
        yield {"port": targets[-1].port}
    elif class_named(incident.label).spreads or not incident.peers:
        yield from ({"dst": target.dst, "port": target.port} for target in targets)
    else:
        for peer in incident.peers:
            yield from _to_peer(incident, peer, (peer.dst, peer.dst_port) in nameless)


def narrowest(incident: Alert, nameless: Container[tuple[str, int | None]] = ()) -> list[Entry]:
    """`nameless` are the addresses and ports that its source has also reached with no name known."""
    # An incident's protocol is that of its busiest peer.
    is_one_service = len({target.port for target in incident.targets}) == 1
    proto = incident.proto if is_one_service and incident.proto != "unknown_transport" else None
    alike: dict[tuple[tuple[str, Any], ...], dict[str, None]] = {}
    for place in _places(incident, nameless):
        dst = place.pop("dst", None)
        alike.setdefault(tuple(place.items()), {}).update({dst: None} if dst else {})
    entries = []
    for keys, servers in alike.items():
        dst = list(servers) if len(servers) > 1 else next(iter(servers), None)
        entry = {"label": incident.label, "src": incident.src, "dst": dst, **dict(keys), "proto": proto}
        entries.append({key: value for key, value in entry.items() if value is not None})
    return entries


def _character(one: str) -> str:
    if " " <= one <= "~":
        return f"\\{one}" if one in '"\\' else one
    if "\ud800" <= one <= "\udfff":  # a byte of an argument that wasn't UTF-8, which TOML can't hold
        return "?"
    return f"\\u{ord(one):04x}" if one <= "\uffff" else f"\\U{ord(one):08x}"


def _value(value: object) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_value, value))}]"
    if isinstance(value, date):
        return value.isoformat()
    return f'"{"".join(map(_character, value))}"' if isinstance(value, str) else str(value)


def as_toml(entry: Mapping[str, object]) -> str:
    """In printable ASCII, so that no name can end its string, or pass for another."""
    return "\n".join(["[[allow]]", *(f"{key} = {_value(value)}" for key, value in entry.items())])
