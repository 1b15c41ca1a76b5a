"""Which incidents an allowlist covers, even those from before its entries were made."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nidplug.alerts.alert import Alert
from nidplug.alerts.allowlist import allowed
from nidplug.alerts.rules import Rule
from nidplug.base.addresses import parse_addresses
from nidplug.base.arrays import string_buffers, strings
from nidplug.flows import FLOW, PROTOCOLS

Reach = Sequence[Any]
"""An incident's label, source and last time, and then one of its `targets`."""

_SEVERAL = "ffff:ffff:ffff:ffff:ffff:ffff:ffff:ffff"  # in no network that an entry would name
_NUMBERS = {name: number for number, name in PROTOCOLS.items()}


def _pairs(addresses: Sequence[str | None]) -> NDArray[np.uint64]:
    pairs, texts = np.zeros((len(addresses), 2), np.uint64), strings([one or _SEVERAL for one in addresses])
    parse_addresses(*string_buffers(texts), pairs, np.zeros(len(addresses), np.bool_))
    return pairs


def matches(rules: Sequence[Rule], reaches: Sequence[Reach]) -> NDArray[np.bool_]:
    """Rules x reaches."""
    if not (rules and reaches):
        return np.zeros((len(rules), len(reaches)), np.bool_)
    labels, sources, times, servers, names, ports, protos = zip(*reaches, strict=True)
    records = np.zeros(len(reaches), FLOW)
    records["ts"], records["src"], records["dst"] = times, _pairs(sources), _pairs(servers)
    records["dst_port"] = [port or 0 for port in ports]
    records["proto"] = [_NUMBERS.get(proto, 255) for proto in protos]
    classes, codes = np.unique(labels, return_inverse=True)
    texts = strings([name or "" for name in names])
    return np.array([allowed([rule], records, codes, classes.tolist(), texts) for rule in rules])


def covering(rules: Sequence[Rule], incident: Alert) -> list[int]:
    """The numbers of the entries that together cover all of it, from 1. None if a part is left."""
    found = matches(
        rules, [(incident.label, incident.src, incident.last_ts, *one) for one in incident.targets]
    )
    return (np.flatnonzero(found.any(axis=1)) + 1).tolist() if found.any(axis=0).all() else []
