"""Finds the incidents that deserve a look, best first."""

import math
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from ipaddress import ip_network
from typing import Any, NamedTuple

from nidplug.alerts.alert import ALERT, Alert, Peer
from nidplug.alerts.allowlist import plain_label
from nidplug.alerts.classes import class_named
from nidplug.alerts.covering import covered_ids
from nidplug.alerts.rules import Rule
from nidplug.base.addresses import Network
from nidplug.errors import InputError
from nidplug.history.incidents import by_ids, ends_of, ids_like, ranked, reaches_of
from nidplug.history.queries import History
from nidplug.hunting.ranking import Clue

_AT_ONCE = 500
_MOST_NAMED = 5


@dataclass(frozen=True)
class Filter:
    since: float = 0
    until: float = math.inf
    hosts: tuple[Network, ...] = ()
    """At either end."""
    kinds: tuple[str, ...] = ()
    """Classes or behaviours."""
    new_since: float | None = None
    """One of its destinations was first seen then or later."""
    allowlist: tuple[Rule, ...] = ()
    """What it covers is left out, even from before an entry was made."""


class Other(NamedTuple):
    peer: Peer
    first_seen: float
    sharing_hosts: int | None


@dataclass(frozen=True)
class Row:
    """An incident, with what the history knows of its destination now."""

    incident: Alert
    first_seen: float
    sharing_hosts: int | None
    others: tuple[Other, ...] = ()
    """Its other control servers or upload targets, newest first."""

    def to_json(self) -> dict[str, Any]:
        incident = self.incident
        return incident.to_json() | {
            "alerted": incident.status == ALERT,
            "host": incident.host,
            "hours": round((incident.last_ts - incident.first_ts) / 3600, 2),
            **{name: incident.evidence.get(name) for name in ("period_seconds", "jitter", "sent_bytes")},
            "sharing_hosts": self.sharing_hosts,
            "first_seen": self.first_seen,
        }


def _is_within(host: str, networks: Sequence[Network]) -> bool:
    own = ip_network(host)
    return any(own.version == network.version and own.overlaps(network) for network in networks)


def clues(history: History, wanted: Filter) -> list[Clue]:
    """Best first."""
    found: dict[str, Clue] = {}
    for clue in map(Clue._make, ranked(history, wanted.since, wanted.until, wanted.new_since)):
        found.setdefault(clue.id, clue)  # an alert may have its earlier lead's id
    kinds = set(map(plain_label, wanted.kinds))
    kept = [
        clue
        for clue in found.values()
        if not kinds or plain_label(clue.label) in kinds or clue.behaviour in kinds
    ]
    if wanted.hosts:
        ends = ends_of(history)
        inside = {end for end in {end for end, _ in ends} if _is_within(end, wanted.hosts)}
        ids = {one for end, one in ends if end in inside}
        kept = [clue for clue in kept if clue.id in ids]
    if not wanted.allowlist:
        return kept
    silenced = covered(history, wanted.allowlist)
    return [clue for clue in kept if clue.id not in silenced]


def covered(history: History, rules: Sequence[Rule]) -> set[str]:
    """The ids of the incidents that these entries cover whole."""
    return covered_ids(rules, reaches_of(history))


def row_of(history: History, incident: Alert) -> Row:
    return next(_rows(history, [incident]))


def _rows(history: History, incidents: Sequence[Alert]) -> Iterator[Row]:
    # A tunnel's domain is in no conversation, and its resolver says nothing.
    lasting: list[Alert | Peer] = [
        peer for one in incidents if class_named(one.label).lasts for peer in one.peers[1:]
    ]
    known = history.destinations({place for one in [*incidents, *lasting] if (place := one.name or one.dst)})

    def seen(place: str | None, start: float) -> tuple[float, int]:
        first_seen, hosts = known.get(place or "", (start, 0))
        return min(first_seen, start), hosts

    for one in incidents:
        others = []
        if class_named(one.label).lasts:
            for peer, start in zip(one.peers[1:], one.peer_starts[1:], strict=False):
                first_seen, hosts = seen(peer.name or peer.dst, start)
                others.append(Other(peer, first_seen, hosts or None))
        first_seen, hosts = seen(one.name or one.dst, one.peer_starts[0] if others else one.first_ts)
        hosts = max(hosts, int(one.evidence.get("sharing_hosts", 0)))
        yield Row(one, first_seen, hosts or None, tuple(sorted(others, key=lambda other: -other.first_seen)))


def rows(history: History, chosen: Sequence[Clue]) -> Iterator[Row]:
    for start in range(0, len(chosen), _AT_ONCE):
        yield from _rows(history, by_ids(history, [clue.id for clue in chosen[start : start + _AT_ONCE]]))


def is_id(text: str) -> bool:
    return bool(re.fullmatch(r"[0-9a-fA-F]{1,16}", text))


def full_ids(prefixes: Collection[str], ids: Collection[str], holder: str) -> list[str]:
    """The one id that starts with each prefix. `holder` opens the sentence of a refusal."""
    found = []
    for prefix in prefixes:
        fitting = sorted({name for name in ids if prefix and name.startswith(prefix.lower())})
        if len(fitting) != 1:
            several = f"several alerts that start with {prefix}: {', '.join(fitting[:5])}"
            raise InputError(f"{holder} {several if fitting else f'no alert {prefix}'}")
        found += fitting
    return found


def incident_of(history: History, prefix: str) -> Alert:
    """The one whose id starts so. Of an alert and its earlier lead, the alert."""
    ids = ids_like(history, prefix.lower(), _MOST_NAMED + 1) if is_id(prefix) else []
    if not ids:
        raise InputError(
            f"no alert or lead has an id that starts with {prefix!r}: `nidplug hunt` lists them. "
            "A running service stores a new one within ten seconds"
        )
    if len(ids) > 1:
        more = " and more" if len(ids) > _MOST_NAMED else ""
        raise InputError(f"{prefix!r} is the start of several ids: {', '.join(ids[:_MOST_NAMED])}{more}")
    return by_ids(history, ids)[0]
