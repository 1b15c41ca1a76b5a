"""The judge of pings. A real one has one size, and gets just that back."""

from collections.abc import Iterable, Mapping

import numpy as np

from nidplug.alerts.classes import CONTROL
from nidplug.alerts.finding import PINGS, Findings, Kind, Measure
from nidplug.base.jit import lean
from nidplug.base.stored import Part
from nidplug.base.table import Index, claim, mix
from nidplug.flows import ICMP, ICMP6, Records
from nidplug.judges.activity import Activity
from nidplug.judges.cases import Cases, Tally, case_of, level_of, score_of
from nidplug.judges.counters import fading
from nidplug.names.table import SERVICE, TRUSTED

_IS_ECHO = np.isin(np.arange(1 << 16), (8, 0, 128, 129))
_USUAL_BYTES = (16.0, 76.0)  # two programs' pings may share a flow, and average to anything between
_PADDING_BYTES, _LARGE_BYTES, _EXACT_BYTES = 20.0, 200.0, 2.0**24
_MONITOR_RATE, _MONITOR_WEIGHT = 2.0, 0.125  # pings a second; slower or unanswered ones count less
_SLOWEST_SECONDS = 2.0
_ENOUGH_PACKETS, _ENOUGH_BYTES, _ENOUGH_BULK = 60, 4000, 500_000
_HALF_LIFE, _FORGET_SECONDS = 6 * 3600.0, 7 * 86400.0
_PAIR = case_of(("last_ts", "f8"), *((name, "f4") for name in ("size", "packets", "bytes", "bulk")))


@lean
def _count(
    index: Index,
    cases: Records,
    seen: tuple[Records, Records],
    tally: Tally,
) -> None:
    (records, facts), (rows, slots, fresh, counts) = seen, tally
    for at, row in enumerate(rows):
        flow, fact = records[row], facts[row]
        asked, answered = max(flow["orig_pkts"], 1), max(flow["resp_pkts"], 1)
        size, back = fact["sent"] / asked, fact["received"] / answered
        is_usual = _USUAL_BYTES[0] <= size <= _USUAL_BYTES[1]
        # Lost pings shift an average, and Suricata counts the padding of a short frame.
        slack = 1 if asked == answered and size > _PADDING_BYTES else max(0.1 * size, _PADDING_BYTES)
        differs = flow["resp_pkts"] > 0 and abs(back - size) > slack
        varies = not is_usual and flow["orig_ip_bytes"] < _EXACT_BYTES and flow["orig_ip_bytes"] % asked != 0
        if not (differs or varies or size > _USUAL_BYTES[1]):
            continue
        slots[at], is_new = claim(index, mix(fact["source"], fact["server"]))
        case = cases[slots[at]]
        fresh[at] = is_new or abs(flow["ts"] - case["last_ts"]) > _FORGET_SECONDS
        kept = 0.0 if fresh[at] else fading(case, flow["ts"], _HALF_LIFE)
        if fresh[at]:
            case["last_ts"], case["size"] = flow["ts"], size
        is_odd = differs or varies or size != case["size"]
        is_brisk = asked > _MONITOR_RATE * flow["duration"] and not fact["failed"]
        bulk = (size >= _LARGE_BYTES) * fact["sent"] * (1 if is_brisk else _MONITOR_WEIGHT)
        bulk *= flow["duration"] < (asked - 1) * _SLOWEST_SECONDS
        case["size"] = size
        counts[0, at] = case["packets"] = case["packets"] * kept + is_odd * (
            flow["orig_pkts"] + flow["resp_pkts"]
        )
        counts[1, at] = case["bytes"] = case["bytes"] * kept + is_odd * (fact["sent"] + fact["received"])
        counts[2, at] = case["bulk"] = case["bulk"] * kept + bulk


class IcmpTunnels:
    kind = Kind("icmp", CONTROL, "icmp_tunnel", "T1095", conclusive=True, ground=PINGS)

    def __init__(self) -> None:
        self._cases = Cases(1 << 14, _PAIR)

    def parts(self) -> Mapping[str, Part]:
        return {"pings": self._cases}

    def find(self, activity: Activity) -> Iterable[Findings]:
        records, facts = activity.flows.flows.records, activity.flows.facts
        protos, types = records["proto"], records["src_port"]
        if not (is_icmp := (protos == ICMP) | (protos == ICMP6)).any():
            return ()
        is_echo = is_icmp & _IS_ECHO[types] & ~records["interim"] & (facts["standing"] != TRUSTED)
        # Pings from outside are the internet's noise, unless they are answered.
        tally = Tally.of(is_echo & (facts["from_inside"] | ~facts["failed"]), 3)
        _count(self._cases.index, self._cases.rows, (records, facts), tally)
        tally = tally.in_cases
        facts, (packets, carried, bulk) = facts[tally.rows], tally.counts
        enough = np.minimum(packets / _ENOUGH_PACKETS, carried / _ENOUGH_BYTES)
        # Large pings of one size test a link, unless they pour out to a stranger.
        to_stranger = facts["is_rare"] & ~facts["to_inside"]
        enough = np.maximum(enough, np.minimum(bulk / _ENOUGH_BULK, np.where(to_stranger, np.inf, 0.9)))
        levels = level_of(enough >= 0.5, (enough >= 1) & (facts["range"] < SERVICE))
        scores = score_of(enough, 1)
        evidence = {
            "ping_bytes": Measure(
                np.maximum(carried, bulk).round(), "{:,.0f} bytes or more in pings of unusual sizes"
            )
        }
        return self._cases.report(self.kind, activity, activity.flows, tally, levels, scores, evidence)
