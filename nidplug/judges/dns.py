"""The judges of lookups: data that travels in names, and a host's run of made-up names that don't exist."""

from collections.abc import Callable, Iterable, Mapping

import numpy as np
from numpy.typing import NDArray

from nidplug.alerts.classes import CONTROL
from nidplug.alerts.doubts import Doubt, first_of
from nidplug.alerts.finding import FAILED_LOOKUPS, LOOKUPS, Findings, Kind, Measure
from nidplug.base.jit import lean
from nidplug.base.stored import Part
from nidplug.base.table import Index, claim, find, mix
from nidplug.events import LOOKUP
from nidplug.flows import NAME_BYTES, Record, Records
from nidplug.judges.activity import Activity, strangeness
from nidplug.judges.cases import Cases, Tally, case_of, level_of, score_of
from nidplug.judges.counters import SKETCH, fading, is_novel
from nidplug.names.join import DNS_PORT
from nidplug.names.table import KNOWN, LOCAL, POPULAR, TRUSTED, UNKNOWN, Names

NO_SUCH_NAME = 3
_ADDRESS_TYPES = (1, 28, 12, 33, 64, 65)  # A, AAAA, PTR, SRV, SVCB, HTTPS: little room for an answer
_DOT = ord(".")
_LEAST_LABEL = 8  # shorter ones are words, or the parts of an address
_MIDDLING_LABEL, _MANY_BYTES = 4, 32
_TUNNEL_HALF_LIFE, _GENERATED_HALF_LIFE, _FORGET_SECONDS = 6 * 3600.0, 2 * 3600.0, 7 * 86400.0
_TUNNEL_NAMES, _GENERATED_NAMES = 50, 15
_TUNNEL_COUNTS = ("lookups", "novel", "carried", "roomy", "missing", "spelt")
_TUNNEL = case_of(("last_ts", "f8"), ("seen", *SKETCH), *((name, "f4") for name in _TUNNEL_COUNTS))
_GENERATED = case_of(
    ("last_ts", "f8"), *((name, "f4") for name in ("tried", "missing", "made_up", "relayed"))
)


def lookups(activity: Activity) -> NDArray[np.bool_]:
    """Those of inside hosts. Zeek's dns.log also has NetBIOS, mDNS and LLMNR."""
    told = activity.told
    found: NDArray[np.bool_] = (told["kind"] == LOOKUP) & (told["flow"]["dst_port"] == DNS_PORT)
    found &= activity.events.facts["from_inside"]
    return found


def _asked(told: Records, tally: Tally) -> Callable[[int, bool], str]:
    return lambda at, is_earlier: (
        "" if is_earlier else told["name"][tally.rows[at]].tobytes().rstrip(b"\0").decode(errors="replace")
    )


@lean
def _carried(event: Record, stop: int) -> int:
    """The bytes in long labels before `stop`, or in middling ones if there are many."""
    long = middling = run = 0
    for at in range(stop):
        if not event["name"][at]:
            break
        run = 0 if event["name"][at] == _DOT else run + 1
        long += _LEAST_LABEL if run == _LEAST_LABEL else run > _LEAST_LABEL
        middling += _MIDDLING_LABEL if run == _MIDDLING_LABEL else run > _MIDDLING_LABEL
    return int((middling if middling >= _MANY_BYTES else long) + max(event["name_bytes"] - NAME_BYTES, 0))


@lean
def _has_no_domain(event: Record) -> bool:
    """No top-level domain is this long: the client talks straight to the tunnel's server."""
    run = 0
    for byte in event["name"]:
        if not byte:
            break
        run = 0 if byte == _DOT else run + 1
    return run > 16


