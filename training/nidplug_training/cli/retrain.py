"""`nidplug retrain`."""

import logging
import sys
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import click

from nidplug import settings as sensor_settings
from nidplug.alerts.policy import Policy
from nidplug.cli import REFUSED, SKIPPED_INPUT
from nidplug.cli.options import PATH, SITE, with_settings
from nidplug.datasets.files import find_data_files
from nidplug.datasets.reader import read_rows
from nidplug.errors import InputError
from nidplug.features.sets import CLASSIC, SETS
from nidplug.flows import FROM_ANY, FROM_PACKAGE, FROM_ZEEK
from nidplug.hunting.coverage import Coverage
from nidplug.hunting.search import full_ids
from nidplug.judges.scorer import Scorer
from nidplug.model import BUILT_IN, MANIFEST, Model
from nidplug.sources.logs.read import find_logs
from nidplug.sources.reading import Notes, Reading
from nidplug_training.cli.figures import print_figures
from nidplug_training.cli.on_site import print_alerts, print_on_site, print_reviews
from nidplug_training.data.captures import read_captures
from nidplug_training.judging.replay import has_pipe, source_of
from nidplug_training.judging.review import Review, SiteLogs, alerts_of, review, score, with_marks
from nidplug_training.labelling.marks import marked_in_state, tell_matches
from nidplug_training.settings import ARCHITECTURES, GLT, LOSSES, Settings

if TYPE_CHECKING:
    from nidplug_training.retrain import Retrained

log = logging.getLogger(__name__)

_SCENES = 600
_SENSORS = {"eve": FROM_ANY, "conn-log": FROM_ZEEK, "package": FROM_PACKAGE}
_HELD_OUT = {"logs": "flows from the logs", "simulated": "simulated flows", "rows": "rows"}


def _read(path: Path, is_ordinary: bool, reading: Reading, classic: bool) -> SiteLogs:
    [capture] = read_captures([path], reading, keep_details=classic)
    logs = find_logs([path], events=True)
    # The first reading has named the bad rows.
    source = capture.flows if has_pipe(logs) else source_of(logs, Notes(classic, events=True))
    return SiteLogs(capture, source, is_ordinary)


def _review(
    logs: list[SiteLogs],
    scorer: Scorer,
    policy: Policy,
    false_ids: tuple[str, ...],
    marks: dict[Coverage, str],
) -> list[Review]:
    scored = [score(one, scorer, policy, marks) for one in logs]
    for coverage, label in marks.items():
        tell_matches(coverage, label, sum(len(one.marked[coverage]) for one in scored))
    alerts = alerts_of(scored)
    try:
        marked = full_ids(false_ids, [alert.id for alert in alerts], "on these logs the current model raises")
    except InputError:
        print_alerts((alert, "") for alert in alerts)
        raise
    return [
        review(with_marks(one, result, marks), result, marked)
        for one, result in zip(logs, scored, strict=True)
    ]


def _conclude(result: "Retrained", out: Path, withheld: bool = False) -> None:
    from nidplug_training.retrain import REPORT

    for kind, title in _HELD_OUT.items():
        if figures := result.model.metrics.get(kind):
            but = ", less those left out of training" if kind == "logs" and withheld else ""
            click.echo(f"On {figures['flows']:,} held-out {title}{but}:\n")
            print_figures(figures)
            click.echo()
    if result.on_site:
        print_on_site(result.on_site)
    for setback in result.setbacks:
        log.warning("worse than the current model: %s", setback)
    click.echo(f"Model:  {result.model.folder}\nReport: {result.model.folder / REPORT}")
    if not result.installed:
        if result.on_site and result.on_site.setbacks:
            log.error(
                "if a lost alert is false, run this again with --false ID. If it is true, keep the current model "
                "and put the false ones on the allowlist"
            )
        if (out / MANIFEST).is_file():
            log.error("the model at %s stays, and the new one is kept aside; --force replaces it anyway", out)
        else:
            log.error("nothing is at %s: the new model is kept aside; --force puts it there anyway", out)
        sys.exit(REFUSED)


