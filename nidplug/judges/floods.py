"""The judge of floods that are spread over a network, so that no one host gets enough to show it."""

from collections.abc import Iterable, Mapping

import numpy as np

from nidplug.alerts.classes import FLOOD, QUIET_SECONDS
from nidplug.alerts.finding import Findings, Kind, Measure
from nidplug.base.addresses import network_half
from nidplug.base.jit import lean
from nidplug.base.stored import Part
from nidplug.base.table import Index, claim, mix
from nidplug.flows import Records
from nidplug.judges.activity import Activity
from nidplug.judges.cases import Cases, Tally, case_of, level_of, score_of
from nidplug.judges.counters import SKETCH, is_novel

_HALF_LIFE, _USUAL_HALF_LIFE = 5.0, 3600.0
_SECONDS = _HALF_LIFE / np.log(2)  # that a fading count covers
_ENOUGH_RATE, _SURE_RATE, _FAR_ABOVE = 40.0, 2000.0, 10
_COUNTS = ("flows", "sources", "targets", "alike")
_NETWORK = case_of(
    *((name, "f8") for name in ("last_ts", "flood_ts")),
    *((name, *SKETCH) for name in ("seen_sources", "seen_targets")),
    *((name, "f4") for name in (*_COUNTS, "usual")),
    *((name, "u2") for name in ("src_port", "dst_port")),
)


@lean
def _count(index: Index, cases: Records, records: Records, facts: Records, tally: Tally) -> None:
    rows, slots, fresh, counts = tally
    for at, row in enumerate(rows):
        flow, time = records[row], records[row]["ts"]
        network = mix(network_half(flow["dst"], 0), network_half(flow["dst"], 1))
        slots[at], is_new = claim(index, mix(network, flow["segment"]))
        case, passed = cases[slots[at]], time - cases[slots[at]]["last_ts"]
        if is_new or abs(passed) > 24 * _USUAL_HALF_LIFE:
            case["last_ts"], case["flood_ts"], case["flows"], case["usual"], passed = time, -np.inf, 0, 0, 0.0
        # What is usual follows the rate slowly, so a flood stands out for minutes, and its case then lasts.
        if passed > 0:
            case["usual"] += (case["flows"] - case["usual"]) * (
                1 - 0.5 ** (min(passed, _SECONDS) / _USUAL_HALF_LIFE)
            )
        kept = 0.5 ** (max(passed, 0) / _HALF_LIFE) * (case["flows"] > 0)
        is_alike = flow["src_port"] == case["src_port"] or flow["dst_port"] == case["dst_port"]
        case["src_port"], case["dst_port"], case["last_ts"] = (
            flow["src_port"],
            flow["dst_port"],
            max(case["last_ts"], time),
        )
        case["flows"] = case["flows"] * kept + 1
        case["sources"] = case["sources"] * kept + is_novel(case["seen_sources"], facts[row]["source"])
        case["targets"] = case["targets"] * kept + is_novel(case["seen_targets"], facts[row]["server"])
        case["alike"] = case["alike"] * kept + is_alike
        rate = case["flows"] / _SECONDS
        # A scanner is one source. The internet's noise is many, but on all ports.
        is_spread = case["sources"] * 4 > case["flows"] and case["targets"] * 3 > case["flows"]
        is_flood = is_spread and rate >= (_ENOUGH_RATE if case["alike"] * 2 > case["flows"] else _SURE_RATE)
        fresh[at] = time - case["flood_ts"] > QUIET_SECONDS and (is_flood or case["flows"] < 2)
        if is_flood:
            case["flood_ts"] = time
        counts[0, at], counts[1, at] = rate * is_flood, case["usual"] / _SECONDS


class SpreadFloods:
    kind = Kind("floods", FLOOD, "spread_flood", "T1498", conclusive=True, is_wide=True)

    def __init__(self) -> None:
        self._cases = Cases(1 << 12, _NETWORK)

    def parts(self) -> Mapping[str, Part]:
        return {"flooded networks": self._cases}

    def find(self, activity: Activity) -> Iterable[Findings]:
        records, facts = activity.flows.flows.records, activity.flows.facts
        tally = Tally.of((facts["received"] == 0) & ~facts["from_inside"] & ~facts["half_seen"], 2)
        if not len(tally.rows):
            return ()
        _count(self._cases.index, self._cases.rows, records, facts, tally)
        rate, usual = tally.counts
        is_flood = (rate > 0) & (rate >= _FAR_ABOVE * usual)
        evidence = {
            "flows_a_second": Measure(np.where(is_flood, rate.round(), np.nan), "lately {:,.0f} a second")
        }
        levels, scores = level_of(is_flood, is_flood), score_of(rate, _ENOUGH_RATE)
        return self._cases.report(
            self.kind, activity, activity.flows, tally, levels, scores, evidence, only=rate > 0
        )