@lean
def _tunnels(
    index: Index,
    cases: Records,
    seen: tuple[Records, Records, Records],
    tally: Tally,
) -> None:
    (told, asked, facts), (rows, slots, fresh, counts) = seen, tally
    for at, row in enumerate(rows):
        event, fact = told[row], facts[row]
        is_bare = _has_no_domain(event)
        carried = _carried(event, NAME_BYTES if is_bare else asked[row]["domain_at"])
        is_roomy = event["verb"] not in _ADDRESS_TYPES
        if not (carried or (is_roomy and asked[row]["domain_at"])) or not (fact["is_tracked"] or is_bare):
            continue
        slots[at], is_new = claim(
            index, mix(fact["source"], fact["server"] if is_bare else fact["destination"])
        )
        case, time = cases[slots[at]], event["flow"]["ts"]
        fresh[at] = is_new or abs(time - case["last_ts"]) > _FORGET_SECONDS
        kept = 0.0 if fresh[at] else fading(case, time, _TUNNEL_HALF_LIFE)
        if fresh[at]:
            case["last_ts"], case["seen"][:] = time, 0
        novel = is_novel(case["seen"], event["whole_name"])
        counts[0, at] = case["lookups"] = case["lookups"] * kept + 1
        counts[1, at] = case["novel"] = case["novel"] * kept + novel
        counts[2, at] = case["carried"] = case["carried"] * kept + novel * carried
        counts[3, at] = case["roomy"] = case["roomy"] * kept + novel * is_roomy
        counts[4, at] = case["missing"] = case["missing"] * kept + novel * (event["code"] == NO_SUCH_NAME)
        counts[5, at] = case["spelt"] = case["spelt"] * kept + novel * asked[row]["domain_at"]


class Tunnels:
    """A host asks for ever new, long names of one domain, and doesn't connect to what it is told."""

    kind = Kind(
        "dns", CONTROL, "dns_tunnel", "T1071.004", conclusive=True, ground=LOOKUPS, noun="lookup", rank=3
    )

    def __init__(self) -> None:
        self._cases = Cases(1 << 16, _TUNNEL)

    def parts(self) -> Mapping[str, Part]:
        return {"tunnels": self._cases}

    def find(self, activity: Activity) -> Iterable[Findings]:
        if not len(activity.told):
            return ()
        facts, told = activity.events.facts, activity.told
        wanted = lookups(activity) & ~facts["is_relayed"] & (facts["standing"] != TRUSTED)
        tally = Tally.of(wanted, len(_TUNNEL_COUNTS))
        _tunnels(self._cases.index, self._cases.rows, (told, activity.asked, facts), tally)
        tally = tally.in_cases
        total, novel, carried, roomy, missing, spelt = tally.counts
        facts, each = facts[tally.rows], carried / np.maximum(novel, 1e-3)
        # Search suffixes make failing names, much of them short labels. A CDN's names lead to connections.
        is_doubtful = (missing * 2 > novel) & ((novel < 4 * _TUNNEL_NAMES) | (carried < 0.85 * spelt))
        is_long = np.where(is_doubtful, each >= 20, (each >= _LEAST_LABEL) | (roomy * 2 > novel))
        fits = is_long & (novel * 4 >= total) & (facts["visits"] * 10 < novel)
        is_lead = fits & (novel >= _TUNNEL_NAMES / 2) & (facts["standing"] < POPULAR)
        is_lead |= fits & (novel >= 10 * _TUNNEL_NAMES) & (each >= 40)
        is_rare = (facts["is_rare"] | ~facts["is_tracked"]) & (facts["standing"] < KNOWN)
        is_alert = fits & is_rare & (novel >= _TUNNEL_NAMES) & ((facts["standing"] != LOCAL) | (each >= 40))
        levels, scores = level_of(is_lead, is_alert), score_of(novel, _TUNNEL_NAMES)
        evidence = {
            "distinct_names": Measure(novel.round(), "{:,.0f} different names lately"),
            "name_bytes": Measure(each.round(), "each carries about {:.0f} bytes"),
            "sharing_hosts": Measure(np.maximum(facts["hosts"], 1), ""),
        }
        doubts = first_of({Doubt.WELL_KNOWN: facts["standing"] >= KNOWN, Doubt.COMMON: ~is_rare})
        scores *= np.where(is_alert, 1, strangeness(facts))
        return self._cases.report(
            self.kind,
            activity,
            activity.events,
            tally,
            levels,
            scores,
            evidence,
            doubts=doubts,
            exhibit=_asked(told, tally),
        )


