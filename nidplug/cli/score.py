"""`nidplug score`."""

import logging
import sys
import time
from contextlib import closing, nullcontext
from dataclasses import replace
from operator import attrgetter
from pathlib import Path

import click

from nidplug.alerts.alert import Alert, latest
from nidplug.alerts.site import Site
from nidplug.base.memory import keep_for_reuse
from nidplug.base.text import counted, printable
from nidplug.cli import SKIPPED_INPUT
from nidplug.cli.options import FILES, INCIDENTS, MODEL, PATH, SENDING, SITE, with_settings
from nidplug.cli.progress import Bar, BytesRead
from nidplug.cli.score_rows import scored_as_rows
from nidplug.counts import Counts
from nidplug.detector import Detector
from nidplug.errors import InputError
from nidplug.judges.scorer import Scorer
from nidplug.model import Model
from nidplug.report.table import print_table
from nidplug.settings import Settings
from nidplug.sinks.files.folder import make_folder
from nidplug.sinks.outputs import open_files, open_outbox
from nidplug.sources.logs.read import STDIN, find_logs, read_logs
from nidplug.sources.reading import Reading

log = logging.getLogger(__name__)

_SENDING_SECONDS = 300.0


def _detect(detector: Detector, paths: list[Path], reading: Reading, scores: Path | None) -> list[Alert]:
    if scores:
        from nidplug.sinks.files.scores import ScoresFile  # slow to import

    keep_for_reuse()
    model = detector.scorer.model
    reading.details = model.needs_details
    states: list[Alert] = []
    with closing(ScoresFile(scores)) if scores else nullcontext() as scores_file, Bar() as bar:
        read = BytesRead(paths) if bar.wanted else None
        batches = read_logs(read.paths if read else paths, reading)
        for flows, result in detector.process_all(batches):
            states += result.alerts
            if scores_file:
                scores_file.write(flows, result.verdicts, model.classes)
            if read:
                bar.show(read.done, read.total, detector.flows)
    return latest([*states, *detector.incidents.updates()])


def _require_cluster_can(inputs: tuple[Path, ...], scores: Path | None) -> None:
    if scores:
        raise InputError("--scores can't be used with --cluster, whose workers send back only alerts")
    if STDIN in inputs:
        raise InputError("a cluster's workers can't read standard input: name files or folders")


def _summarise(counts: Counts, reading: Reading, alerts: int, seconds: float) -> None:
    share = counts.passed_on / max(counts.flows, 1)
    log.info(
        f"{counted(counts.flows, 'flow')} in {seconds:.1f} s ({share:.1%} through the GLT), "
        f"{counts.flagged:,} flagged, {counted(alerts, 'alert')}"
    )
    if kept := counts.kept_inside:
        log.info(f"{kept:,} flagged flows were uploads to, or outside knocks on, local hosts: no alert")
    if allowed := counts.allowed:
        log.info(f"{allowed:,} flagged flows are on the allowlist")
    if reading.other_records:
        log.info(f"passed over {counted(reading.other_records, 'record')} of other logs")
    if reading.skipped:
        log.warning(f"skipped {counted(reading.skipped, 'place')} in the input")


@click.command()
@click.argument("inputs", nargs=-1, required=True, type=PATH, metavar="INPUT...")
@click.option("--report", type=PATH, metavar="FILE", help="Write an HTML timeline of the incidents here.")
@click.option("--cluster", metavar="ADDRESS", help="Score on this Dask scheduler, each INPUT as a sensor.")
@click.option("--by-day", is_flag=True, help="With --cluster, score each sensor's days at once.")
@click.option(
    "--warm-up",
    type=click.FloatRange(0),
    default=6,
    show_default=True,
    metavar="HOURS",
    help="With --by-day, how much of the logs before a day builds its context.",
)
@with_settings(*FILES, *SITE, *INCIDENTS, *MODEL, *SENDING)
def command(
    settings: Settings,
    inputs: tuple[Path, ...],
    report: Path | None,
    cluster: str | None,
    by_day: bool,
    warm_up: float,
) -> None:
    """Score Zeek's conn logs or Suricata's EVE, and show the alerts.

    An INPUT is a log (TSV, JSON or CSV, plain, gzip or zstd; or Parquet), a folder of them, or - for standard input.
    Together they are one stream, in the order given. With --cluster, each is a stream of its own.
    """
    out, scores, model, engine, no_screen = (
        settings.out,
        settings.scores,
        settings.model,
        settings.engine,
        settings.no_screen,
    )
    if cluster:
        _require_cluster_can(inputs, scores)
    elif by_day:
        raise InputError("--by-day needs --cluster")
    elif scored_as_rows(settings, inputs, report):
        return
    started, reading, sensors = time.monotonic(), Reading(), [find_logs([path]) for path in inputs]
    loaded = Model.load(model and model.absolute() if cluster else model)
    site = Site.configured(settings.local_nets, settings.allowlist, loaded.classes)
    detector = None if cluster else Detector(Scorer(loaded, engine, not no_screen), site)
    if out:
        make_folder(out)
    # Opened first, so that a slip in a path or URL doesn't show only after hours of scoring.
    open_files(
        replace(settings, out=None)
    )  # not those of --out, where a refused input must leave the last run's alerts
    with open_outbox(settings, _SENDING_SECONDS) as outbox:
        if detector:
            alerts = _detect(detector, [path for paths in sensors for path in paths], reading, scores)
            tables, counts = [alerts], Counts.of(detector)
        else:
            from nidplug.cluster.client import score_sensors  # an extra, and slow to import
            from nidplug.cluster.task import Job

            job, seconds = (
                Job(loaded, not model, engine, not no_screen, site),
                warm_up * 3600 if by_day else None,
            )
            with Bar() as bar:
                tables, counts = score_sensors(str(cluster), sensors, job, seconds, reading, bar.show)
            alerts = sorted((alert for table in tables for alert in table), key=attrgetter("first_ts", "id"))
        for sink in open_files(settings):
            sink.write(alerts)
        if report:
            from nidplug.report.timeline import write_timeline

            write_timeline(report, alerts, counts.flows)
        if outbox:
            outbox.write(alerts)
        for path, table in zip(inputs, tables, strict=False):
            if len(tables) > 1:
                print(f"{printable(str(path))}:")
            print_table(table, sys.stdout.isatty())
        _summarise(counts, reading, len(alerts), time.monotonic() - started)
    if reading.skipped or (outbox and outbox.undelivered):
        sys.exit(SKIPPED_INPUT)
