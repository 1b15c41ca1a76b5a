"""Which incidents an allowlist covers, even those from before its entries were made."""

from collections import Counter
from collections.abc import Sequence
from ipaddress import ip_network
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nidplug.alerts.alert import Alert
from nidplug.alerts.allowlist import allowed
from nidplug.alerts.classes import class_named
from nidplug.alerts.finding import Kind
from nidplug.alerts.rules import Rule
from nidplug.base.addresses import parse_addresses
from nidplug.base.arrays import string_buffers, strings
from nidplug.flows import FLOW, PROTOCOLS

Reach = Sequence[Any]
"""An incident's id, label, behaviour, host, source and last time, and then one of its `targets`."""

_SEVERAL = "ffff:ffff:ffff:ffff:ffff:ffff:ffff:ffff"  # in no network that an entry would name
_NUMBERS = {name: number for number, name in PROTOCOLS.items()}


def _pairs(addresses: Sequence[str | None]) -> NDArray[np.uint64]:
    pairs, texts = np.zeros((len(addresses), 2), np.uint64), strings([one or _SEVERAL for one in addresses])
    parse_addresses(*string_buffers(texts), pairs, np.zeros(len(addresses), np.bool_))
    return pairs


def _behaviours(reaches: Sequence[Reach]) -> list[str]:
    """Empty for a lasting incident with several targets: it goes by one behaviour, but may hold others."""
    targets = Counter(name for name, *_ in {(reach[0], *reach[6:]) for reach in reaches})
    return [
        "" if targets[name] > 1 and class_named(label).lasts else behaviour
        for name, label, behaviour, *_ in reaches
    ]


def matches(rules: Sequence[Rule], reaches: Sequence[Reach], is_whole: bool = True) -> NDArray[np.bool_]:
    """Rules x reaches. Unless `is_whole`, a rule that may cover only a part of one counts too."""
    if not (rules and reaches):
        return np.zeros((len(rules), len(reaches)), np.bool_)
    _, labels, behaviours, hosts, sources, times, servers, names, ports, protos = zip(*reaches, strict=True)
    is_strict = is_whole and any(rule.behaviour for rule in rules)
    numbers: dict[tuple[str, str], int] = {}
    pairs = zip(labels, _behaviours(reaches) if is_strict else behaviours, strict=True)
    codes = np.array([numbers.setdefault(pair, len(numbers)) for pair in pairs])
    kinds, texts = [Kind("", *pair) for pair in numbers], strings([name or "" for name in names])
    records = np.zeros(len(reaches), FLOW)
    records["ts"], records["src"], records["dst"] = times, _pairs(sources), _pairs(servers)
    records["dst_port"] = [port or 0 for port in ports]
    records["proto"] = [_NUMBERS.get(proto, 255) for proto in protos]
    found = np.ones((len(rules), len(reaches)), np.bool_)
    # The unknown hosts of an incident about a network lie between its first address and its last.
    wide = [at for at, host in enumerate(hosts) if "/" in host and not servers[at]]
    for end in (0, -1) if wide else (0,):
        if wide:
            records["dst"][wide] = _pairs([str(ip_network(hosts[at])[end]) for at in wide])
        found &= [allowed([rule], records, codes, kinds, texts) for rule in rules]
    return found


def reaches_of_incident(one: Alert) -> list[Reach]:
    return [(one.id, one.label, one.behaviour, one.host, one.src, one.last_ts, *to) for to in one.targets]


def covering(rules: Sequence[Rule], incident: Alert) -> list[int]:
    """The numbers of the entries that together cover all of it, from 1. None if a part is left."""
    found = matches(rules, reaches_of_incident(incident))
    return (np.flatnonzero(found.any(axis=1)) + 1).tolist() if found.any(axis=0).all() else []


def covered_ids(rules: Sequence[Rule], reaches: Sequence[Reach]) -> set[str]:
    """Of the incidents that these entries cover whole."""
    are_met = matches(rules, reaches).sum(axis=0).tolist()
    left = {reach[0] for reach, is_met in zip(reaches, are_met, strict=True) if not is_met}
    return {reach[0] for reach in reaches} - left


def without_allowed(rules: Sequence[Rule], states: list[Alert]) -> list[Alert]:
    """Less the updates of incidents that were allowed while they were open."""
    if not rules:
        return states
    ids = covered_ids(rules, [reach for state in states for reach in reaches_of_incident(state)])
    return [state for state in states if state.is_new or state.id not in ids]