@click.command()
@click.argument("inputs", nargs=-1, type=PATH, metavar="[INPUT]...")
@click.option(
    "--benign", multiple=True, type=PATH, metavar="PATH", help="Ordinary traffic; it needs no labels."
)
@click.option(
    "--false",
    "false_ids",
    multiple=True,
    metavar="ID",
    help="Learn this alert's flows as benign. The id's start will do.",
)
@click.option("--out", "target", required=True, type=PATH, metavar="MODEL", help="The model folder to write.")
@click.option(
    "--from", "start", type=PATH, metavar="MODEL", help="Fine-tune this model; `built-in` names that one."
)
@click.option("--arch", type=click.Choice(list(ARCHITECTURES), False), help="[default: glt]")
@click.option("--loss", type=click.Choice(LOSSES), help="[default: that of the architecture's paper]")
@click.option("--trees", is_flag=True, help="Let tuned XGBoost trees vote beside the network.")
@click.option("--size", type=click.Choice(["compact", "paper"]), help="[default: compact]")
@click.option("--set", "feature_set", type=click.Choice(SETS), help="The features. [default: nidplug]")
@click.option(
    "--sensor", type=click.Choice(list(_SENSORS)), help="Use only the features of a data set that this gives."
)
@click.option(
    "--false-positives",
    type=click.FloatRange(0, 0.5),
    metavar="SHARE",
    help="Flag this share of a data set's benign rows, such as 0.03, to find more attacks of new kinds.",
)
@click.option("--epochs", type=click.IntRange(1), metavar="N", help="[default: by the amount of data]")
@click.option("--seed", type=click.IntRange(0, 2**32 - 1), default=0, metavar="N", show_default=True)
@click.option("--force", is_flag=True, help="Put the new model at --out even if it is worse.")
@with_settings("state", *SITE)
def command(
    settings: sensor_settings.Settings,
    inputs: tuple[Path, ...],
    benign: tuple[Path, ...],
    false_ids: tuple[str, ...],
    target: Path,
    start: Path | None,
    arch: str | None,
    loss: str | None,
    trees: bool,
    size: str | None,
    feature_set: str | None,
    sensor: str | None,
    false_positives: float | None,
    epochs: int | None,
    seed: int,
    force: bool,
) -> None:
    """Train a model on labelled logs or a data set's files, and write it with a report.

    Each INPUT, a log or a folder of logs, is one capture. Training starts afresh unless given --from;
    --benign alone adapts the built-in model. What the current model alerts on in --benign logs is listed, and left
    out unless marked with --false, or in --state with `nidplug mark`.
    After an interrupt, the same command resumes.
    """
    if not inputs and not benign:
        raise click.UsageError("give labelled logs, or ordinary traffic with --benign")
    training = Settings(size or "compact", epochs, seed, architecture=arch or GLT, loss=loss, trees=trees)
    if files := find_data_files(inputs):
        if benign or false_ids or start or feature_set:
            raise click.UsageError(
                "--benign, --false, --from and --set are for logs, not for a data set's files"
            )
        from nidplug_training.tabular.retrain import retrain_rows  # loads torch

        training = replace(training, false_positives=false_positives)
        _conclude(retrain_rows(read_rows(files), target, training, _SENSORS.get(sensor or ""), force), target)
        return
    if sensor:
        raise click.UsageError("--sensor is for a data set's files, not for logs")
    if false_positives is not None:
        raise click.UsageError(
            "--false-positives is for a data set's files; for logs, use `nidplug calibrate`"
        )
    if (start == Path("built-in") and not start.exists()) or not (start or inputs):
        start = BUILT_IN
    base = Model.load(start) if start else None
    if base and (size or base.size, feature_set or base.feature_set) != (base.size, base.feature_set):
        raise click.UsageError(
            f"the model to start from is {base.size}, on {base.feature_set} features, and stays so"
        )
    if base and (arch or base.architecture) != base.architecture:
        raise click.UsageError(f"the model to start from is a {base.architecture}, and stays so")
    feature_set = base.feature_set if base else feature_set or SETS[0]

    marks = marked_in_state(settings.state)
    if settings.state and not marks:
        log.info("%s has no marks", settings.state)

    from nidplug_training.retrain import Reviewed, current_model, retrain  # loads torch

    current, reading = current_model(target, base, force) or Model.load(), Reading(details=True)
    classic = feature_set in CLASSIC or current.needs_details
    logs = [_read(path, False, reading, classic) for path in inputs]
    logs += [_read(path, True, reading, classic) for path in benign]
    scorer, policy = Scorer(current, "cpu"), Policy.of(settings, current.classes)
    reviews = _review(logs, scorer, policy, false_ids, marks)
    if benign or false_ids or marks:
        print_reviews(reviews, current.name)
    simulating = base is not None and base.training.get("simulated", {}).get("scenes")
    result = retrain(
        [one.capture for one in reviews],
        target,
        replace(training, feature_set=feature_set),
        base,
        _SCENES if simulating else 0,
        force,
        Reviewed(reviews, scorer, policy),
    )
    _conclude(result, target, any(one.withheld.any() for one in reviews))
    if reading.skipped:
        sys.exit(SKIPPED_INPUT)
