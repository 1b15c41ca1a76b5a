"""`nidplug label`."""

import gzip
import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, cast

import click

from nidplug.alerts.policy import Policy
from nidplug.alerts.rules import read_rules
from nidplug.base.files import replacing, require_replaceable
from nidplug.base.prefetch import prefetched
from nidplug.cli import SKIPPED_INPUT
from nidplug.cli.options import MODEL, PATH, with_settings
from nidplug.errors import InputError
from nidplug.judges.scorer import Scorer
from nidplug.model import Model
from nidplug.sensor import flow_detector
from nidplug.settings import Settings
from nidplug.sinks.files.conn_log import ConnLog
from nidplug.sinks.files.zeek_tsv import MARK
from nidplug.sources.logs.read import find_logs, read_logs
from nidplug.sources.reading import Reading
from nidplug_training.labelling.labeller import UNKNOWN, Labeller, with_names
from nidplug_training.labelling.marks import SuricataAlerts, alert_rules

log = logging.getLogger(__name__)


@contextmanager
def _output(path: Path | None) -> Iterator[BinaryIO]:
    if path is None:
        yield sys.stdout.buffer
        return
    require_replaceable(path, rb"#separator.*\n#path\tconn" + MARK, "a labelled log")
    with (
        replacing(path) as scratch,
        gzip.open(scratch, "wb", 4) if path.suffix == ".gz" else scratch.open("wb") as file,
    ):
        yield cast(BinaryIO, file)


@click.command()
@click.argument("inputs", nargs=-1, required=True, type=PATH, metavar="LOGS...")
@click.option(
    "--out", "target", type=PATH, metavar="FILE", help="The labelled log. [default: standard output]"
)
@click.option("--rules", type=PATH, metavar="FILE", help="[[rule]] entries, as TOML.")
@click.option("--suricata", multiple=True, type=PATH, metavar="EVE", help="Label the flows of its alerts.")
@click.option(
    "--alerts", type=PATH, metavar="FILE", help="The alerts.jsonl that --false and --true refer to."
)
@click.option("--false", "false_ids", multiple=True, metavar="ID", help="This alert's flows are benign.")
@click.option("--true", "true_ids", multiple=True, metavar="ID", help="This alert's flows are what it says.")
@click.option(
    "--rest",
    type=click.Choice(["benign", "unknown"], case_sensitive=False),
    default="unknown",
    show_default=True,
    help="The label of all other flows that have none.",
)
@with_settings(*MODEL)
def command(
    settings: Settings,
    inputs: tuple[Path, ...],
    target: Path | None,
    rules: Path | None,
    suricata: tuple[Path, ...],
    alerts: Path | None,
    false_ids: tuple[str, ...],
    true_ids: tuple[str, ...],
    rest: str,
) -> None:
    """Write the logs' flows as one Zeek log with a `label` column, for `retrain` and `evaluate`."""
    if bool(alerts) != bool(false_ids or true_ids):
        raise click.UsageError("--alerts goes with --false or --true")
    if both := set(false_ids) & set(true_ids):
        raise click.UsageError(f"{', '.join(both)} can't be both false and true")
    if not (rules or suricata or alerts or rest == "benign"):
        raise click.UsageError("give --rules, --suricata, or --alerts with --false or --true")
    reading = Reading(details=True)
    listed = read_rules(rules, "rule") if rules else ()
    named = {f"{rules}: [[rule]] number {number}": rule for number, rule in enumerate(listed, 1)}
    if unnamed := [place for place, rule in named.items() if rule.label is None]:
        raise InputError(f"{unnamed[0]} has no label")
    marked = alert_rules(alerts, {*false_ids, *true_ids}, reading) if alerts else {}
    labeller = Labeller(
        [marked[name] for name in false_ids],
        [marked[name] for name in true_ids],
        flow_detector(Scorer.of(Model.load(settings.model), settings), Policy()) if marked else None,
        listed,
        SuricataAlerts(suricata, reading),
        rest.title(),
    )
    reading.events = any(rule.names for rule in (*listed, *marked.values()))
    batches = prefetched(read_logs(find_logs(inputs, events=reading.events), reading))
    with _output(target) as file:
        conn_log = ConnLog(file)
        for flows in with_names(batches) if reading.events else batches:
            conn_log.write(labeller.label(flows, str(inputs[0])))

    for place, rule in (named | {f"alert {name}": rule for name, rule in marked.items()}).items():
        if rule not in labeller.used:
            log.warning("%s matched no flow", place)
    counts = sorted((+labeller.counts).items(), key=lambda item: (item[0] == UNKNOWN, item[0]))
    log.info("labelled: %s", ", ".join(f"{name} {count:,}" for name, count in counts) or "no flows")
    if reading.skipped:
        sys.exit(SKIPPED_INPUT)
