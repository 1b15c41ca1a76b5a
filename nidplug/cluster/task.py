"""What a worker runs. It writes nothing, so a task whose worker dies can simply run again."""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from nidplug.alerts.alert import Alert, latest
from nidplug.alerts.site import Site
from nidplug.cluster.errors import ClusterError
from nidplug.cluster.parts import Part
from nidplug.counts import Counts
from nidplug.detector import Detector
from nidplug.errors import InputError
from nidplug.judges.scorer import Scorer
from nidplug.model import Model
from nidplug.sources.logs.read import read_log, read_logs
from nidplug.sources.reading import MOST_NAMED, Reading


@dataclass
class Notes(Reading):
    """Keeps its warnings for the user's terminal, since nobody reads a worker's."""

    named: list[tuple[str, str]] = field(default_factory=list)

    def skip(self, place: str, reason: str) -> None:
        self.skipped += 1
        if self.skipped <= MOST_NAMED:
            self.named.append((place, reason))


@dataclass(frozen=True)
class Job:
    model: Model
    built_in: bool
    """Then each worker has its own copy, wherever nidplug is installed there."""
    engine: str
    screen: bool
    site: Site

    def detector(self) -> Detector:
        model = Model.load(None if self.built_in else self.model.folder)
        if replace(model, folder=self.model.folder) != self.model:
            raise ClusterError(f"a worker has another model at {model.folder}: give every machine the same")
        return Detector(Scorer(model, self.engine, self.screen), self.site)


@dataclass(frozen=True)
class Outcome:
    alerts: list[Alert]
    """The last state of each incident that opened or grew in the part."""
    carried: dict[str, Alert]
    """By id, the warm-up's incidents as it left them."""
    counts: Counts
    notes: Notes
    refusal: InputError | None


def start_of(path: Path) -> float | None:
    """About when a log was begun. A flow is logged after it ends, and some long after."""
    with suppress(InputError):  # it is named when its part is scored
        for flows in read_log(path, Notes()):
            if len(first := flows.records[:100]):
                return float(np.median(first["ts"] + first["duration"]))
    return None


def _states(detector: Detector, paths: tuple[Path, ...], notes: Notes) -> list[Alert]:
    notes.details = detector.scorer.model.needs_details
    batches = read_logs(list(paths), notes)
    states = [alert for _, result in detector.process_all(batches) for alert in result.alerts]
    return latest([*states, *detector.incidents.updates()])


def score_part(part: Part, job: Job) -> Outcome:
    if missing := next((path for path in (*part.warm_up, *part.paths) if not path.exists()), None):
        raise ClusterError(f"a worker can't see {missing}: every machine needs the logs at the same path")
    detector, notes, carried = job.detector(), Notes(), {}
    with suppress(InputError):
        carried = {alert.id: alert for alert in _states(detector, part.warm_up, Notes())}
    before = Counts.of(detector)
    try:
        alerts = _states(detector, part.paths, notes)
    except InputError as refusal:
        return Outcome([], {}, Counts(), notes, refusal)
    return Outcome(alerts, carried, Counts.of(detector) - before, notes, None)
