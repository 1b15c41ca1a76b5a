"""Finds the incidents that deserve a look, best first."""

import math
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from ipaddress import ip_network
from typing import Any

from nidplug.alerts.alert import ALERT, Alert
from nidplug.alerts.allowlist import plain_label
from nidplug.alerts.covering import covered_ids
from nidplug.alerts.rules import Rule
from nidplug.base.addresses import Network
from nidplug.errors import InputError
from nidplug.history.incidents import by_ids, ids_like, ranked, reaches_of
from nidplug.history.queries import History
from nidplug.hunting.ranking import Clue

_AT_ONCE = 500
_MOST_NAMED = 5


@dataclass(frozen=True)
class Filter:
    since: float = 0
    until: float = math.inf
    hosts: tuple[Network, ...] = ()
    """Whom an incident is about."""
    kinds: tuple[str, ...] = ()
    """Classes or behaviours."""
    new_since: float | None = None
    """Its destination was first seen then or later."""
    allowlist: tuple[Rule, ...] = ()
    """What it covers is left out, even from before an entry was made."""


@dataclass(frozen=True)
class Row:
    """An incident, with what the history knows of its destination now."""

    incident: Alert
    first_seen: float
    sharing_hosts: int | None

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
    kinds, hosts = set(map(plain_label, wanted.kinds)), {clue.host for clue in found.values()}
    if wanted.hosts:
        hosts = {host for host in hosts if _is_within(host, wanted.hosts)}
    kept = [
        clue
        for clue in found.values()
        if clue.host in hosts and (not kinds or plain_label(clue.label) in kinds or clue.behaviour in kinds)
    ]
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
    places = {one.id: one.name or one.dst for one in incidents}
    known = history.destinations({place for place in places.values() if place})
    for incident in incidents:
        first_seen, hosts = known.get(places[incident.id] or "", (incident.first_ts, 0))
        hosts = max(hosts, int(incident.evidence.get("sharing_hosts", 0)))
        yield Row(incident, min(first_seen, incident.first_ts), hosts or None)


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
        raise InputError(f"no alert or lead has an id that starts with {prefix!r}: `nidplug hunt` lists them")
    if len(ids) > 1:
        more = " and more" if len(ids) > _MOST_NAMED else ""
        raise InputError(f"{prefix!r} is the start of several ids: {', '.join(ids[:_MOST_NAMED])}{more}")
    return by_ids(history, ids)[0]
