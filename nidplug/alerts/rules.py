"""Rules that pick flows by address, name, port and time. The allowlist and `nidplug label` share them."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, time
from ipaddress import ip_interface
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from nidplug.base.addresses import Network, within
from nidplug.base.arrays import strings, to_numpy
from nidplug.base.toml_file import read_toml, require_known
from nidplug.errors import InputError
from nidplug.flows import PROTOCOLS, TCP, UDP, Records

_Some = str | int | list[str | int] | None
"""One, a list, or several in one text with commas between them."""


class _Entry(msgspec.Struct, rename={"start": "from"}):
    """A rule as users write it."""

    label: str | int | bool | None = None
    behaviour: str | None = None
    src: _Some = None
    dst: _Some = None
    host: _Some = None
    name: _Some = None
    exact_name: str | None = None
    port: _Some = None
    proto: str | None = None
    start: Any = -math.inf
    until: Any = math.inf
    comment: Any = None


_KEYS = [item.encode_name for item in msgspec.structs.fields(_Entry)]


@dataclass(frozen=True)
class Rule:
    """A flow matches if it meets every condition that is set."""

    label: str | None = None
    src: tuple[Network, ...] = ()
    dst: tuple[Network, ...] = ()
    host: tuple[Network, ...] = ()
    """At either end."""
    ports: tuple[tuple[int, int], ...] = ()
    proto: str | None = None
    start: float = -math.inf
    end: float = math.inf
    names: tuple[str, ...] = ()
    """In lower case; a * stands for any text. A flow with no name meets none."""
    exact_name: str | None = None
    """For a name that no pattern can spell. An empty one is met by the flows that have none."""
    behaviour: str | None = None
    comment: str = field(default="", compare=False)
    is_own: bool = False
    """It is in no file: it stands for nidplug's own traffic, and its comment says which."""

    def matches(self, records: Records, names: pa.StringArray | None = None) -> NDArray[np.bool_]:
        found: NDArray[np.bool_] = (records["ts"] >= self.start) & (records["ts"] <= self.end)
        for networks, sides in ((self.src, ("src",)), (self.dst, ("dst",)), (self.host, ("src", "dst"))):
            if networks:
                found &= np.logical_or.reduce([within(records[side], networks) for side in sides])
        if self.ports:
            port = records["dst_port"]
            found &= np.logical_or.reduce([(port >= low) & (port <= high) for low, high in self.ports])
            found &= np.isin(records["proto"], (TCP, UDP))
        if self.proto:
            found &= np.isin(
                records["proto"], [code for code, name in PROTOCOLS.items() if name == self.proto]
            )
        if self.names:
            found &= names is not None and _like(names, self.names)
        if self.exact_name is not None:
            found &= not self.exact_name if names is None else _same(names, self.exact_name)
        return found


def _same(names: pa.StringArray, name: str) -> NDArray[np.bool_]:
    import pyarrow.compute as pc  # slow to import

    return to_numpy(pc.is_in(names, strings([name])), np.bool_) > 0


def _like(names: pa.StringArray, patterns: tuple[str, ...]) -> NDArray[np.bool_]:
    import pyarrow.compute as pc  # slow to import. Its expressions take linear time, whatever the name

    either = "|".join(".*".join(map(re.escape, pattern.split("*"))) for pattern in patterns)
    return to_numpy(pc.match_substring_regex(names, f"^(?:{either})$"), np.bool_) > 0


def _name(text: str) -> str:
    name = text.lower().removesuffix(".")
    name = name if name.isascii() else name.encode("idna").decode()
    if not re.fullmatch(r"[a-z0-9_.:*-]+", name) or not name.strip("*."):
        raise ValueError(f"{text!r} is not a name like updates.example.com or *.example.com")
    return name


def is_plain_name(text: str) -> bool:
    """Whether, as a `name`, it stands for itself and nothing else."""
    return bool(re.fullmatch(r"[a-z0-9_.:-]*[a-z0-9_:-]", text))


def _each(value: _Some) -> list[str]:
    items = [str(item).strip() for item in value] if isinstance(value, list) else str(value).split(",")
    if not items:
        raise ValueError("an empty list would match every flow")
    return [item.strip() for item in items]


def _port_range(text: str) -> tuple[int, int]:
    found = re.fullmatch(r"(\d+)(?:\s*-\s*(\d+))?", text)
    if not found or not int(found[1]) <= int(found[2] or found[1]) < 65536:
        raise ValueError(f"{text!r} is not a port or a range like 8000-8100")
    return int(found[1]), int(found[2] or found[1])


def moment(value: Any, is_end: bool) -> float:
    """In UTC unless it says otherwise. A bare date means all of that day."""
    if isinstance(value, str):
        value = date.fromisoformat(value) if len(value) in (8, 10) else datetime.fromisoformat(value)
    if isinstance(value, datetime):
        return (value if value.tzinfo else value.replace(tzinfo=UTC)).timestamp()
    if isinstance(value, date):
        return datetime.combine(value, time.max if is_end else time.min, UTC).timestamp()
    return float(value)


def _limit(value: Any, key: str) -> float:
    """A number is a date without its dashes, or a likely count of seconds since 1970."""
    if type(value) in (int, float) and (value == 0 or math.isinf(value) or 1e8 <= value < 1e10):
        return float(value)
    try:
        return moment(value if isinstance(value, date) else str(value).strip(), is_end=key == "until")
    except (ValueError, OverflowError):
        raise ValueError(f"{key} is {value}, not a date like 2027-06-30 or 2027-06-30T09:00:00Z") from None


def _network(text: str) -> Network:
    try:
        given = ip_interface(text)
    except ValueError:
        raise ValueError(f"{text!r} is not an address or a network like 192.0.2.0/24") from None
    if int(given.ip) != int(given.network.network_address):
        raise ValueError(
            f"{text} has host bits set: write {given.ip} for one host, or {given.network} for "
            f"all {given.network.num_addresses:,} addresses"
        )
    return given.network


def _networks(value: _Some) -> tuple[Network, ...]:
    return () if value is None else tuple(map(_network, _each(value)))


def rule_of(keys: Mapping[str, Any]) -> Rule:
    """Raises ValueError or TypeError."""
    entry = msgspec.convert(keys, _Entry)
    proto = entry.proto and entry.proto.lower()
    if proto and proto not in PROTOCOLS.values():
        raise ValueError(f"proto is {proto!r}, not tcp, udp or icmp")
    return Rule(
        None if entry.label is None else str(entry.label),
        _networks(entry.src),
        _networks(entry.dst),
        _networks(entry.host),
        () if entry.port is None else tuple(map(_port_range, _each(entry.port))),
        proto,
        _limit(entry.start, "from"),
        _limit(entry.until, "until"),
        () if entry.name is None else tuple(map(_name, _each(entry.name))),
        entry.exact_name,
        entry.behaviour and entry.behaviour.lower(),
        "" if entry.comment is None else str(entry.comment),
    )


def read_rules(path: Path, table: str) -> tuple[Rule, ...]:
    """The file's `[[table]]` entries, in order."""
    document, rules = read_toml(path), []
    for key in document:
        require_known(key, (table,), path)
    entries = document.get(table, [])
    if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
        raise InputError(f"{path}: start each entry with [[{table}]]")
    for number, entry in enumerate(entries, 1):
        place = f"{path}: [[{table}]] number {number}"
        for key in entry:
            require_known(key, _KEYS, place)
        try:
            rules.append(rule_of(entry))
        except (ValueError, TypeError) as error:
            raise InputError(f"{place}: {error}") from error
    return tuple(rules)
