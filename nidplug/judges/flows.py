"""The judge of single flows: the screen settles the clear ones, and the GLT the rest."""

import time
from collections.abc import Mapping

import numpy as np

from nidplug.alerts.finding import Findings, Kind
from nidplug.base.padded import unpadded
from nidplug.base.stored import Part
from nidplug.counts import Counts
from nidplug.features.stream import Features
from nidplug.features.windows import Windows
from nidplug.flows import BY_PROXY, Flows
from nidplug.judges.activity import Seen
from nidplug.judges.budget import Budget
from nidplug.judges.scorer import Scorer, Verdicts, decide, unclear


class FlowJudge:
    """Unlike other judges it has a verdict on every flow, which --scores and training want too."""

    def __init__(self, scorer: Scorer, counts: Counts) -> None:
        self.scorer, self._counts = scorer, counts
        self._windows = Windows(len(scorer.model.features), scorer.model.inputs_name)

    def adopt(self, scorer: Scorer) -> None:
        if scorer.model.inputs_name != self.scorer.model.inputs_name:
            self._windows = Windows(len(scorer.model.features), scorer.model.inputs_name)
        self.scorer = scorer

    def parts(self) -> Mapping[str, Part]:
        return {"windows": self._windows}

    def verdicts(self, features: Features, budget: Budget | None = None) -> Verdicts:
        scorer, model, counts = self.scorer, self.scorer.model, self._counts
        rows = model.scaling.apply(features.inputs)
        if scorer.screens:
            probabilities = scorer.screen.run(rows)
            wanted = unclear(probabilities, model.screen_band, model.threshold)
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
        verdicts = decide(probabilities, model.threshold)
        counts.passed_on += len(windows)
        counts.flagged += int(np.count_nonzero(verdicts.classes[~features.interim]))
        return verdicts

    def findings(self, seen: Seen, features: Features, verdicts: Verdicts) -> list[Findings]:
        """The flagged flows."""
        if not len(rows := np.flatnonzero(verdicts.classes)):
            return []
        model = self.scorer.model
        name, flows = model.name, seen.flows
        return [
            Findings(
                Flows(flows.records, flows.uids, segments=flows.segments).take(rows),
                [Kind.usual(name, label) for label in model.classes],
                verdicts.classes[rows],
                verdicts.scores[rows],
                focused=features["pair_recent"][rows] * 2 > features["source_recent"][rows],
                names=None if flows.named is None else unpadded(seen.names[rows]),
                places=seen.places[rows],
                outward=None if flows.named is None else flows.named["by"][rows] == BY_PROXY,
            )
        ]