@lean
def _runs(
    index: Index,
    cases: Records,
    seen: tuple[Records, Records, NDArray[np.float32]],
    tally: Tally,
) -> None:
    (told, facts, made_up), (rows, slots, fresh, counts) = seen, tally
    for at, row in enumerate(rows):
        flow = told[row]["flow"]
        key, time = mix(flow["src"][0], flow["src"][1]), flow["ts"]
        if told[row]["code"] != NO_SUCH_NAME:
            slot = find(index, key)
            if slot >= 0:
                cases[slot]["tried"] += 1
            continue
        # A resolver asks again what its client did. The two rows come in either order.
        slot = find(index, facts[row]["server"])
        if facts[row]["server"] != key and slot >= 0:
            cases[slot]["relayed"] += 1
        slots[at], is_new = claim(index, key)
        case = cases[slots[at]]
        fresh[at] = is_new or abs(time - case["last_ts"]) > 12 * _GENERATED_HALF_LIFE
        kept = 0.0 if fresh[at] else fading(case, time, _GENERATED_HALF_LIFE)
        if fresh[at]:
            case["last_ts"] = time
        counts[0, at] = case["tried"] = case["tried"] * kept + 1
        counts[1, at] = case["missing"] = case["missing"] * kept + 1
        counts[2, at] = case["made_up"] = case["made_up"] * kept + made_up[at]
        counts[3, at] = case["relayed"] = case["relayed"] * kept


class GeneratedNames:
    """Most of the unknown domains that a host tries don't exist, and they read as if a program made them up."""

    kind = Kind(
        "dns",
        CONTROL,
        "generated_names",
        "T1568.002",
        conclusive=True,
        ground=FAILED_LOOKUPS,
        noun="failed lookup",
        rank=2,
    )

    def __init__(self, names: Names) -> None:
        self._names, self._cases = names, Cases(1 << 15, _GENERATED)

    def parts(self) -> Mapping[str, Part]:
        return {"generated names": self._cases}

    def find(self, activity: Activity) -> Iterable[Findings]:
        if not len(activity.told):
            return ()
        facts, told = activity.events.facts, activity.told
        # Each domain counts once: a second lookup of it is tracked.
        tally = Tally.of(lookups(activity) & (facts["standing"] == UNKNOWN) & ~facts["is_tracked"], 4)
        made_up, failed = np.zeros(len(tally.rows), np.float32), told["code"][tally.rows] == NO_SUCH_NAME
        if len(rows := tally.rows[failed]):
            made_up[failed] = self._names.generated(told["name"][rows], activity.asked[rows])
        _runs(self._cases.index, self._cases.rows, (told, facts, made_up), tally)
        tally = tally.in_cases
        tried, missing, made_up, relayed = tally.counts
        own, share = missing - relayed, made_up / missing
        is_run = (own * 2 > tried) & (own >= _GENERATED_NAMES * 2 / 3)
        # Names from a word list look ordinary one at a time, so it takes more of them.
        is_alert = is_run & (
            own >= np.where(share >= 0.6, 1, np.where(share >= 0.3, 2, 4)) * _GENERATED_NAMES
        )
        levels, scores = level_of(is_run, is_alert), score_of(own, _GENERATED_NAMES)
        evidence = {
            "missing_domains": Measure(own.round(), "{:,.0f} unknown domains lately that don't exist"),
            "generated_share": Measure(share.astype(np.float64).round(2), "{:.0%} read as made up"),
        }
        # The resolver is one peer, under the first of the names.
        return self._cases.report(
            self.kind,
            activity,
            activity.events,
            tally,
            levels,
            scores,
            evidence,
            one_name=True,
            exhibit=_asked(told, tally),
        )
