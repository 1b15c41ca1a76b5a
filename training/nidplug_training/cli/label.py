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
from nidplug.hunting.coverage import with_names
from nidplug.judges.scorer import Scorer
from nidplug.model import Model
from nidplug.settings import Settings
from nidplug.sinks.files.conn_log import ConnLog
from nidplug.sinks.files.zeek_tsv import MARK
from nidplug.sources.logs.read import find_logs, read_logs
from nidplug.sources.reading import Reading
from nidplug_training.judging.replay import replay, source_of
from nidplug_training.labelling.labeller import UNKNOWN, Labeller
from nidplug_training.labelling.marks import SuricataAlerts, marked_alerts, marked_in_state, tell_matches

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
@with_settings("state", "local_nets", "known_names", *MODEL)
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
    """Write the logs' flows as one Zeek log with a `label` column, for `retrain` and `evaluate`.

    With --state, the alerts that were marked there with `nidplug mark` label their flows.
    """
    if bool(alerts) != bool(false_ids or true_ids):
        raise click.UsageError("--alerts goes with --false or --true")
    marked = marked_in_state(settings.state)
    if not (rules or suricata or alerts or marked or rest == "benign"):
        raise click.UsageError(
            "give --rules, --suricata, a --state with marks, or --alerts with --false or --true"
        )
    reading = Reading(details=True)
    listed = read_rules(rules, "rule") if rules else ()
    named = {f"{rules}: [[rule]] number {number}": rule for number, rule in enumerate(listed, 1)}
    if unnamed := [place for place, rule in named.items() if rule.label is None]:
        raise InputError(f"{unnamed[0]} has no label")
    if unfit := [place for place, rule in named.items() if rule.behaviour]:
        raise InputError(f"{unfit[0]}: only the allowlist takes a behaviour")
    marked |= marked_alerts(alerts, false_ids, true_ids, reading) if alerts else {}
    labeller = Labeller(marked, listed, SuricataAlerts(suricata, reading), rest.title())
    replays = any(coverage.needs_findings for coverage in marked)
    reading.events = (
        replays
        or any(rule.names or rule.exact_name is not None for rule in listed)
        or any(c.needs_events for c in marked)
    )
    logs = find_logs(inputs, events=reading.events)
    if replays:
        model, source = Model.load(settings.model), source_of(logs, reading)
        found = replay(Scorer.of(model, settings), Policy.of(settings, model.classes), source()).found
        for coverage in marked:
            coverage.note_findings(found)
    batches = prefetched(source() if replays else read_logs(logs, reading))
    with _output(target) as file:
        conn_log = ConnLog(file)
        for flows in with_names(batches, list(marked)) if reading.events else batches:
            conn_log.write(labeller.label(flows, str(inputs[0])))

    for place, rule in named.items():
        if not labeller.matched[rule]:
            log.warning("%s matched no flow", place)
    for coverage, label in marked.items():
        tell_matches(coverage, label, labeller.matched[coverage])
        if coverage.needs_events and len(logs) == 1:
            log.warning(
                "alert %s goes by a name, so give the folder with the dns, ssl and http logs", coverage.id
            )
    counts = sorted((+labeller.counts).items(), key=lambda item: (item[0] == UNKNOWN, item[0]))
    log.info("labelled: %s", ", ".join(f"{name} {count:,}" for name, count in counts) or "no flows")
    if reading.skipped:
        sys.exit(SKIPPED_INPUT)
