"""The three indicators of RITA 5, without its modifiers, at the levels that it rates high."""

from collections import defaultdict
from ipaddress import ip_address

import numpy as np

from nidplug.base.addresses import from_pair
from nidplug.events import LOOKUP
from tests.benchmarks.rita_formula import BEACON_SCORE, DAY, LONG_SECONDS, SUBDOMAINS, beacon_score
from tests.benchmarks.sites import Claim

_SECOND_LEVELS = {"com", "net", "org", "co", "edu", "gov", "ac"}


def _texts(column):
    return [text.decode(errors="replace") for text in column.copy().view(f"S{column.shape[1]}").ravel()]


def _addresses(column):
    hosts, which = np.unique(column, axis=0, return_inverse=True)
    return np.array([str(from_pair(host)) for host in hosts], object)[which.ravel()]


def _conversations(records, uids, names, policy):
    """Beacons and long connections, among the outbound flows of each day."""
    outbound = policy.inside(records["src"], records["local_orig"])
    outbound &= ~policy.inside(records["dst"], records["local_resp"])
    times, sources, destinations = records["ts"], _addresses(records["src"]), _addresses(records["dst"])
    days, groups = (times - times.min()) // DAY, defaultdict(list)
    for row in np.flatnonzero(outbound):
        groups[days[row], sources[row], names.get(uids[row]) or destinations[row]].append(row)
    spans = {day: (times[days == day].min(), times[days == day].max()) for day in np.unique(days)}
    for (day, src, peer), rows in groups.items():
        first = ip_address(destinations[rows[0]])
        if first.is_multicast or str(first) == "255.255.255.255":
            continue
        score = beacon_score(times[rows], records["orig_ip_bytes"][rows], *spans[day])
        seconds = np.nansum(records["duration"][rows])
        if score >= BEACON_SCORE or seconds >= LONG_SECONDS:
            text = f"from {src} to {peer}: beacon score {score:.2f}, connected for {seconds / 3600:.1f} h"
            own = frozenset(uids[row] for row in rows)
            yield (src, peer), Claim(src, frozenset(destinations[rows]), frozenset([peer]), own, text)


def _domains(lookups):
    groups, names = defaultdict(list), _texts(lookups["name"])
    for row, name in enumerate(names):
        labels = name.split(".")[-3:]
        groups[".".join(labels if _SECOND_LEVELS & set(labels[1:2]) else labels[-2:])].append(row)
    for domain, rows in groups.items():
        own = lookups[rows]
        if domain and (count := len(np.unique(own["whole_name"]))) >= SUBDOMAINS:
            src, servers = str(from_pair(own["flow"]["src"][0])), frozenset(_addresses(own["flow"]["dst"]))
            text = f"{count} names under {domain}"
            yield Claim(src, servers, frozenset([domain]), frozenset(_texts(own["uid"])), text)


def findings(batches, policy):
    records = np.concatenate([batch.records for batch in batches])
    uids = [uid for batch in batches for uid in batch.uids.to_pylist()]
    names, tunnels = {}, []
    if some := [batch.events for batch in batches if batch.events is not None]:
        events = np.concatenate(some)
        named = events[events["kind"] != LOOKUP]
        names = dict(zip(_texts(named["uid"]), _texts(named["name"]), strict=True))
        tunnels = list(_domains(events[events["kind"] == LOOKUP]))
    return [*dict(_conversations(records, uids, names, policy)).values(), *tunnels]
