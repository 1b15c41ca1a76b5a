"""Ranks hosts by all their evidence, so that a beacon, then a scan, then an upload outranks any one of them."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from nidplug.alerts.alert import ALERT, Alert

_LEAD_WEIGHT = 0.5  # every host has leads, and many weak ones must not pass one alert


class Clue(NamedTuple):
    """As much of an incident as the ranking needs."""

    host: str
    sensor: str | None
    label: str
    behaviour: str
    score: float
    alerted: bool
    id: str

    @classmethod
    def of(cls, incident: Alert) -> "Clue":
        what = incident.label, incident.behaviour or incident.label
        return cls(
            incident.host, incident.sensor, *what, incident.score, incident.status == ALERT, incident.id
        )


@dataclass(frozen=True, slots=True)
class Host:
    host: str
    sensor: str | None
    score: float
    """From 0.5 up if it has an alert, and below if it has only leads."""
    alerts: int
    leads: int
    behaviours: tuple[str, ...]
    """The strongest first, like the next."""
    ids: tuple[str, ...]


def _host(clues: list[Clue]) -> Host:
    if len(clues) == 1:  # as nearly all are in a storm
        host, sensor, _, behaviour, score, alerted, one = clues[0]
        return Host(host, sensor, round(score, 3), int(alerted), 1 - alerted, (behaviour,), (one,))
    clues.sort(key=lambda clue: (-clue.score, clue.id))
    # One class is one story, however often it is told.
    best = {clue.label: clue for clue in reversed(clues)}.values()
    rest = math.prod(
        1 - clue.score * (1 if clue.alerted else _LEAD_WEIGHT) / 2 for clue in best if clue is not clues[0]
    )
    ceiling = 1.0 if clues[0].alerted else 0.499
    score = max(ceiling - (ceiling - clues[0].score) * rest, clues[0].score)
    alerts = sum(clue.alerted for clue in clues)
    behaviours = tuple(dict.fromkeys(clue.behaviour for clue in clues))
    ids = tuple(clue.id for clue in clues)
    return Host(clues[0].host, clues[0].sensor, round(score, 3), alerts, len(clues) - alerts, behaviours, ids)


def rank_hosts(clues: Iterable[Clue]) -> list[Host]:
    """Best first."""
    by_host: dict[tuple[str, str | None], list[Clue]] = {}
    for clue in clues:
        by_host.setdefault((clue.host, clue.sensor), []).append(clue)
    return sorted(map(_host, by_host.values()), key=lambda host: (-host.score, host.host, host.sensor or ""))
