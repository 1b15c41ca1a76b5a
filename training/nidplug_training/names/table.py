"""Turns the lists into the arrays that `Names` reads."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from ipaddress import ip_network
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nidplug.base.padded import padded
from nidplug.flows import NAME_BYTES
from nidplug.names import domains
from nidplug.names.known import in_ascii
from nidplug.names.ranges import CDN, HOSTING, NO_RANGE, SERVICE, Ranges
from nidplug.names.table import Arrays, Names
from nidplug_training.names.lists import ADDITIONS, listed_names, public_suffixes, warning_lists

TOP_LISTS = ("cisco_top20k", "majestic_million")  # the second holds only the first 10,000
MILLION = "google-chrome-crux-1million"
_VENDOR_LISTS = ("microsoft-office365", "microsoft-win10-connection-endpoints", "google")
_NOT_PUBLIC = """
0.0.0.0/8 10.0.0.0/8 100.64.0.0/10 127.0.0.0/8 169.254.0.0/16 172.16.0.0/12 192.0.0.0/24 192.0.2.0/24 192.168.0.0/16
198.18.0.0/15 198.51.100.0/24 203.0.113.0/24 224.0.0.0/3 2001:db8::/32 3fff::/20 fc00::/6
"""


def suffix_flags(icann: Iterable[str], shared: Iterable[str], local: Iterable[str]) -> dict[str, int]:
    """From rules in the Public Suffix List's notation."""
    flags: dict[str, int] = defaultdict(int, dict.fromkeys(local, domains.INSIDE))
    for rules, sharing in ((icann, 0), (shared, domains.SHARED)):
        for rule in rules:
            kind = {"*": domains.WILDCARD, "!": domains.EXCEPTION}.get(rule[0], domains.SUFFIX)
            flags[in_ascii(rule.lstrip("!*."))] |= kind | sharing
    return flags


def name_arrays(flags: dict[str, int], popular: Sequence[str], known: Sequence[str]) -> Arrays:
    def arrays(rules: domains.Rules, keys: NDArray[np.int64]) -> dict[str, NDArray[Any]]:
        sizes, hashes = domains.known_buckets(keys)
        table = domains.indexed(rules)
        return {"rules": np.sort(table[table != 0]), "known_sizes": sizes, "known": hashes}

    suffixes = domains.suffix_rules(flags)
    unranked = Names(arrays=arrays(suffixes, np.zeros(0, np.int64)) | range_arrays([]))
    reserved = unranked.describe(padded(ADDITIONS["reserved"].split(), NAME_BYTES))["domain"]

    def keys(names: Sequence[str]) -> NDArray[np.int64]:
        found = unranked.describe(padded(names, NAME_BYTES))
        found = found[(found["standing"] == domains.UNKNOWN) & ~np.isin(found["domain"], reserved)]
        return np.asarray(np.where(found["is_shared"], found["key"], found["domain"]), np.int64)

    return arrays(np.concatenate([suffixes, domains.popular_rules(keys(popular))]), keys(known))


def range_arrays(layers: Iterable[tuple[int, Iterable[str]]]) -> dict[str, NDArray[Any]]:
    """A later layer covers an earlier one."""
    ranges = Ranges.of((ip_network(text, strict=False), kind) for kind, texts in layers for text in texts)
    return {"starts4": ranges.starts4, "starts6": ranges.starts6, "kinds": ranges.kinds}


def build_table() -> Arrays:
    icann, private = public_suffixes()
    shared = [*private, *listed_names("dynamic-dns"), *ADDITIONS["shared"].split()]
    reserved = ADDITIONS["reserved"].split()
    flags = suffix_flags(icann, (rule for rule in shared if rule not in reserved), ADDITIONS["local"].split())
    delegated = {rule.rpartition(".")[2] for rule in flags}
    popular, known = (
        [name for name in names if name.rpartition(".")[2] in delegated]
        for names in (
            [*listed_names(*TOP_LISTS, *_VENDOR_LISTS), *ADDITIONS["vendors"].split()],
            listed_names(MILLION),
        )
    )
    clouds = (
        "amazon-aws",
        "microsoft-azure",
        "microsoft-azure-china",
        "microsoft-azure-us-gov",
        "ovh-cluster",
    )
    layers = [
        (HOSTING, warning_lists("vpn-ipv4", *clouds)),
        (CDN, warning_lists("akamai", "cloudflare", "fastly")),
        (SERVICE, warning_lists("apple", "microsoft-office365-ip")),
        (SERVICE, " ".join(ADDITIONS["service"].values()).split()),
        (HOSTING, [*warning_lists("google-gcp"), *" ".join(ADDITIONS["hosting"].values()).split()]),
        (NO_RANGE, _NOT_PUBLIC.split()),
    ]
    return {**name_arrays(flags, popular, known), **range_arrays(layers)}
