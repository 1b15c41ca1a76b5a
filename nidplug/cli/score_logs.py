"""`nidplug score`, from logs to alerts: in this process, or on a cluster."""

import logging
import math
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

from nidplug.alerts.alert import Alert, latest
from nidplug.alerts.policy import Policy
from nidplug.base.memory import keep_for_reuse
from nidplug.base.text import counted
from nidplug.cli.progress import Bar, size_on_disk
from nidplug.counts import Counts
from nidplug.detector import Step
from nidplug.errors import InputError
from nidplug.history.store import Store
from nidplug.judges.scorer import Scorer
from nidplug.model import Model
from nidplug.sensor import DistinctIds, Sensor
from nidplug.service.state.checkpoint import SCORED, Checkpoint
from nidplug.service.state.keeping import keep
from nidplug.settings import Settings
from nidplug.sinks.files.json_lines import JsonLines
from nidplug.sources.logs.read import read_logs
from nidplug.sources.logs.sensors import by_sensor, sensor_names
from nidplug.sources.logs.stdin import STDIN, ended_by_signal
from nidplug.sources.reading import Reading

log = logging.getLogger(__name__)


def _tell_leads(leads: list[Alert], folder: Path | None) -> None:
    where = "; --out keeps them"
    if folder:
        (file := JsonLines(folder, True, "leads.jsonl")).write(leads)
        where = f", in {file.path}"
    if leads:
        log.info(f"{counted(len(leads), 'lead')} with too little evidence for an alert{where}")


def _finish(history: Store, checkpoint: Checkpoint, reading: Reading) -> None:
    history.write(trim_seconds=math.inf)
    checkpoint.when_saved += [history.note_saved, history.close]
    if history.failing or history.lost_flows:
        reading.skip(str(history.path), "it lacks some of these flows")


def score_here(
    logs: Sequence[list[Path]],
    checkpoint: Checkpoint,
    settings: Settings,
    model: Model,
    policy: Policy,
    reading: Reading,
) -> tuple[list[Alert], Counts]:
    paths, scorer = [path for some in logs for path in some], Scorer.of(model, settings)
    sensors, total = by_sensor(paths), size_on_disk(paths)
    names = sensor_names(list(sensors), settings.sensor_name)
    alerts: list[Alert] = []
    leads: list[Alert] = []
    refusals: list[InputError] = []
    counts, flows, distinct, distinct_leads = Counts(), 0, DistinctIds(), DistinctIds()
    keep_for_reuse()
    with ExitStack() as stack:
        bar, scores = stack.enter_context(Bar()), None
        if settings.scores:
            from nidplug.sinks.files.scores import ScoresFile  # slow to import

            scores = stack.enter_context(closing(ScoresFile(settings.scores)))
        history = (
            stack.enter_context(closing(Store(settings.state, settings, policy))) if settings.state else None
        )
        if STDIN in paths:
            stack.enter_context(ended_by_signal())

        def on_step(to_history: Callable[[Step], None], step: Step) -> None:
            nonlocal flows
            flows += len(step.flows)
            to_history(step)
            if scores:
                scores.write(step.flows, step.verdicts, model.classes)
            bar.show(reading.bytes_read, total, flows)

        for name, (folder, own) in zip(names, sensors.items(), strict=True):
            sensor = Sensor(scorer, policy, name, live=False)
            on_own_step = partial(on_step, keep(sensor, SCORED + folder, checkpoint, history))
            scored = checkpoint.positions.setdefault(SCORED + folder, {}) if settings.state else None
            try:
                alerts += distinct(sensor.score_all(read_logs(own, reading, scored), on_own_step), name)
            except InputError as refusal:
                if sensor.counts.flows:
                    raise
                refusals.append(refusal)
            leads += distinct_leads(latest(sensor.leads.updates()), name)
            counts += sensor.counts
        reading.refuse_or_skip(refusals, len(sensors))
        if history:
            history.add_incidents(leads, alerted=False)
            history.add_incidents(alerts, alerted=True)
            _finish(history, checkpoint, reading)
    _tell_leads(leads, settings.out)
    return alerts, counts


def score_on_cluster(
    address: str,
    logs: Sequence[list[Path]],
    warm_up: float | None,
    settings: Settings,
    model: Model,
    policy: Policy,
    reading: Reading,
) -> tuple[list[Alert], Counts]:
    from nidplug.cluster.client import score_sensors  # an extra, and slow to import
    from nidplug.cluster.task import Job

    folders, paths = zip(*(sensor for some in logs for sensor in by_sensor(some).items()), strict=True)
    sensors = list(zip(sensor_names(folders, settings.sensor_name), paths, strict=True))
    job = Job(model, not settings.model, settings.engine, not settings.no_screen, policy)
    with Bar() as bar:
        alerts, leads, counts = score_sensors(address, sensors, job, warm_up, reading, bar.show)
    _tell_leads(leads, settings.out)
    return alerts, counts
