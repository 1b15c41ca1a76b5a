"""`nidplug score`, from logs to alerts: in this process, or on a cluster."""

import logging
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from functools import partial
from itertools import chain, filterfalse
from pathlib import Path
from typing import NamedTuple

from nidplug.alerts.alert import latest
from nidplug.alerts.packed import Packed
from nidplug.alerts.policy import Policy
from nidplug.base.memory import keep_for_reuse
from nidplug.base.text import counted
from nidplug.cli.progress import Bar, size_on_disk
from nidplug.counts import Counts
from nidplug.detector import Step
from nidplug.errors import InputError
from nidplug.history.brief import BriefStore
from nidplug.history.store import Store
from nidplug.judges.scorer import Scorer
from nidplug.model import Model
from nidplug.sensor import DistinctIds, Sensor
from nidplug.service.state.checkpoint import SCORED, Checkpoint
from nidplug.service.state.keeping import keep
from nidplug.settings import Settings
from nidplug.sinks.outputs import with_own_traffic
from nidplug.sources.lacking import what_they_add
from nidplug.sources.logs.file_kinds import by_kind, side_log_of
from nidplug.sources.logs.read import find_logs, read_logs
from nidplug.sources.logs.sensors import by_sensor, folder_of, sensor_names
from nidplug.sources.logs.stdin import STDIN, ended_by_signal
from nidplug.sources.looks import is_look_log
from nidplug.sources.reading import Reading

log = logging.getLogger(__name__)

_STORED_AT_ONCE = 5000  # incidents


class Scored(NamedTuple):
    alerts: Packed
    leads: Packed
    counts: Counts


def logs_of(inputs: tuple[Path, ...]) -> list[list[Path]]:
    """Those of each input. A named side or open_conn log goes with the first input of its sensor's flows."""
    found = [find_logs([path], events=True) for path in inputs]
    flows = [by_sensor(filterfalse(is_look_log, by_kind(logs)[0])) for logs in found]
    for path, logs in zip(inputs, found, strict=True):
        if logs == [path] and (side_log_of(path) or is_look_log(path)):
            homes = (other for other, sensors in zip(found, flows, strict=True) if folder_of(path) in sensors)
            next(homes, logs).append(logs.pop())
    return [logs for logs in found if logs]


def summarise(counts: Counts, reading: Reading, alerts: int, seconds: float) -> None:
    share = counts.passed_on / max(counts.flows, 1)
    log.info(
        f"{counted(counts.flows, 'flow')} in {seconds:.1f} s ({share:.1%} through the GLT), "
        f"{counts.flagged:,} flagged, {counted(alerts, 'alert')}"
    )
    if kept := counts.kept_inside:
        log.info(f"{kept:,} flagged flows were uploads to, or outside knocks on, local hosts: no alert")
    if allowed := counts.allowed:
        log.info(f"{allowed:,} flagged flows are on the allowlist")
    if counts.cleared:
        log.info(f"{counts.cleared:,} more looked like attacks, but lacked the evidence")
    for distortion in counts.distortions.values():
        log.warning(distortion)
    if counts.evicted:
        log.warning(counts.evicted)
    if reading.repeated:
        log.info(f"passed over {counted(reading.repeated, 'flow')} that this --state has scored before")
    if reading.other_records:
        log.info(f"passed over {counted(reading.other_records, 'record')} of other logs")
    if reading.lacking:
        log.info(what_they_add(reading.lacking))
    if reading.skipped:
        log.warning(f"skipped {counted(reading.skipped, 'place')} in the input")


def _finish(history: Store, checkpoint: Checkpoint, reading: Reading) -> None:
    history.finish()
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
    store: type[Store] = Store,
) -> Scored:
    paths, scorer = [path for some in logs for path in some], Scorer.of(model, settings)
    sensors, total = by_sensor(paths), size_on_disk(paths)
    names = sensor_names(list(sensors), settings.sensor_name)
    alerts, leads = Packed(), Packed()
    refusals: list[InputError] = []
    counts, flows, distinct = Counts(), 0, DistinctIds()
    keep_for_reuse()
    with ExitStack() as stack:
        bar, scores = stack.enter_context(Bar()), None
        if settings.scores:
            from nidplug.sinks.files.scores import open_scores  # slow to import

            scores = stack.enter_context(closing(open_scores(settings.scores)))
        history = (
            stack.enter_context(closing(store(settings.state, settings, policy))) if settings.state else None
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
                batches = read_logs(own, reading, scored)
                found = sensor.score_packed(batches, on_own_step, is_last=not checkpoint.keeps)
                alerts.extend(distinct.each(found, name) if len(sensors) > 1 else found)
            except InputError as refusal:
                if sensor.counts.flows:
                    raise
                refusals.append(refusal)
            leads.extend(distinct.each(latest(sensor.leads.updates()), name))
            counts += sensor.counts
            if history:
                history.add_incidents(distinct(sensor.silenced.updates(), name))
        reading.refuse_or_skip(refusals, len(sensors))
        if history:
            for block in chain(leads.blocks(_STORED_AT_ONCE), alerts.blocks(_STORED_AT_ONCE)):
                history.add_incidents(block)
                if len(block) == _STORED_AT_ONCE and not history.failing:
                    history.update()
            _finish(history, checkpoint, reading)
    return Scored(alerts, leads, counts)


def score_into_history(inputs: tuple[Path, ...], settings: Settings, is_brief: bool) -> bool:
    """For a state that is thrown away, so it gets no checkpoint. Whether all of the input was read."""
    started, model = time.monotonic(), Model.load(settings.model)
    policy, reading = Policy.of(settings, model.classes), Reading(model.needs_details, events=True)
    policy.allowlist = with_own_traffic(policy.allowlist, settings)
    alerts, _, counts = score_here(
        logs_of(inputs), Checkpoint(None), settings, model, policy, reading, BriefStore if is_brief else Store
    )
    summarise(counts, reading, len(alerts), time.monotonic() - started)
    return not (reading.skipped or counts.evicted_unalerted)


def score_on_cluster(
    address: str,
    logs: Sequence[list[Path]],
    warm_up: float | None,
    settings: Settings,
    model: Model,
    policy: Policy,
    reading: Reading,
) -> Scored:
    from nidplug.cluster.client import score_sensors  # an extra, and slow to import
    from nidplug.cluster.task import Job

    folders, paths = zip(*(sensor for some in logs for sensor in by_sensor(some).items()), strict=True)
    sensors = list(zip(sensor_names(folders, settings.sensor_name), paths, strict=True))
    job = Job(model, not settings.model, settings.engine, not settings.no_screen, policy)
    with Bar() as bar:
        alerts, leads, counts = score_sensors(address, sensors, job, warm_up, reading, bar.show)
    return Scored(Packed(alerts), Packed(leads), counts)
