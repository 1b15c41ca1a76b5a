"""`nidplug retrain`."""

import logging
import sys
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import click

from nidplug.cli import REFUSED, SKIPPED_INPUT
from nidplug.cli.options import PATH
from nidplug.datasets.files import find_data_files
from nidplug.datasets.reader import read_rows
from nidplug.features.sets import CLASSIC, SETS
from nidplug.flows import FROM_ANY, FROM_PACKAGE, FROM_ZEEK
from nidplug.model import BUILT_IN, MANIFEST, Model
from nidplug.sources.reading import Reading
from nidplug_training.cli.figures import print_figures
from nidplug_training.data.captures import read_captures
from nidplug_training.settings import ARCHITECTURES, GLT, LOSSES, Settings

if TYPE_CHECKING:
    from nidplug_training.retrain import Retrained

log = logging.getLogger(__name__)

_SCENES = 600
_SENSORS = {"eve": FROM_ANY, "conn-log": FROM_ZEEK, "package": FROM_PACKAGE}
_HELD_OUT = {"logs": "flows from the logs", "simulated": "simulated flows", "rows": "rows"}


def _conclude(result: "Retrained", out: Path) -> None:
    from nidplug_training.retrain import REPORT

    for kind, title in _HELD_OUT.items():
        if figures := result.model.metrics.get(kind):
            click.echo(f"On {figures['flows']:,} held-out {title}:\n")
            print_figures(figures)
            click.echo()
    for setback in result.setbacks:
        log.warning("worse than the current model: %s", setback)
    click.echo(f"Model:  {result.model.folder}\nReport: {result.model.folder / REPORT}")
    if not result.installed:
        log.error("the model at %s stays, and the new one is kept aside; --force replaces it anyway", out)
        sys.exit(REFUSED)


@click.command()
@click.argument("inputs", nargs=-1, type=PATH, metavar="[INPUT]...")
@click.option(
    "--benign", multiple=True, type=PATH, metavar="PATH", help="Ordinary traffic; it needs no labels."
)
@click.option("--out", required=True, type=PATH, metavar="MODEL", help="The model folder to write.")
@click.option(
    "--from", "start", type=PATH, metavar="MODEL", help="Fine-tune this model; `built-in` names that one."
)
@click.option("--arch", type=click.Choice(list(ARCHITECTURES)), help="[default: glt]")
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
@click.option("--force", is_flag=True, help="Replace the model at --out even with a worse one.")
def command(
    inputs: tuple[Path, ...],
    benign: tuple[Path, ...],
    out: Path,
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
    --benign alone adapts the built-in model. After an interrupt, the same command resumes.
    """
    if not inputs and not benign:
        raise click.UsageError("give labelled logs, or ordinary traffic with --benign")
    settings = Settings(size or "compact", epochs, seed, architecture=arch or GLT, loss=loss, trees=trees)
    if files := find_data_files(inputs):
        if benign or start or feature_set:
            raise click.UsageError("--benign, --from and --set are for logs, not for a data set's files")
        from nidplug_training.tabular.retrain import retrain_rows  # loads torch

        settings = replace(settings, false_positives=false_positives)
        _conclude(retrain_rows(read_rows(files), out, settings, _SENSORS.get(sensor or ""), force), out)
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
    classic = feature_set in CLASSIC or (
        not force and (out / MANIFEST).is_file() and Model.load(out).needs_details
    )

    from nidplug_training.beacons.adapt import read_examples  # loads torch
    from nidplug_training.beacons.real import joined_examples
    from nidplug_training.retrain import retrain

    reading = Reading(details=True)
    captures = [
        *read_captures(inputs, reading, False, classic),
        *read_captures(benign, reading, True, classic),
    ]
    simulating = base is not None and base.training.get("simulated", {}).get("scenes")
    result = retrain(
        captures,
        out,
        replace(settings, feature_set=feature_set),
        base,
        _SCENES if simulating else 0,
        force,
        joined_examples([read_examples(inputs, False), read_examples(benign, True)]),
    )
    _conclude(result, out)
    if reading.skipped:
        sys.exit(SKIPPED_INPUT)
