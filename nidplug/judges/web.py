"""The judge of web requests: a scanner asks for path after path that isn't there."""

from collections.abc import Iterable, Mapping

from nidplug.alerts.classes import SCAN
from nidplug.alerts.finding import Findings, Kind, Measure
from nidplug.base.jit import lean
from nidplug.base.stored import Part
from nidplug.base.table import Index, claim, find, mix
from nidplug.events import METHODS, REQUEST
from nidplug.flows import Records
from nidplug.judges.activity import Activity
from nidplug.judges.cases import Cases, Tally, case_of, level_of, score_of
from nidplug.judges.counters import SKETCH, fading, is_novel
from nidplug.names.table import KNOWN

_MISSES = (400, 403, 404, 405, 410, 501)
_REDIRECTS = (301, 302, 307, 308)
_ODD_METHODS = (METHODS.index("PUT"), METHODS.index("OTHER"))
_ENOUGH_MISSES = 40
_HALF_LIFE = 1800.0
_PAIR = case_of(("last_ts", "f8"), ("seen", *SKETCH), ("misses", "f4"), ("hits", "f4"), ("probes", "?"))


@lean
def _count(
    index: Index,
    cases: Records,
    seen: tuple[Records, Records],
    tally: Tally,
) -> None:
    (told, facts), (rows, slots, fresh, counts) = seen, tally
    for at, row in enumerate(rows):
        event = told[row]
        key, time = mix(facts[row]["source"], facts[row]["destination"]), event["flow"]["ts"]
        is_miss = event["code"] in _MISSES
        if not (is_miss or event["code"] in _REDIRECTS):
            slot = find(index, key)
            if slot >= 0:
                cases[slot]["hits"] += 1
            continue
        slots[at], is_new = claim(index, key)
        case = cases[slots[at]]
        fresh[at] = is_new or abs(time - case["last_ts"]) > 4 * _HALF_LIFE
        kept = 0.0 if fresh[at] else fading(case, time, _HALF_LIFE)
        if fresh[at]:
            case["last_ts"], case["seen"][:], case["probes"] = time, 0, False
        # A server that redirects everything hides its misses. So does one that has moved, from a mere browser.
        case["probes"] |= event["verb"] in _ODD_METHODS
        weight = 1.0 if is_miss else 0.6 if case["probes"] else 0.25
        counts[0, at] = case["misses"] = case["misses"] * kept + weight * is_novel(
            case["seen"], event["path"]
        )
        counts[1, at] = case["hits"] = case["hits"] * kept


class WebScans:
    kind = Kind("web", SCAN, "web_scan", "T1595.003", conclusive=True, noun="request")

    def __init__(self) -> None:
        self._cases = Cases(1 << 15, _PAIR)

    def parts(self) -> Mapping[str, Part]:
        return {"web scans": self._cases}

    def find(self, activity: Activity) -> Iterable[Findings]:
        told, facts = activity.told, activity.events.facts
        if not len((tally := Tally.of((told["kind"] == REQUEST) & ~facts["is_relayed"], 2)).rows):
            return ()
        _count(self._cases.index, self._cases.rows, (told, facts), tally)
        tally = tally.in_cases
        facts, (misses, hits) = facts[tally.rows], tally.counts
        # Browsers are sent round by advertisers, and updaters try for files that a mirror lacks.
        is_famous = (facts["standing"] > KNOWN) & facts["from_inside"] & ~facts["to_inside"]
        fits = (misses > 2 * hits) & ~is_famous
        levels = level_of(fits & (misses >= _ENOUGH_MISSES / 2), fits & (misses >= _ENOUGH_MISSES))
        scores = score_of(misses, _ENOUGH_MISSES)
        evidence = {
            "missed_paths": Measure(misses.round(), "asked for {:,.0f} or more paths that aren't there")
        }
        return self._cases.report(self.kind, activity, activity.events, tally, levels, scores, evidence)
