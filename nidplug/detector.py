"""Flows in, findings out: the one loop behind every command, the API, the cluster and training."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from nidplug.alerts.alert import Alert
from nidplug.alerts.finding import Listener
from nidplug.base.prefetch import prefetched
from nidplug.base.stored import Part
from nidplug.counts import Counts
from nidplug.features.sets import InputStream
from nidplug.features.stream import Features
from nidplug.flows import Flows
from nidplug.judges.budget import Budget
from nidplug.judges.flows import FlowJudge
from nidplug.judges.judge import Judge
from nidplug.judges.scorer import Scorer, Verdicts

# Flows at a time. On a CPU their features should stay in the cache; a GPU wants full batches for both its lanes.
_CPU_STEP, _GPU_STEP = 5000, 16384


class Step(NamedTuple):
    flows: Flows
    features: Features
    verdicts: Verdicts


class Detector:
    """Follows one sensor's flows, and tells its listener what the judges find."""

    def __init__(
        self,
        scorer: Scorer,
        listener: Listener | None = None,
        counts: Counts | None = None,
        judges: Sequence[Judge] = (),
    ) -> None:
        """`judges` sit beside the flow judge. Without a listener there are only verdicts."""
        self.listener, self.counts, self._judges = listener, counts or Counts(), judges
        self._features = InputStream(scorer.model.feature_set, scorer.model.features)
        self._flow_judge = FlowJudge(scorer, self.counts)

    @property
    def scorer(self) -> Scorer:
        return self._flow_judge.scorer

    def parts(self) -> dict[str, Part]:
        """Its memory, for a checkpoint."""
        others = {name: part for judge in self._judges for name, part in judge.parts().items()}
        return {**self._features.parts(), **self._flow_judge.parts(), **others}

    def adopt(self, scorer: Scorer) -> None:
        """Go on with another model of the same feature set. The context stays."""
        self._features.select(scorer.model.features)
        self._flow_judge.adopt(scorer)

    def _with_features(self, batches: Iterable[Flows]) -> Iterator[tuple[Flows, Features]]:
        for flows in batches:
            size = _GPU_STEP if self.scorer.engine.on_gpu else _CPU_STEP
            # Evenly, since a short last step costs nearly as much.
            if not self.scorer.engine.on_gpu and len(flows) > size:
                size = math.ceil(len(flows) / math.ceil(len(flows) / size))
            for step in flows.steps(size):
                yield step, self._features.extract(step.records, step.details)

    def run(
        self,
        batches: Iterable[Flows],
        on_step: Callable[[Step], object] = lambda _: None,
        budget: Budget | None = None,
        threaded: bool = False,
    ) -> list[Alert]:
        """The listener's alerts. If `threaded`, reading and features run ahead, with the same results."""
        steps = (
            prefetched(self._with_features(prefetched(batches, 1)), 3)
            if threaded
            else self._with_features(batches)
        )
        alerts: list[Alert] = []
        for flows, features in steps:
            verdicts = self._flow_judge.verdicts(features, budget)
            self.counts.flows += flows.finished
            self.counts.evictions += features.evictions
            if self.listener:
                found = self._flow_judge.findings(flows, features, verdicts)
                found += (findings for judge in self._judges for findings in judge.find(flows, features))
                alerts += (alert for findings in found for alert in self.listener.add(findings))
                alerts += self.listener.advance(features.clock)
            on_step(Step(flows, features, verdicts))
        return alerts

    def drain(self) -> list[Alert]:
        """Judges the events that wait for the flows' clock, when no more flows are at hand."""
        return []

    def judge(self, batches: Iterable[Flows], threaded: bool = False) -> tuple[Verdicts, list[Alert]]:
        """As `run`, with the verdicts on all of the flows."""
        parts = [Verdicts(np.empty(0, np.float32), np.empty(0, np.int16))]
        alerts = self.run(batches, lambda step: parts.append(step.verdicts), threaded=threaded)
        scores, classes = (
            np.concatenate([p.scores for p in parts]),
            np.concatenate([p.classes for p in parts]),
        )
        return Verdicts(scores, classes), alerts
