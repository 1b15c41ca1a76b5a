"""Flows in, findings out: the one loop behind every command, the API, the cluster and training."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nidplug.alerts.alert import Alert
from nidplug.alerts.finding import Findings, Listener, merged
from nidplug.base.prefetch import prefetched
from nidplug.base.sieve import Sieve
from nidplug.base.stored import Part
from nidplug.base.table import Table
from nidplug.counts import Counts
from nidplug.features.distortions import Repeated, Repeats
from nidplug.features.sets import InputStream
from nidplug.features.stream import Features
from nidplug.flows import Flows, Records, in_steps
from nidplug.judges.activity import Activity
from nidplug.judges.beacons import Beacons
from nidplug.judges.budget import Budget
from nidplug.judges.flows import FlowJudge
from nidplug.judges.judge import Judge
from nidplug.judges.known import Known
from nidplug.judges.scorer import Scorer, Verdicts
from nidplug.judges.site import Site
from nidplug.settings import DEFAULT_SCALE
from nidplug_engines.cpu import cores

_STEP = 16384  # flows at a time: each step costs the judges a few milliseconds, and a GPU wants full batches


class Step(NamedTuple):
    flows: Flows
    """As they were read, each with its verdict."""
    verdicts: Verdicts
    distinct: Flows
    """Less the rows that repeat a flow, and with their names. The rest is of these."""
    features: Features
    distinct_verdicts: Verdicts
    notes: Records


class _Prepared(NamedTuple):
    activity: Activity
    flows: Flows | None = None
    """None for a step of events alone."""
    features: Features | None = None
    repeated: Repeated | None = None
    verdicts: Verdicts | None = None
    """The flow model's, before they are vetted."""


def _grow(owners: Iterable[Judge | FlowJudge | Site], scale: int) -> None:
    """Their tables follow the context's, which tell a large site from a flood."""
    for part in (part for owner in owners for part in owner.parts().values()):
        if isinstance(part, Table | Sieve):
            part.grow(scale)


class Detector:
    """Follows one sensor's flows, and tells its listener what the judges find."""

    def __init__(
        self,
        scorer: Scorer,
        site: Site,
        listener: Listener | None = None,
        counts: Counts | None = None,
        judges: Sequence[Judge] = (),
        most_scale: int = DEFAULT_SCALE,
    ) -> None:
        """`judges` sit beside the flow judge. Without a listener there are only verdicts."""
        self.listener, self.counts, self._judges, self._site = listener, counts or Counts(), judges, site
        self._features, self._repeats = (
            InputStream(scorer.model.feature_set, scorer.model.features, most_scale),
            Repeats(),
        )
        self._flow_judge = FlowJudge(scorer, self.counts)
        self.known: Known | None = None

    @property
    def scorer(self) -> Scorer:
        return self._flow_judge.scorer

    def parts(self) -> dict[str, Part]:
        """Its memory, for a checkpoint."""
        others = {name: part for judge in self._judges for name, part in judge.parts().items()}
        others |= {**self._site.parts(), "repeats": self._repeats}
        return {**self._features.parts(), **self._flow_judge.parts(), **others}

    def adopt(self, scorer: Scorer) -> None:
        """Go on with another model of the same feature set. The context stays."""
        self._features.select(scorer.model.features)
        self._flow_judge.adopt(scorer)
        for judge in self._judges:
            if isinstance(judge, Beacons):
                judge.reader = scorer.beats

    def _prepared(self, batches: Iterable[Flows]) -> Iterator[_Prepared]:
        for flows in batches:
            if flows.events is not None:
                if activity := self._site.hold(
                    replace(flows, events=self._repeats.distinct_events(flows.events))
                ):
                    yield _Prepared(activity)
                continue
            for step in self._steps(flows):
                repeated = self._repeats.among(step.records, self.counts)
                own = step.take(np.flatnonzero(~repeated.repeats)) if repeated.repeats.any() else step
                features = self._features.extract(own.records, own.details)
                if features.growth:
                    _grow([self._site], features.growth.scale)
                yield _Prepared(self._site.see(own), step, features, repeated)

    def _steps(self, flows: Flows) -> Iterator[Flows]:
        start = 0
        while left := min(len(flows) - start, self._features.until_mark):
            yield flows.cut(start, start := start + min(left, _STEP))

    def _with_verdicts(self, steps: Iterable[_Prepared], budget: Budget | None) -> Iterator[_Prepared]:
        for step in steps:
            if step.features is None:
                yield step
                continue
            given = self.known.verdicts(step.activity.flows.flows.records) if self.known else None
            yield step._replace(verdicts=given or self._flow_judge.verdicts(step.features, budget))

    def _tell(self, activity: Activity, found: list[Findings]) -> list[Alert]:
        """`found` are the flow judge's."""
        for findings in found:
            activity.note(findings)
        for findings in (findings for judge in self._judges for findings in judge.find(activity)):
            activity.note(findings)
            found += [findings] if len(findings) else []
        if not (found and self.listener):
            return []
        return self.listener.add(found[0] if len(found) == 1 and found[0].earlier is None else merged(found))

    def run(
        self,
        batches: Iterable[Flows],
        on_step: Callable[[Step], object] = lambda _: None,
        budget: Budget | None = None,
        threaded: bool = False,
    ) -> list[Alert]:
        """The listener's alerts. If `threaded`, each stage runs ahead of the next, with the same results."""
        batches = in_steps(batches, _STEP) if threaded else batches
        # On two cores a fourth thread would only make the others wait.
        steps = self._prepared(prefetched(batches, 1) if threaded and cores() > 2 else batches)
        steps = self._with_verdicts(prefetched(steps, 1) if threaded else steps, budget)
        if threaded and not self.scorer.engine.on_gpu:  # where one thread must drive both networks
            steps = prefetched(steps, 1)
        alerts: list[Alert] = []
        for activity, flows, features, repeated, verdicts in steps:
            if flows is None or features is None or repeated is None or verdicts is None:
                alerts += self._tell(activity, [])
                continue
            if features.growth:
                _grow((*self._judges, self._flow_judge), features.growth.scale)
                self.counts.crowded += features.growth.is_full
            seen = activity.flows
            found, cleared = self._flow_judge.vet(activity, features, verdicts)
            alerts += self._tell(activity, found)
            if self.listener:
                alerts += self.listener.advance(features.clock)
            cleared &= activity.called[seen.places] == 0
            verdicts = self._flow_judge.settle(verdicts, cleared, features.interim)
            self.counts.flows += flows.finished
            self.counts.evictions += features.evictions
            self.counts.unplaced += int(
                np.count_nonzero(~(seen.facts["from_inside"] | seen.facts["to_inside"]))
            )
            of_all = Verdicts(*self._repeats.spread(repeated, verdicts.scores, verdicts.classes))
            on_step(Step(flows, of_all, seen.flows, features, verdicts, activity.notes))
        return alerts

    def drain(self) -> list[Alert]:
        """Judges the events that wait for the flows' clock, when no more flows are at hand."""
        activity = self._site.drain()
        return self._tell(activity, []) if activity else []

    def judge(self, batches: Iterable[Flows], threaded: bool = False) -> tuple[Verdicts, list[Alert]]:
        """As `run`, with the verdicts on all of the flows."""
        parts = [Verdicts(np.empty(0, np.float32), np.empty(0, np.int16))]
        alerts = self.run(batches, lambda step: parts.append(step.verdicts), threaded=threaded)
        scores, classes = (
            np.concatenate([p.scores for p in parts]),
            np.concatenate([p.classes for p in parts]),
        )
        return Verdicts(scores, classes), alerts
