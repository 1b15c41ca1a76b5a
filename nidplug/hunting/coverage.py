"""Which flows are an alert's: all that it counts, and those of the same attack that its judge passed over."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from ipaddress import ip_address, ip_network
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from nidplug.alerts.classes import FLOOD, LASTING_SECONDS, QUIET_SECONDS, SCAN, class_named, number_of
from nidplug.alerts.narrowest import is_relayed
from nidplug.alerts.policy import Policy
from nidplug.alerts.rules import Rule
from nidplug.base.addresses import Network
from nidplug.base.arrays import from_numpy, strings, to_numpy
from nidplug.base.padded import unpadded
from nidplug.base.slots import digest
from nidplug.flows import Flows, Records
from nidplug.hunting.found import FOUND
from nidplug.judges.dns import NO_SUCH_NAME
from nidplug.judges.site import Site
from nidplug.names.table import Names

Mask = NDArray[np.bool_]
_BURST_SECONDS = 60.0  # before a scan's or a flood's first flagged flow, and after its last
_LOOKUP_TECHNIQUES = ("T1071.004", "T1568.002")


def _hosts(address: str | None) -> tuple[Network, ...]:
    return (ip_network(address),) if address else ()


def _keys(records: Records, *fields: str) -> NDArray[np.int64]:
    columns = (records[name].T if name in ("src", "dst") else [records[name]] for name in fields)
    return digest(*(column for some in columns for column in some))


def shares(records: Records, others: Records, *fields: str) -> Mask:
    """The records that have these fields in common with any of the others."""
    return np.isin(_keys(records, *fields), _keys(others, *fields))


class Coverage:
    """Of one alert, given as in alerts.jsonl. A record that is no alert raises KeyError, TypeError or ValueError."""

    def __init__(self, alert: Mapping[str, Any], is_attack: bool = False) -> None:
        """Flows that are to be taught as an attack stay close to it in time."""
        self.id, self.label = str(alert["id"]), str(alert["label"])
        self._behaviour = alert.get("behaviour") or class_named(self.label).behaviour
        self._spreads = self.label in (SCAN, FLOOD) and self._behaviour != "web_scan"
        self._is_of_lookups = alert["dst_port"] == 53 and alert.get("technique") in _LOOKUP_TECHNIQUES
        lasts = class_named(self.label).lasts and not is_attack and self._behaviour != "generated_names"
        margin = _BURST_SECONDS if self._spreads else LASTING_SECONDS if lasts else QUIET_SECONDS
        self._scope = Rule(
            src=_hosts(alert["src"]),
            proto=alert["proto"] if alert["proto"] != "unknown_transport" else None,
            start=float(alert["first_ts"]) - margin,
            end=float(alert["last_ts"]) + margin,
        )
        peers = alert.get("peers") or [{"name": None} | dict(alert)]  # release 0.1.0 has none
        self._peers = [rule for peer in peers for rule in self._rules_of(peer)]
        self._domains = tuple(name for p in peers if p["name"] for name in (p["name"], f"*.{p['name']}"))
        if self._behaviour == "spread_flood":
            networks = (
                ip_network((a := ip_address(p["dst"]), 16 if a.version == 4 else 48), False) for p in peers
            )
            self._scope = replace(self._scope, dst=tuple(networks))
        elif self._spreads and (self.label == FLOOD or not alert["src"]):
            self._scope = replace(self._scope, dst=_hosts(alert["dst"]))
        self._uids = [strings([str(uid) for uid in alert["uids"]])]
        self._found = np.zeros(0, FOUND)["flow"]

    def _rules_of(self, peer: Mapping[str, Any]) -> list[Rule]:
        ports = () if peer["dst_port"] is None else ((int(peer["dst_port"]),) * 2,)
        # A sprayer's first servers came before its judge was sure, and are no peers.
        rule = Rule(dst=() if self._behaviour == "spraying" else _hosts(peer["dst"]), ports=ports)
        if not peer["name"]:
            return [rule]
        names = (str(peer["name"]),)
        if is_relayed(self.label, peer["dst"], peer["name"]):
            return [replace(rule, names=names)]
        return [rule, Rule(ports=ports, names=names)]

    @property
    def needs_findings(self) -> bool:
        """Whether the alert names too few of its hosts."""
        return self._spreads or not self._scope.src

    @property
    def needs_events(self) -> bool:
        return bool(self._domains) or self._is_of_lookups

    def note_findings(self, found: Records) -> None:
        flows = found["flow"][found["class"] == number_of(self.label)]
        self._found = flows[self._scope.matches(flows)]

    def note_events(self, events: Records) -> None:
        """A lookup's flow has no name, so it is known by its uid."""
        if self._is_of_lookups:
            events = events[replace(self._scope, ports=((53, 53),)).matches(events["flow"])]
            is_own = (events["code"] == NO_SUCH_NAME) & (self._behaviour == "generated_names")
            if self._domains:
                is_own |= Rule(names=self._domains).matches(events["flow"], unpadded(events["name"]))
            self._uids.append(unpadded(events["uid"][is_own]))

    def _of_burst(self, records: Records) -> Mask:
        """Those that were flagged, and like ones to the same host or port that got no more of an answer."""
        found = self._found
        is_alike = shares(records, found, "dst_port", "proto", "state")
        if self.label == SCAN:
            is_alike |= shares(records, found, "dst", "proto")
            is_alike &= shares(records, found, "src")
        is_alike &= ~(records["resp_bytes"] > 0)
        return is_alike | shares(records, found, "src", "dst", "dst_port", "proto")

    def rows(self, flows: Flows) -> NDArray[np.intp]:
        if not len(rows := np.flatnonzero(self._scope.matches(flows.records))):
            return rows
        records, listed = flows.records[rows], pa.concat_arrays(self._uids)
        is_own = to_numpy(pc.is_in(flows.uids.take(from_numpy(rows)), listed), np.bool_) > 0
        if self._spreads:
            is_own |= self._of_burst(records)
        elif not self._is_of_lookups:
            names = None if flows.named is None else unpadded(flows.named["name"][rows])
            to_peer = np.logical_or.reduce([peer.matches(records, names) for peer in self._peers])
            is_own |= to_peer & (bool(self._scope.src) or shares(records, self._found, "src"))
        return rows[is_own]


def with_names(batches: Iterable[Flows], coverages: Sequence[Coverage] = ()) -> Iterator[Flows]:
    """The flows among these, joined to the events, which the coverages are shown too."""
    site = Site(Names(), Policy().inside)
    for flows in batches:
        if flows.events is None:
            yield site.see(flows).flows.flows
            continue
        site.hold(flows)
        for coverage in coverages:
            coverage.note_events(flows.events)
