"""What a worker runs. It writes nothing and changes no argument, so a task whose worker dies can simply run again.

A sensor's days may go through the flow model side by side. All that needs the site's past is done in one task.
"""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from nidplug.alerts.alert import Alert, latest
from nidplug.alerts.policy import Policy
from nidplug.cluster.errors import ClusterError
from nidplug.cluster.parts import Part
from nidplug.counts import Counts
from nidplug.detector import Step
from nidplug.errors import InputError
from nidplug.judges.known import Known
from nidplug.judges.scorer import Scorer
from nidplug.model import Model
from nidplug.sensor import Sensor, flow_detector
from nidplug.sources.logs.read import read_logs
from nidplug.sources.reading import Notes


@dataclass(frozen=True)
class Job:
    """Not the settings, whose URLs are no worker's business."""

    model: Model
    built_in: bool
    """Then each worker has its own copy, wherever nidplug is installed there."""
    engine: str
    screen: bool
    policy: Policy

    def scorer(self) -> Scorer:
        model = Model.load(None if self.built_in else self.model.folder)
        if replace(model, folder=self.model.folder) != self.model:
            raise ClusterError(f"a worker has another model at {model.folder}: give every machine the same")
        return Scorer(model, self.engine, self.screen)


@dataclass(frozen=True)
class Outcome:
    """Of one sensor."""

    alerts: list[Alert]
    counts: Counts
    notes: Notes
    refusal: InputError | None = None
    leads: list[Alert] = field(default_factory=list)


Judged = tuple[Known, int]
"""A day's verdicts, and how many flows went through the GLT."""


def _require_seen(paths: Iterable[Path]) -> None:
    if missing := next((path for path in paths if not path.exists()), None):
        raise ClusterError(f"a worker can't see {missing}: every machine needs the logs at the same path")


def judge_day(part: Part, job: Job) -> Judged | None:
    """The flow model's own verdicts, before any vetting. Bad input is named when the sensor reads it again."""
    _require_seen((*part.warm_up, *part.paths))
    scorer, found, passed_before = job.scorer(), [], 0
    scorer.model = replace(scorer.model, vetted=())
    detector, notes = flow_detector(scorer, job.policy), Notes(job.model.needs_details)

    def keep(step: Step) -> None:
        found.append(Known.of(step.distinct.records, step.distinct_verdicts))

    with suppress(InputError):
        detector.run(read_logs(list(part.warm_up), notes), threaded=True)
        passed_before = detector.counts.passed_on
    with suppress(InputError):
        detector.run(read_logs(list(part.paths), notes), keep, threaded=True)
    return (Known.joined(found), detector.counts.passed_on - passed_before) if found else None


def score_sensor(name: str, paths: list[Path], job: Job, days: Sequence[Judged | None]) -> Outcome:
    _require_seen(paths)
    sensor, notes = (
        Sensor(job.scorer(), job.policy, name, live=False),
        Notes(job.model.needs_details, events=True),
    )
    if judged := [day for day in days if day]:
        sensor.detector.known = Known.joined([known for known, _ in judged])
        sensor.counts.passed_on = sum(passed_on for _, passed_on in judged)
    try:
        alerts = sensor.score_all(read_logs(paths, notes))
    except InputError as refusal:
        return Outcome([], Counts(), notes, refusal)
    return Outcome(alerts, sensor.counts, notes, leads=latest(sensor.leads.updates()))
