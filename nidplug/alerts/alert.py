"""An alert: one incident as of some flow."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field, fields, replace
from operator import attrgetter
from typing import Any, NamedTuple, Protocol, Self, TypeVar

import msgspec

from nidplug.alerts.classes import class_named
from nidplug.alerts.trace import Point, points_of

_INTERNAL = {"internal": True}
ALERT, LEAD, ALLOWED = 1, 0, -1
"""An incident's status. The last would have been one of the others, but for the allowlist."""


def endpoint(host: str, port: int | None) -> str:
    if port is None:
        return host
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


@dataclass(frozen=True, slots=True)
class Sample:
    """The incident's first flow."""

    uid: str
    src: str
    src_port: int
    dst: str
    dst_port: int
    proto: str
    ts: float = 0.0


@dataclass(frozen=True, slots=True)
class Peer:
    """One of an incident's destinations."""

    dst: str
    name: str | None
    dst_port: int | None
    flows: int

    def __str__(self) -> str:
        address = endpoint(self.dst, self.dst_port)
        return f"{self.name} at {address}" if self.name else address


class Target(NamedTuple):
    """Where some of an incident's flows went. None stands for several."""

    dst: str | None
    name: str | None
    port: int | None
    proto: str | None


@dataclass(frozen=True, slots=True, kw_only=True)
class Alert:
    """A field that is added needs a default, since spools and checkpoints hold alerts without it."""

    id: str
    """The same for the same input. A later alert with this id updates the incident."""
    first_ts: float
    last_ts: float
    label: str
    score: float
    severity: str
    src: str | None
    """Like the next three, None where the incident has many and none leads."""
    dst: str | None
    dst_port: int | None
    proto: str | None
    flows: int
    uids: tuple[str, ...]
    community_id: str
    reasons: tuple[str, ...]
    technique: str | None
    model: str
    sensor: str | None = None
    behaviour: str | None = None
    name: str | None = None
    evidence: dict[str, int | float] = field(default_factory=dict, hash=False)
    """The numbers behind the reasons."""
    peers: tuple[Peer, ...] = ()
    """Busiest first."""
    sample: Sample = field(metadata=_INTERNAL)
    subject: str = field(metadata=_INTERNAL)
    """Whom the incident is about, in which role: "from", "against" or "within the site to" a host."""
    is_new: bool = field(metadata=_INTERNAL)
    new_peers: tuple[Peer, ...] = field(default=(), metadata=_INTERNAL)
    """Control servers or upload targets that this state is the first to tell of, on an incident already open."""
    is_milestone: bool = field(default=False, metadata=_INTERNAL)
    """Whether this state follows a big change, or may be the last."""
    is_repeat: bool = field(default=False, metadata=_INTERNAL)
    """Whether this state was given before, and comes again only because it has become a milestone."""

    status: int = field(default=ALERT, metadata=_INTERNAL)
    doubt: str | None = field(default=None, metadata=_INTERNAL)
    """Why a lead is no alert."""
    trace: tuple[int, ...] = field(default=(), metadata=_INTERNAL)
    """Packed: see `points`."""
    beats: tuple[tuple[float, float, float], ...] = field(default=(), metadata=_INTERNAL)
    """The time, gap and size of the beats just before its judge first spoke."""
    examples: tuple[str, ...] = field(default=(), metadata=_INTERNAL)
    """A few of the names that it looked up."""
    callers: tuple[tuple[str, int], ...] = field(default=(), metadata=_INTERNAL)
    """Where it has several sources: the first few, with their flows."""
    peer_starts: tuple[float, ...] = field(default=(), metadata=_INTERNAL)
    """When each of the `peers` had its first flow."""
    segment: int = field(default=0, metadata=_INTERNAL)

    @property
    def host(self) -> str:
        """Whom it is about: an address, or for a spread flood a network."""
        return self.subject.rpartition(" ")[2]

    @property
    def targets(self) -> list[Target]:
        """Its peers, and one of which nothing is known if it has more than those."""
        is_one_port = not class_named(self.label).spreads or self.evidence.get("ports", 1) == 1
        known = [
            Target(peer.dst, peer.name, peer.dst_port if is_one_port else None, self.proto)
            for peer in self.peers
        ]
        if self.evidence.get("hosts", 0) <= len(known) or not (
            self.dst is None or class_named(self.label).spreads
        ):
            return known or [Target(self.dst, self.name, self.dst_port, self.proto)]
        return [*known, Target(None, None, self.dst_port if is_one_port else None, self.proto)]

    @property
    def points(self) -> list[Point]:
        """Up to about 80 of its flows, oldest first."""
        found = points_of(self.trace, self.sample.ts, class_named(self.label).spreads)
        return sorted([*(Point(*beat) for beat in self.beats), *found], key=lambda point: point.ts)

    @property
    def is_notice(self) -> bool:
        """Whether it is worth a record that can't be updated later, such as a notice."""
        return self.is_new or bool(self.new_peers)

    @property
    def is_news(self) -> bool:
        """Whether a SIEM gets it by default."""
        return self.is_notice or self.is_milestone

    @property
    def as_notice(self) -> Self:
        """A notice of a new server on an open incident has that server as its destination."""
        if self.is_new or not self.new_peers:
            return self
        peer = self.new_peers[0]
        return replace(self, dst=peer.dst, dst_port=peer.dst_port, name=peer.name)

    def as_new(self) -> Self:
        return replace(self, is_new=True, new_peers=())

    @property
    def is_of_lookups(self) -> bool:
        """Whether its name is one that a resolver was asked for."""
        return self.dst_port == 53 and self.technique in ("T1071.004", "T1568.002")

    @property
    def note(self) -> str:
        return f"Nidplug::{class_named(self.label).note}"

    @property
    def target(self) -> str:
        address = endpoint(self.dst or "many", self.dst_port)
        return f"{self.name} at {address}" if self.name else address

    @property
    def summary(self) -> str:
        is_run = self.behaviour == "generated_names"  # its name is only the first of many
        to = endpoint(self.dst or "many", self.dst_port) if is_run else self.target
        what = self.label if self.behaviour in (None, "other") else self.behaviour
        return f"{what} from {self.src or 'many'} to {self.host if '/' in self.host else to}"

    @property
    def message(self) -> str:
        port = "" if self.dst_port is None else f" port {self.dst_port}"
        named = f"{self.name} at " if self.name else ""
        news = [f"now also to {peer}" for peer in self.new_peers if not self.is_new]
        return (
            f"{self.label.replace('_', ' ')} from {self.src or 'many sources'} to {named}{self.dst or 'many hosts'}"
            f"{port}: {'; '.join([*news, *self.reasons])} (score {self.score:.2f}, {self.severity}, alert {self.id})"
        )

    def to_json(self) -> dict[str, Any]:
        return dict(zip(_KEYS, _public(self), strict=True), peers=msgspec.to_builtins(self.peers))

    def stored(self) -> str:
        return json.dumps(msgspec.to_builtins(self))

    @classmethod
    def restored(cls, text: str) -> Self:
        """Raises ValueError."""
        return msgspec.convert(json.loads(text), cls)


_KEYS = [item.name for item in fields(Alert) if not item.metadata]
_public = attrgetter(*_KEYS)


class _State(Protocol):
    @property
    def id(self) -> str: ...
    @property
    def first_ts(self) -> float: ...
    @property
    def is_new(self) -> bool: ...
    def as_new(self) -> Self: ...


_AnyState = TypeVar("_AnyState", bound=_State)


def latest(alerts: Iterable[_AnyState]) -> list[_AnyState]:
    """The last state of each incident, by its start. One is new if any of its states was."""
    found: dict[str, _AnyState] = {}
    for alert in alerts:
        was_new = alert.id in found and found[alert.id].is_new
        found[alert.id] = alert.as_new() if was_new else alert
    return sorted(found.values(), key=attrgetter("first_ts", "id"))
