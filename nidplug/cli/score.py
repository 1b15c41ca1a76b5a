"""`nidplug score`."""

import logging
import os
import shlex
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from itertools import islice
from pathlib import Path

import click

from nidplug.alerts.packed import Packed
from nidplug.alerts.policy import Policy
from nidplug.base.memory import give_back, seldom_collected
from nidplug.base.text import counted, printable
from nidplug.cli import SKIPPED_INPUT
from nidplug.cli.help import JobOption
from nidplug.cli.options import FILES, INCIDENTS, MODEL, PATH, SENDING, SITE, with_settings
from nidplug.cli.score_logs import logs_of, score_here, score_on_cluster, summarise
from nidplug.cli.score_rows import scored_as_rows
from nidplug.errors import InputError, OutputError
from nidplug.hunting.ranking import Clue, Host, rank_hosts
from nidplug.model import Model
from nidplug.report.hunt_table import host_lines
from nidplug.report.table import alert_lines
from nidplug.service.state.checkpoint import Checkpoint
from nidplug.service.state.folders import Folders
from nidplug.settings import Settings
from nidplug.sinks.files.folder import make_folder
from nidplug.sinks.files.json_lines import JsonLines
from nidplug.sinks.outputs import open_files, open_outbox, with_own_traffic
from nidplug.sources.logs.stdin import STDIN
from nidplug.sources.reading import Reading

log = logging.getLogger(__name__)

_SENDING_SECONDS = 300.0
_MOST_HOSTS = 5
_PRINTED_AT_ONCE = 2000  # lines
_CLUSTER = "A cluster"


def _require_cluster_can(inputs: tuple[Path, ...], settings: Settings) -> None:
    for flag, value in (("--scores", settings.scores), ("--state", settings.state)):
        if value:
            raise InputError(f"{flag} can't be used with --cluster, whose workers send back only alerts")
    if STDIN in inputs:
        raise InputError("a cluster's workers can't read standard input: name files or folders")


def _write_files(alerts: Packed, leads: Packed, settings: Settings) -> None:
    sinks = open_files(settings)
    for block in alerts.blocks():
        for sink in sinks:
            sink.write(block)
    if settings.out:
        JsonLines(settings.out, True, "leads.jsonl").write(leads)


def _tables(alerts: Packed, hosts: list[Host]) -> Iterator[str]:
    by_sensor = alerts.by_sensor()
    for sensor, table in by_sensor.items() or [(None, alerts)]:
        if len(by_sensor) > 1:
            yield f"{printable(str(sensor))}:"
        yield from alert_lines(table)
    if len(hosts) > 1:
        yield ""
        yield from host_lines(hosts[:_MOST_HOSTS])


def _print(lines: Iterator[str], settings: Settings) -> None:
    printed = sys.stderr if settings.prints_scores else sys.stdout  # click's own would ignore the locale
    colour = False if os.environ.get("NO_COLOR") else None
    while some := list(islice(lines, _PRINTED_AT_ONCE)):
        click.echo("\n".join(some), printed, color=colour)


def _tell_leads(count: int, inputs: tuple[Path, ...], settings: Settings) -> None:
    """So that "No alerts" is never false comfort."""
    if not count:
        log.info("no leads")
        return
    source = ["--state", settings.state] if settings.state else inputs if len(inputs) < 4 else ["LOGS..."]
    command = shlex.join(["nidplug", "hunt", *map(str, source)])
    log.info(f"{counted(count, 'lead')} with too little evidence for an alert: see {command}")


@click.command()
@click.argument("inputs", nargs=-1, required=True, type=PATH, metavar="INPUT...")
@click.option("--report", type=PATH, metavar="FILE", help="Write the alerts and leads as one HTML page.")
@click.option(
    "--cluster",
    cls=JobOption,
    job=_CLUSTER,
    metavar="ADDRESS",
    help="Score on this Dask scheduler, each INPUT apart.",
)
@click.option(
    "--by-day",
    cls=JobOption,
    job=_CLUSTER,
    is_flag=True,
    help="With --cluster, score each sensor's days at once.",
)
@click.option(
    "--warm-up",
    cls=JobOption,
    job=_CLUSTER,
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

    An INPUT is a log (TSV, JSON or CSV, plain or compressed; or Parquet), a folder of them, or - for standard input,
    which Ctrl-C ends. Logs in folders that differ only by a date are one sensor's, and are read in the order given.
    Zeek's dns, ssl, quic, http, ssh, ftp, ntlm and kerberos logs are read too, if they lie beside a conn log.
    """
    if cluster:
        _require_cluster_can(inputs, settings)
    elif by_day:
        raise InputError("--by-day needs --cluster")
    elif scored_as_rows(settings, inputs, report):
        return
    started, logs = time.monotonic(), logs_of(inputs)
    model = Model.load(settings.model and settings.model.absolute() if cluster else settings.model)
    policy, reading = Policy.of(settings, model.classes), Reading(model.needs_details, events=True)
    policy.allowlist = with_own_traffic(policy.allowlist, settings)
    with ExitStack() as stack:
        if settings.state:
            stack.enter_context(Folders(settings)).hold()
        elif settings.out:
            make_folder(settings.out)
        # Opened first, so that a slip in a path or URL doesn't show only after hours of scoring.
        # Not those of --out, where a refused input must leave the last run's alerts.
        open_files(replace(settings, out=None))
        outbox = stack.enter_context(open_outbox(settings, _SENDING_SECONDS))
        checkpoint = Checkpoint(settings.state)
        if cluster:
            seconds = warm_up * 3600 if by_day else None
            alerts, leads, counts = score_on_cluster(cluster, logs, seconds, settings, model, policy, reading)
        else:
            alerts, leads, counts = score_here(logs, checkpoint, settings, model, policy, reading)
        give_back()  # the incidents' tables
        stack.enter_context(seldom_collected())
        alerts = alerts.by_start()
        _write_files(alerts, leads, settings)
        ranked = alerts.ranked_with(leads)
        hosts = rank_hosts(map(Clue.of, ranked))
        if report:
            from nidplug.cli.reporting import report_scored  # slow to import

            report_scored(report, ranked, hosts, counts.flows, settings, inputs)
        if outbox:
            outbox.write(alerts)
        checkpoint.save({}, checkpoint.waiting)
        _print(_tables(alerts, hosts), settings)
        summarise(counts, reading, len(alerts), time.monotonic() - started)
        _tell_leads(len(leads), inputs, settings)
    if checkpoint.failing:
        raise OutputError(f"{settings.state} lacks these logs, so score them again once it can be written")
    if reading.skipped or counts.evicted_unalerted or (outbox and outbox.undelivered):
        sys.exit(SKIPPED_INPUT)
