"""What a worker runs. It writes nothing and changes no argument, so a task whose worker dies can simply run again.

A sensor's days are judged side by side. Their findings then go, in order, to the one set of incidents.
"""

from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, field, replace

from nidplug.alerts.alert import Alert, latest
from nidplug.alerts.desk import Desk
from nidplug.alerts.finding import Findings, Listener
from nidplug.alerts.policy import Policy
from nidplug.cluster.errors import ClusterError
from nidplug.cluster.parts import Part
from nidplug.counts import Counts
from nidplug.errors import InputError
from nidplug.features.clocks import Clock
from nidplug.judges.scorer import Scorer
from nidplug.model import Model
from nidplug.sensor import new_detector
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
    """Of one part."""

    alerts: list[Alert]
    counts: Counts
    notes: Notes
    refusal: InputError | None = None
    leads: list[Alert] = field(default_factory=list)


@dataclass
class Recording:
    """A listener that keeps what it hears for a later one."""

    heard: list[Findings | Clock] = field(default_factory=list)

    def add(self, findings: Findings) -> list[Alert]:
        self.heard.append(findings)
        return []

    def advance(self, clock: Clock) -> list[Alert]:
        self.heard.append(clock)
        return []


Progress = tuple[Desk, list[Outcome]]
"""A sensor, after its first parts."""


def _judge(part: Part, job: Job, listener: Listener) -> Outcome:
    if missing := next((path for path in (*part.warm_up, *part.paths) if not path.exists()), None):
        raise ClusterError(f"a worker can't see {missing}: every machine needs the logs at the same path")
    detector, notes = new_detector(job.scorer(), job.policy), Notes(job.model.needs_details, events=True)
    with suppress(InputError):
        detector.run(read_logs(list(part.warm_up), Notes(notes.details, events=True)), threaded=True)
        detector.drain()
    detector.listener, before = listener, replace(detector.counts)
    try:
        alerts = detector.run(read_logs(list(part.paths), notes), threaded=True) + detector.drain()
    except InputError as refusal:
        return Outcome([], Counts(), notes, refusal)
    return Outcome(alerts, detector.counts - before, notes)


def score_first(part: Part, job: Job, sensor: str) -> Progress:
    desk = Desk(job.policy, Counts(), sensor, live=False)
    return desk, [_judge(part, job, desk)]


def judge_later(part: Part, job: Job) -> tuple[Recording, Outcome]:
    recording = Recording()
    return recording, _judge(part, job, recording)


def carry_on(progress: Progress, judged: tuple[Recording, Outcome]) -> Progress:
    desk, (recording, outcome) = deepcopy(progress[0]), judged
    alerts: list[Alert] = []
    for heard in recording.heard:
        alerts += desk.add(heard) if isinstance(heard, Findings) else desk.advance(heard)
    return desk, [*progress[1], replace(outcome, alerts=alerts)]


def finish(progress: Progress) -> list[Outcome]:
    """The first outcome gets what is the whole sensor's: the alerts, and the counts of the alert layer."""
    desk, (first, *rest) = deepcopy(progress[0]), progress[1]
    incidents, leads = desk.incidents, desk.leads
    alerts = latest([alert for outcome in progress[1] for alert in outcome.alerts] + incidents.updates())
    whole = replace(
        first, alerts=alerts, leads=latest(leads.updates()), counts=first.counts + incidents.counts
    )
    return [whole, *(replace(outcome, alerts=[]) for outcome in rest)]
