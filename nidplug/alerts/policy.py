"""The site's policy: which findings count, whom each is about, and how severe it is. No judge sees it."""

from collections.abc import Sequence
from dataclasses import dataclass
from ipaddress import ip_network
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from nidplug.alerts.allowlist import allowed, allowlist_of
from nidplug.alerts.classes import SEVERITIES, class_named
from nidplug.alerts.finding import Findings, Kind
from nidplug.alerts.rules import Rule
from nidplug.base.addresses import Network, networks_of, within
from nidplug.base.slots import digest
from nidplug.counts import Counts
from nidplug.errors import InputError
from nidplug.flows import Records
from nidplug.names.table import read_known
from nidplug.settings import DEFAULT_MEMORY, DEFAULT_SCALE, Settings, scale_for

PRIVATE = tuple(
    map(
        ip_network,
        (
            *("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "100.64.0.0/10", "127.0.0.0/8"),
            *("169.254.0.0/16", "::1/128", "fc00::/7", "fe80::/10"),
        ),
    )
)
_INCIDENT_BYTES_A_MB = 25_000  # of the setting `memory`
ROLES = ("from", "against", "within the site to")
FROM, AGAINST, WITHIN = range(3)
RULING = np.dtype(
    [
        ("key", "i8"),  # of its incident: the class, the role and the host
        ("rival", "i8"),  # the key of the class that its conversation had before, or 0
        ("ally", "i8"),  # the key of the incident that would be a second ground, or 0
        ("kind", "i4"),
        ("least", "i2"),  # findings that make an alert; 0 if this one doesn't count
        ("role", "u1"),
        ("severity", "u1"),
        ("spreads", "?"),
        ("lasts", "?"),
        ("rank", "u1"),
        ("ground", "u1"),
        ("doubt", "u1"),
    ],
    align=True,
)


class Kinds:
    """Numbers the kinds that have been heard of. They are only ever added to, so open incidents outlast a model."""

    def __init__(self, kinds: Sequence[Kind] = ()) -> None:
        self.all: list[Kind] = []
        self.labels: list[str] = []
        self.columns: dict[str, NDArray[Any]] = {}
        """By kind: the fields of its class, its label's number, and whether it is conclusive."""
        self.numbers(kinds)

    def _ally_of(self, kind: Kind) -> int:
        ally = class_named(kind.label).ally
        return self.labels.index(ally) if ally in self.labels and not kind.is_lead else -1

    def numbers(self, kinds: Sequence[Kind]) -> NDArray[np.int64]:
        if new := [kind for kind in dict.fromkeys(kinds) if kind not in self.all]:
            self.all += new
            self.labels = list(dict.fromkeys(kind.label for kind in self.all))
            rows = [
                vars(class_named(kind.label))
                | {
                    name: getattr(kind, name)
                    for name in ("conclusive", "rank", "ground", "is_wide", "is_lead")
                }
                | {"label": self.labels.index(kind.label), "ally": self._ally_of(kind)}
                for kind in self.all
            ]
            self.columns = {name: np.array([row[name] for row in rows]) for name in rows[0]}
            for name in ("inside_severity", "outside_severity"):
                self.columns[name] = np.array([SEVERITIES.index(row[name]) for row in rows])
        return np.array([self.all.index(kind) for kind in kinds], np.int64)


def incident_keys(labels: NDArray[Any], roles: NDArray[Any], records: Records) -> NDArray[np.int64]:
    halves = (
        np.where(roles == FROM, src, dst) for src, dst in zip(records["src"].T, records["dst"].T, strict=True)
    )
    return digest(labels * len(ROLES) + roles, *halves)


@dataclass
class Policy:
    local_nets: tuple[Network, ...] = ()
    """If empty, the sensor's own flags decide, and where it sets none, the private ranges."""
    allowlist: tuple[Rule, ...] = ()
    incident_bytes: int = DEFAULT_MEMORY * _INCIDENT_BYTES_A_MB
    known_names: tuple[str, ...] = ()
    most_scale: int = DEFAULT_SCALE

    @classmethod
    def of(cls, settings: Settings, classes: Sequence[str]) -> Self:
        nets = (settings.local_nets or "").replace(",", " ").split()
        try:
            local_nets = tuple(ip_network(net, strict=False) for net in nets)
        except ValueError as error:
            raise InputError(f"local_nets: {error}") from error
        allowlist = allowlist_of(settings, classes)
        known = read_known(settings.known_names) if settings.known_names else ()
        return cls(
            local_nets, allowlist, settings.memory * _INCIDENT_BYTES_A_MB, known, scale_for(settings.memory)
        )

    def inside(self, addresses: NDArray[np.uint64], flags: NDArray[np.int8]) -> NDArray[np.bool_]:
        if self.local_nets:
            return within(addresses, self.local_nets)
        return flags > 0 if (flags >= 0).all() else np.where(flags < 0, within(addresses, PRIVATE), flags > 0)

    def rule_on(
        self, findings: Findings, kinds: Kinds, numbers: NDArray[Any], former: NDArray[Any], counts: Counts
    ) -> Records:
        """A RULING for each finding. `numbers` are their kinds, and `former` those that they displaced, or -1."""
        records, by_kind = findings.flows.records, kinds.columns
        from_inside = self.inside(records["src"], records["local_orig"])
        to_inside = self.inside(records["dst"], records["local_resp"])
        if findings.outward is not None:
            to_inside &= ~findings.outward
        is_sure = by_kind["conclusive"][numbers]
        # The internet's attacks on one host are one alert about it; a sweep of many is about the sweeper.
        from_afar = findings.focused & ~from_inside

        def roles_as(numbers: NDArray[Any]) -> NDArray[Any]:
            against = by_kind["about_victim"][numbers] | from_afar
            return np.where(
                by_kind["leaves_site"][numbers], np.where(to_inside & ~is_sure, WITHIN, FROM), against
            )

        rulings, labels, roles = np.zeros(len(records), RULING), by_kind["label"][numbers], roles_as(numbers)
        rulings["key"], rulings["kind"], rulings["role"] = (
            incident_keys(labels, roles, records),
            numbers,
            roles,
        )
        if (is_wide := by_kind["is_wide"][numbers]).any():
            networks = digest(labels, *networks_of(records["dst"]).T)
            rulings["key"] = np.where(is_wide, networks, rulings["key"])
        # Each conversation is a lead of its own, or a host's busiest poll would hide its slow beacon.
        is_apart = (by_kind["is_lead"] & by_kind["lasts"])[numbers] & (roles == FROM)
        if findings.conversations is not None and is_apart.any():
            rulings["key"] = np.where(
                is_apart, digest(rulings["key"], findings.conversations), rulings["key"]
            )
        if findings.doubts is not None:
            rulings["doubt"] = findings.doubts
        allies = by_kind["ally"][numbers]
        if (has_ally := (allies >= 0) & from_inside & (roles == FROM)).any():
            rulings["ally"] = np.where(has_ally, incident_keys(allies, roles, records), 0)
        if (former >= 0).any():
            rivals = incident_keys(by_kind["label"][former], roles_as(former), records)
            rulings["rival"] = np.where(former >= 0, rivals, 0)
        rulings["spreads"], rulings["lasts"] = by_kind["spreads"][numbers], by_kind["lasts"][numbers]
        severities = np.where(
            from_inside, by_kind["inside_severity"][numbers], by_kind["outside_severity"][numbers]
        )
        severities -= by_kind["leaves_site"][numbers] & to_inside
        is_minor = (roles == WITHIN) | by_kind["is_lead"][numbers]
        rulings["severity"], rulings["ground"] = (
            severities * ~is_minor,
            by_kind["ground"][numbers] * ~is_minor,
        )
        rulings["rank"] = by_kind["rank"][numbers] * is_sure

        least_within = np.where(from_inside, by_kind["least_flows_within"][numbers], 0)
        least = np.where(roles == WITHIN, least_within, by_kind["least_flows"][numbers])
        if findings.least is not None:
            least = np.where(least > 0, np.maximum(least, findings.least), 0)
        least[is_sure] = 1
        excused = allowed(self.allowlist, records, numbers, kinds.all, findings.names)
        flows = 1 if findings.earlier is None else np.maximum(findings.earlier["flows"], 1)
        counts.allowed += int(np.sum(flows * excused))
        counts.kept_inside += int(np.count_nonzero((least == 0) & ~excused))
        rulings["least"] = np.where(excused, 0, least)
        return rulings
