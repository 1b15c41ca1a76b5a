"""The judge of beacons. A model reads each steady conversation's rhythm; rules say when that is worth an alert."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from nidplug.alerts import finding
from nidplug.alerts.classes import CONTROL
from nidplug.alerts.doubts import Doubt, first_of
from nidplug.alerts.finding import Findings, Kind, Measure
from nidplug.base.stored import Part
from nidplug.events import REQUEST
from nidplug.features.per_flow import APPLICATION, PORT_KIND, TO_LOGIN, UPKEEP, WEB
from nidplug.flows import HTTP, TCP, TLS, UDP, Records
from nidplug.judges import rhythms
from nidplug.judges.activity import Activity, Seen, strangeness
from nidplug.judges.beat_features import jitter_of
from nidplug.judges.cases import Cases, Tally, level_of
from nidplug.judges.dns import NO_SUCH_NAME, lookups
from nidplug.judges.rhythms import CALLS, LOOK, LOOKUPS, POOLED, REQUESTS
from nidplug.names.table import KNOWN, LOCAL, NO_NAME, POPULAR, SERVICE, TRUSTED, UNKNOWN

_ENOUGH_BEATS, _MANY_BEATS = 25, 200
_SLOWEST_SECONDS = 1320.0  # a median gap of 15 minutes' beacon, with jitter
_SOON_SECONDS, _LATE_SECONDS = 1800.0, 2.25 * 3600
_LEAD_SECONDS, _LEAD_JITTER, _LEAD_BELIEF = 600.0, 0.5, 0.5
_TIMER_JITTER = 0.05
_TECHNIQUES = {REQUESTS: "T1071.001", LOOKUPS: "T1071.004"}
_NOUNS = {REQUESTS: "request", LOOKUPS: "lookup"}


class Reader(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def threshold(self) -> float: ...

    def score(self, looks: Records) -> NDArray[np.float32]:
        """The probability that each is an implant's."""


def _is_web(services: NDArray[np.uint8]) -> NDArray[np.bool_]:
    found: NDArray[np.bool_] = (services == HTTP) | (services == TLS)
    return found


def levels_of(looks: Records, beliefs: NDArray[np.float32], threshold: float) -> NDArray[np.uint8]:
    """Of steady looks."""
    return _weigh(looks, beliefs, threshold)[0]


def _weigh(
    looks: Records, beliefs: NDArray[np.float32], threshold: float
) -> tuple[NDArray[np.uint8], NDArray[np.uint8]]:
    """The level of each, and what kept it from an alert."""
    fact, jitter = looks["fact"], jitter_of(looks)
    is_regular = (jitter <= _LEAD_JITTER) & (PORT_KIND[looks["port"]] != UPKEEP) & (looks["of"] != POOLED)
    # Within the site, everything polls its servers. One host alone that polls a web or unknown port is odder.
    is_odd = fact["is_rare"] & ~np.isin(PORT_KIND[looks["port"]], (TO_LOGIN, APPLICATION))
    is_lead = (beliefs >= _LEAD_BELIEF) | (
        is_regular & np.where(fact["to_inside"], is_odd, fact["range"] != SERVICE)
    )

    # An hour of polling a bare address is ordinary. A name that nobody knows, or one that is hidden, is not.
    is_web = _is_web(looks["service"])
    is_telling = (fact["standing"] == UNKNOWN) | (is_web & (fact["is_direct"] | (jitter > _TIMER_JITTER)))
    is_telling &= ~fact["to_inside"] & ~fact["unvouched"] & (looks["of"] <= REQUESTS)
    is_long = looks["seconds"] >= np.where(is_telling, _SOON_SECONDS, _LATE_SECONDS)
    is_long |= (fact["standing"] == UNKNOWN) & is_telling & (looks["beats"] >= _MANY_BEATS)
    # Ordinary programs keep exact time too, but few do so for hours with a place that nobody knows.
    is_strange = ((fact["standing"] == UNKNOWN) | fact["is_direct"]) & is_regular & ~fact["to_inside"]
    is_believed = beliefs >= np.where(
        is_strange & (looks["seconds"] >= _LATE_SECONDS), threshold / 2, threshold
    )
    doubts = first_of(
        {
            Doubt.UNCHECKED: fact["unchecked"],
            Doubt.WELL_KNOWN: fact["standing"] >= KNOWN,
            Doubt.COMMON: ~fact["is_rare"],
            Doubt.INSIDE: fact["to_inside"] & ~(is_odd & is_believed),
            Doubt.TOO_SLOW: looks["period"] > _SLOWEST_SECONDS,
            Doubt.LIKE_POLLING: ~is_believed,
            Doubt.TOO_BRIEF: ~is_long | (looks["beats"] < _ENOUGH_BEATS),
        }
    )
    return level_of(is_lead & (looks["seconds"] >= _LEAD_SECONDS), doubts == 0), doubts


def _beats_before(looks: Records, times: NDArray[np.float64], at: int, is_earlier: bool) -> list[list[float]]:
    """The time, gap and size of each beat in the window of the look at this place."""
    found = []
    for look in looks[looks["at"] == at] if is_earlier else ():
        starts = times[at] - np.cumsum(look["gaps"][::-1], dtype=np.float64)[::-1] + look["gaps"]
        beats = np.stack([starts, look["gaps"], look["sent"] + look["received"]], axis=1)
        found += beats[look["gaps"] > 0][:-1].round(3).tolist()
    return found


