"""`nidplug score`, from logs to alerts: in this process, or on a cluster."""

from collections.abc import Sequence
from contextlib import ExitStack, closing
from pathlib import Path

from nidplug.alerts.alert import Alert
from nidplug.alerts.policy import Policy
from nidplug.base.memory import keep_for_reuse
from nidplug.cli.progress import Bar, size_on_disk
from nidplug.counts import Counts
from nidplug.detector import Step
from nidplug.errors import InputError
from nidplug.judges.scorer import Scorer
from nidplug.model import Model
from nidplug.sensor import DistinctIds, Sensor
from nidplug.service.state.checkpoint import SCORED, Checkpoint
from nidplug.settings import Settings
from nidplug.sources.logs.read import read_logs
from nidplug.sources.logs.sensors import by_sensor, sensor_names
from nidplug.sources.logs.stdin import STDIN, ended_by_signal
from nidplug.sources.reading import Reading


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
    refusals: list[InputError] = []
    counts, flows, distinct = Counts(), 0, DistinctIds()
    keep_for_reuse()
    with ExitStack() as stack:
        bar, scores = stack.enter_context(Bar()), None
        if settings.scores:
            from nidplug.sinks.files.scores import ScoresFile  # slow to import

            scores = stack.enter_context(closing(ScoresFile(settings.scores)))
        if STDIN in paths:
            stack.enter_context(ended_by_signal())

        def on_step(step: Step) -> None:
            nonlocal flows
            flows += len(step.flows)
            if scores:
                scores.write(step.flows, step.verdicts, model.classes)
            bar.show(reading.bytes_read, total, flows)

        for name, (folder, own) in zip(names, sensors.items(), strict=True):
            sensor = Sensor(scorer, policy, name, live=False)
            checkpoint.keep(SCORED + folder, sensor.parts)
            scored = checkpoint.positions.setdefault(SCORED + folder, {}) if settings.state else None
            try:
                alerts += distinct(sensor.score_all(read_logs(own, reading, scored), on_step), name)
            except InputError as refusal:
                if sensor.counts.flows:
                    raise
                refusals.append(refusal)
            counts += sensor.counts
        reading.refuse_or_skip(refusals, len(sensors))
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
        return score_sensors(address, sensors, job, warm_up, reading, bar.show)
