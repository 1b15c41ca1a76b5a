"""The judge of single flows: the screen settles the clear ones, the GLT the rest, and the evidence is then vetted."""

import time
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nidplug.alerts.classes import CLASSES, CONTROL, EXFILTRATION, FLOOD, SCAN
from nidplug.alerts.doubts import Doubt, first_of
from nidplug.alerts.finding import NEVER, Findings, Kind, Measure
from nidplug.base.jit import lean
from nidplug.base.padded import unpadded
from nidplug.base.stored import Part
from nidplug.base.table import Index, claim
from nidplug.counts import Counts
from nidplug.features.stream import Features
from nidplug.features.windows import Windows
from nidplug.flows import BY_PROXY, Flows, Records
from nidplug.judges.activity import Activity, Seen, strangeness
from nidplug.judges.budget import Budget
from nidplug.judges.cases import ALERT, Cases, Tally, case_of, level_of
from nidplug.judges.counters import fading
from nidplug.judges.held import Held
from nidplug.judges.scorer import Scorer, Verdicts, decide, unclear
from nidplug.judges.vetting import Flagged, Vetting, scans_in_a_crowd
from nidplug.model import Model

_CALLS = case_of(("last_ts", "f8"), ("flagged", "f4"))
_HALF_LIFE, _FORGET_SECONDS = 6 * 3600.0, 30 * 86400.0
_CLEARED_RANK = 0.15  # of its score, as a lead
_PATIENCE = 10  # flagged flows of a conversation that nothing could make an alert


@lean
def _count(index: Index, cases: Records, records: Records, facts: Records, tally: Tally) -> None:
    for at, row in enumerate(tally.rows):
        tally.slots[at], is_new = claim(index, facts[row]["conversation"])
        case, end = cases[tally.slots[at]], records[row]["ts"] + records[row]["duration"]
        tally.fresh[at] = is_new or abs(end - case["last_ts"]) > _FORGET_SECONDS
        if tally.fresh[at]:
            case["last_ts"], case["flagged"] = end, 0
        tally.counts[0, at] = case["flagged"] = case["flagged"] * fading(case, end, _HALF_LIFE) + 1


class Vetted(NamedTuple):
    findings: list[Findings]
    cleared: NDArray[np.bool_]
    """The flagged flows that are not to stay so, unless another judge finds them."""


def _held_for(model: Model) -> Held:
    return Held(model.name, len(model.classes), model.most_held)