def _with_web_technique(findings: Findings) -> Findings:
    records, kinds = findings.flows.records, findings.kinds
    # A one-sided tap identifies no protocol.
    is_web = _is_web(records["service"]) | (PORT_KIND[records["dst_port"]] == WEB)
    web_kinds = [kind._replace(technique=_TECHNIQUES[REQUESTS]) for kind in kinds]
    return replace(findings, kinds=[*kinds, *web_kinds], codes=findings.codes + is_web * len(kinds))


class Beacons:
    def __init__(self, reader: Reader) -> None:
        self.reader = reader
        # Apart, since the order in which a step's kinds of beats are taken must not decide what is evicted.
        self._cases = {of: Cases(1 << (17 if of == CALLS else 15), rhythms.RHYTHM) for of in range(4)}

    def parts(self) -> Mapping[str, Part]:
        return {f"rhythms {of}": cases for of, cases in self._cases.items()}

    def find(self, activity: Activity) -> Iterator[Findings]:
        def unfamiliar(facts: Records) -> NDArray[np.bool_]:
            is_doubted = (facts["standing"] < POPULAR) | facts["unchecked"]
            found: NDArray[np.bool_] = facts["is_tracked"] & is_doubted & ~facts["is_relayed"]
            return found

        records, facts = activity.flows.flows.records, activity.flows.facts
        # Within the site, lookups, time checks and the like are periodic by design.
        is_call = ((records["proto"] == TCP) | (records["proto"] == UDP)) & ~records["interim"]
        is_call &= unfamiliar(facts) & ~(facts["to_inside"] & (PORT_KIND[facts["port"]] == UPKEEP))
        calls = Tally.of(is_call, 1)
        yield from self._judge(activity, activity.flows, CALLS, calls)
        notes = activity.notes["beacon_doubt"]
        notes[(facts["standing"] == POPULAR) & ~facts["unchecked"]] = Doubt.WELL_KNOWN
        notes[facts["standing"] == TRUSTED] = Doubt.TRUSTED
        notes[facts["is_relayed"]] = Doubt.RELAYED
        rows = calls.rows[rhythms.may_pool(calls.counts[0])]
        is_call[:] = False
        is_call[rows] = True
        is_call &= (
            facts["is_rare"] & ~facts["to_inside"] & (facts["standing"] < KNOWN) & (facts["range"] != SERVICE)
        )
        yield from self._judge(activity, activity.flows, POOLED, Tally.of(is_call, 1))

        if len(told := activity.told):
            facts = activity.events.facts
            is_later = (told["kind"] == REQUEST) & (told["depth"] > 1)
            yield from self._judge(
                activity, activity.events, REQUESTS, Tally.of(is_later & unfamiliar(facts), 1)
            )
            # Lookups that lead to connections are judged there. Those that fail are a program's stale setting.
            is_alone = (facts["visits"] == 0) & (told["code"] != NO_SUCH_NAME) & (facts["standing"] != LOCAL)
            wanted = lookups(activity) & unfamiliar(facts) & is_alone & (facts["standing"] != NO_NAME)
            yield from self._judge(activity, activity.events, LOOKUPS, Tally.of(wanted, 1))

    def _judge(self, activity: Activity, seen: Seen, of: int, tally: Tally) -> list[Findings]:
        if not (count := len(tally.rows)):
            return []
        cases, scorer, looks = self._cases[of], self.reader, np.empty(count, LOOK)
        looks = looks[
            : rhythms.follow(cases.index, cases.rows, seen.flows.records, seen.facts, of, tally, looks)
        ]
        levels, scores = np.zeros(count, np.uint8), np.zeros(count, np.float32)
        measures, doubts = np.full((4, count), np.nan), np.zeros(count, np.uint8)
        if len(looks):
            steady = looks["is_steady"] & ((looks["switched"] > 0.05) | (of != POOLED))
            beliefs, doubts[looks["at"]] = np.zeros(len(looks), np.float32), Doubt.UNSTEADY
            if steady.any():
                beliefs[steady] = scorer.score(looks[steady])
            rhythms.believe(cases.rows, tally.slots, looks, beliefs)
            if len(looks := looks[steady]):
                at, beliefs = looks["at"], beliefs[steady]
                levels[at], doubts[at] = _weigh(looks, beliefs, scorer.threshold)
                # The model has seen few slow beacons, so a lead's destination counts for as much as its rhythm.
                scores[at] = np.where(
                    doubts[at] == 0, beliefs, (0.4 + 0.6 * beliefs) * strangeness(looks["fact"])
                )
                measures[:, at] = looks["period"], jitter_of(looks), looks["beats"], looks["fact"]["hosts"]
                if of == CALLS:
                    activity.notes["belief"][tally.rows[at]] = beliefs
            if of == CALLS:
                activity.notes["beacon_doubt"][tally.rows] = doubts
        evidence = {
            "period_seconds": Measure(measures[0].round(2), ""),
            "jitter": Measure(measures[1].round(3), ""),
            "steady_beats": Measure(measures[2], ""),
            "sharing_hosts": Measure(measures[3], ""),
        }
        technique, ground = _TECHNIQUES.get(of, "T1071"), finding.LOOKUPS if of == LOOKUPS else finding.TIMING
        kind = Kind(scorer.name, CONTROL, "beacon", technique, True, ground, _NOUNS.get(of, "flow"))
        beats = partial(_beats_before, looks, seen.flows.records["ts"][tally.rows])
        found = cases.report(
            kind,
            activity,
            seen,
            tally,
            levels,
            scores,
            evidence,
            yields=True,
            pooled=of == POOLED,
            doubts=doubts,
            exhibit=beats,
        )
        return found if of in _TECHNIQUES else list(map(_with_web_technique, found))
