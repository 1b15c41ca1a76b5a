"""What a hunter asks for, on the command line or in Python."""

import logging
import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date
from ipaddress import ip_network
from pathlib import Path

from nidplug.alerts.allowlist import plain_label
from nidplug.alerts.classes import BEHAVIOURS, CLASSES
from nidplug.alerts.rules import Rule, moment
from nidplug.base.addresses import Network
from nidplug.base.text import counted
from nidplug.errors import InputError
from nidplug.history.incidents import labels
from nidplug.history.queries import History
from nidplug.hunting.marks import dismissed, read_marks
from nidplug.hunting.ranking import Clue
from nidplug.hunting.search import Filter, clues

log = logging.getLogger(__name__)

Time = str | float | date
_UNITS = {"m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}


def _time(given: Time, option: str, history: History, is_end: bool = False) -> float:
    """A length of time counts back from the history's end, so that it means the same for old logs."""
    if ago := re.fullmatch(r"(\d+(?:\.\d+)?) ?([mhdw])", str(given)):
        return (history.last_seen() or 0) - float(ago[1]) * _UNITS[ago[2]]
    try:
        return moment(float(str(given)) if re.fullmatch(r"\d{9,}(\.\d+)?", str(given)) else given, is_end)
    except (TypeError, ValueError):
        raise InputError(f"{option}: {given!r} is no time like 2027-01-31, 2027-01-31T09:00 or 12h") from None


def parse_hosts(hosts: Iterable[str]) -> tuple[Network, ...]:
    try:
        return tuple(ip_network(host.strip(), strict=False) for some in hosts for host in some.split(","))
    except ValueError as error:
        raise InputError(f"--host: {error}") from None


@dataclass(frozen=True)
class Question:
    since: Time | None = None
    until: Time | None = None
    new_since: Time | None = None
    hosts: tuple[Network, ...] = ()
    kinds: tuple[str, ...] = ()

    def answer(self, history: History, allowlist: tuple[Rule, ...], marks: Path | None) -> list[Clue]:
        """Best first, less those that are marked false in the folder `marks`."""
        found, false = clues(history, self._filter(history, allowlist)), dismissed(history, read_marks(marks))
        if left_out := sum(clue.id in false for clue in found):
            log.info("left out %s marked false; --marked shows them", counted(left_out, "incident"))
        return [clue for clue in found if clue.id not in false]

    def _filter(self, history: History, allowlist: tuple[Rule, ...]) -> Filter:
        known = set(map(plain_label, (*CLASSES, *BEHAVIOURS, *labels(history))))
        for kind in self.kinds:
            if plain_label(kind) not in known:
                raise InputError(f"--class: {kind!r} is none of {', '.join(sorted(known))}")
        return Filter(
            _time(self.since, "--since", history) if self.since is not None else Filter.since,
            _time(self.until, "--until", history, is_end=True) if self.until is not None else Filter.until,
            self.hosts,
            self.kinds,
            _time(self.new_since, "--new-since", history) if self.new_since is not None else None,
            allowlist,
        )