class FlowJudge:
    """Unlike other judges it has a verdict on every flow, which --scores and training want too."""

    def __init__(self, scorer: Scorer, counts: Counts) -> None:
        self.scorer, self._counts, self._held = scorer, counts, _held_for(scorer.model)
        self._windows = Windows(len(scorer.model.features), scorer.model.inputs_name)
        self._vetting, self._calls = Vetting(), Cases(1 << 15, _CALLS)

    def adopt(self, scorer: Scorer) -> None:
        if scorer.model.inputs_name != self.scorer.model.inputs_name:
            self._windows = Windows(len(scorer.model.features), scorer.model.inputs_name)
        self.scorer, self._held = scorer, _held_for(scorer.model)

    def parts(self) -> Mapping[str, Part]:
        return {
            "windows": self._windows,
            "held": self._held,
            "flagged calls": self._calls,
            **self._vetting.parts(),
        }

    def verdicts(self, features: Features, budget: Budget | None = None) -> Verdicts:
        scorer, model, counts = self.scorer, self.scorer.model, self._counts
        rows, plan = model.scaling.apply(features.inputs), None
        if scorer.screens:
            probabilities = scorer.screen.run(rows)
            wanted = unclear(probabilities, model.screen_band, model.threshold)
            plan = self._held.plan(features, probabilities, wanted)
            wanted[plan.rows[plan.is_held]] = False
            if budget:
                asking = np.flatnonzero(wanted)
                shed = asking[budget.grant(len(asking)) :]
                wanted[shed] = False
                counts.shed += len(shed)
        else:
            wanted = np.ones(len(rows), np.bool_)
            probabilities = np.empty((len(rows), len(model.classes)), np.float32)
        windows = self._windows.advance(features, rows, wanted)
        started = time.monotonic()
        probabilities[wanted] = scorer.run(windows)
        if budget:
            budget.spend(len(windows), time.monotonic() - started)
        if plan:
            self._held.share(plan, probabilities)
        verdicts = decide(probabilities, model.threshold)
        counts.passed_on += len(windows)
        return verdicts

    def vet(self, activity: Activity, features: Features, verdicts: Verdicts) -> Vetted:
        """The findings of the flagged flows. One that lacks its class's evidence is a lead's."""
        model, seen = self.scorer.model, activity.flows
        cleared, least = np.zeros(len(seen.flows), np.bool_), np.zeros(len(seen.flows), np.int16)
        plain, found = verdicts.classes > 0, []
        if not plain.any():
            return Vetted([], cleared)
        is_lead, doubts = cleared.copy(), activity.notes["flow_doubt"]
        self._rename_scans(seen, features, verdicts.classes)
        self._vetting.begin(seen, model.classes, verdicts.classes)
        for code in np.flatnonzero(np.bincount(verdicts.classes)[1:]) + 1:
            if (label := model.classes[code]) not in model.vetted or label not in CLASSES:
                continue
            rows = np.flatnonzero(verdicts.classes == code)
            against, least[rows] = self._vetting.rule_on(label, Flagged(seen, features, rows))
            doubts[rows] = first_of(against)
            is_lead[rows] = cleared[rows] = doubts[rows] > 0
            if label == EXFILTRATION:
                is_lead[rows] |= least[rows] == NEVER
            elif label == CONTROL and (own := (verdicts.classes == code) & ~cleared).any():
                plain &= ~own
                found += self._control(activity, Tally.of(own, 1), least, verdicts, cleared)
        plain &= ~cleared | (features["to_group"] == 0)  # not even a lead
        if len(rows := np.flatnonzero(plain)):
            flows, kinds = seen.flows, [Kind.usual(model.name, label) for label in model.classes]
            findings = Findings(
                Flows(flows.records, flows.uids, segments=flows.segments).take(rows),
                [*kinds, *(kind._replace(is_lead=True) for kind in kinds)],
                verdicts.classes[rows] + is_lead[rows] * len(kinds),
                verdicts.scores[rows] * np.where(is_lead[rows], _CLEARED_RANK, 1).astype(np.float32),
                focused=features["pair_recent"][rows] * 2 > features["source_recent"][rows],
                names=None if flows.named is None else unpadded(seen.names[rows]),
                places=seen.places[rows],
                outward=None if flows.named is None else flows.named["by"][rows] == BY_PROXY,
                least=least[rows] * ~is_lead[rows],
                doubts=doubts[rows],
                conversations=seen.facts["conversation"][rows],
            )
            found.append(findings)
        return Vetted(found, cleared)

    def _rename_scans(self, seen: Seen, features: Features, codes: NDArray[np.int16]) -> None:
        """Those that the model took for a flood."""
        model = self.scorer.model
        if not {FLOOD, SCAN} <= set(model.vetted) & set(model.classes):
            return
        if len(rows := np.flatnonzero(codes == model.classes.index(FLOOD))):
            codes[rows[scans_in_a_crowd(Flagged(seen, features, rows))]] = model.classes.index(SCAN)

    def _control(
        self,
        activity: Activity,
        tally: Tally,
        least: NDArray[np.int16],
        verdicts: Verdicts,
        cleared: NDArray[np.bool_],
    ) -> list[Findings]:
        """Each conversation makes its own case, or one that is doubtful would hide behind its host's alert."""
        seen, rows = activity.flows, tally.rows
        _count(self._calls.index, self._calls.rows, seen.flows.records, seen.facts, tally)
        flagged = tally.counts[0].round()
        levels = level_of(np.ones(len(rows), np.bool_), (flagged >= least[rows]) & (least[rows] < NEVER))
        kind, hosts = Kind.usual(self.scorer.model.name, CONTROL), seen.facts["hosts"][rows]
        evidence = {"sharing_hosts": Measure(np.where(hosts > 0, hosts, np.nan), "")}
        doubts = first_of({Doubt.LIKE_POLLING: least[rows] == NEVER, Doubt.TOO_FEW: levels < ALERT})
        scores = verdicts.scores[rows] * np.where(doubts == 0, 1, 0.7 * strangeness(seen.facts[rows]))
        found = self._calls.report(kind, activity, seen, tally, levels, scores, evidence, doubts=doubts)
        activity.notes["flow_doubt"][rows] = doubts * (levels < ALERT)
        cleared[rows] = (levels < ALERT) & (least[rows] == NEVER) & (flagged > _PATIENCE)
        return found

    def settle(self, verdicts: Verdicts, cleared: NDArray[np.bool_], interim: NDArray[np.bool_]) -> Verdicts:
        """A cleared flow keeps its rank among the others, below the threshold."""
        if cleared.any():
            scores = np.where(
                cleared, verdicts.scores * np.float32(self.scorer.model.threshold / 2), verdicts.scores
            )
            verdicts = replace(verdicts, scores=scores, classes=verdicts.classes * ~cleared)
            self._counts.cleared += int(np.count_nonzero(cleared & ~interim))
        self._counts.flagged += int(np.count_nonzero(verdicts.classes[~interim]))
        return verdicts
