"""An alert: one incident as of some flow."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field, fields, replace
from typing import Any, Self

from nidplug.alerts.behaviours import behaviour_of


@dataclass(frozen=True)
class Sample:
    """The incident's first flow."""

    uid: str
    src: str
    src_port: int
    dst: str
    dst_port: int
    proto: str


@dataclass(frozen=True)
class Alert:
    id: str
    """The same for the same input. A later alert with this id updates the incident."""
    first_ts: float
    last_ts: float
    label: str
    score: float
    severity: str
    src: str | None
    """Like the next three, None where the incident has many."""
    dst: str | None
    dst_port: int | None
    proto: str | None
    flows: int
    uids: tuple[str, ...]
    community_id: str
    reasons: tuple[str, ...]
    technique: str | None
    model: str
    sample: Sample = field(metadata={"internal": True})
    subject: str = field(metadata={"internal": True})
    """Whom the incident is about, in which role: "from", "against" or "within the site to" a host."""
    is_new: bool = field(metadata={"internal": True})

    @property
    def note(self) -> str:
        return f"Nidplug::{behaviour_of(self.label).note}"

    @property
    def target(self) -> str:
        host = self.dst or "many"
        return (
            host
            if self.dst_port is None
            else f"[{host}]:{self.dst_port}"
            if ":" in host
            else f"{host}:{self.dst_port}"
        )

    @property
    def message(self) -> str:
        port = "" if self.dst_port is None else f" port {self.dst_port}"
        return (
            f"{self.label.replace('_', ' ')} from {self.src or 'many sources'} to {self.dst or 'many hosts'}"
            f"{port}: {'; '.join(self.reasons)} (score {self.score:.2f}, {self.severity}, alert {self.id})"
        )

    def to_json(self) -> dict[str, Any]:
        return {item.name: getattr(self, item.name) for item in fields(self) if not item.metadata}

    def stored(self) -> str:
        return json.dumps(self, default=vars)

    @classmethod
    def restored(cls, text: str) -> Self:
        stored = json.loads(text)
        stored |= {name: tuple(stored[name]) for name in ("uids", "reasons")}
        return cls(**stored | {"sample": Sample(**stored["sample"])})


def latest(alerts: Iterable[Alert]) -> list[Alert]:
    """The last state of each incident, by its start. One is new if any of its states was."""
    found: dict[str, Alert] = {}
    for alert in alerts:
        found[alert.id] = (
            replace(alert, is_new=True) if alert.id in found and found[alert.id].is_new else alert
        )
    return sorted(found.values(), key=lambda alert: (alert.first_ts, alert.id))
