"""Flows in, verdicts and alerts out: the one path of every sensor and file."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from nidplug.alerts.alert import Alert
from nidplug.alerts.incidents import Incidents
from nidplug.alerts.site import Site
from nidplug.base.prefetch import prefetched
from nidplug.features.sets import InputStream
from nidplug.features.stream import Features
from nidplug.features.windows import Windows
from nidplug.flows import Flows, Records
from nidplug.judges.budget import Budget
from nidplug.judges.scorer import Scorer, Verdicts

# Flows at a time. On a CPU their features should stay in the cache; a GPU wants full batches for both its lanes.
_CPU_STEP, _GPU_STEP = 5000, 16384


@dataclass(frozen=True)
class Result:
    verdicts: Verdicts
    alerts: list[Alert]
    """Incidents that these flows opened, and the last state of any that they ended."""


class Detector:
    """Follows one stream of flows."""

    def __init__(self, scorer: Scorer, site: Site | None = None) -> None:
        self.scorer = scorer
        self.flows = self.flagged = 0
        self.features = InputStream(scorer.model.feature_set, scorer.model.features)
        self.incidents = Incidents(scorer, site or Site())
        self.windows = Windows(len(scorer.model.features))

    def tables(self) -> dict[str, Records]:
        """All of the detector's memory, uncopied, for a checkpoint to read or fill."""
        owners = {
            "context": self.features.own.tables(),
            "windows": self.windows.tables(),
            "incidents": self.incidents.tables(),
        }
        return {
            f"{owner}.{name}": table for owner, tables in owners.items() for name, table in tables.items()
        }

    def adopt(self, scorer: Scorer) -> None:
        """Go on with another model. Context and open incidents stay."""
        model = scorer.model
        if model.inputs_name != self.scorer.model.inputs_name:
            self.features.choose(model.feature_set, model.features)
            self.windows = Windows(len(model.features))
        self.scorer = scorer
        self.incidents.adopt(scorer)

    def _steps(self, flows: Flows) -> Iterator[tuple[Flows, Features]]:
        size = _GPU_STEP if self.scorer.engine.on_gpu else _CPU_STEP
        # Evenly, since a short last step costs nearly as much.
        if not self.scorer.engine.on_gpu and len(flows) > size:
            size = math.ceil(len(flows) / math.ceil(len(flows) / size))
        for step in flows.steps(size):
            yield step, self.features.extract(step.records, step.details)

    def _conclude(self, flows: Flows, features: Features, budget: Budget | None = None) -> Result:
        verdicts = self.scorer.judge(features, self.windows, budget)
        self.flows += flows.finished
        self.flagged += int(np.count_nonzero(verdicts.classes * ~features.interim))
        return Result(verdicts, self.incidents.add(flows, features, verdicts))

    def process(self, flows: Flows, budget: Budget | None = None) -> Result:
        return combined(self._conclude(*step, budget) for step in self._steps(flows))

    def process_all(self, batches: Iterable[Flows]) -> Iterator[tuple[Flows, Result]]:
        """The same results, with reading, features and the model each in a thread of its own."""
        steps = (step for flows in prefetched(batches, 1) for step in self._steps(flows))
        return ((flows, self._conclude(flows, features)) for flows, features in prefetched(steps, 3))


def combined(results: Iterable[Result]) -> Result:
    parts = [Result(Verdicts(np.empty(0, np.float32), np.empty(0, np.int16)), []), *results]
    scores, classes = (
        np.concatenate([getattr(part.verdicts, name) for part in parts]) for name in ("scores", "classes")
    )
    return Result(Verdicts(scores, classes), [alert for part in parts for alert in part.alerts])
