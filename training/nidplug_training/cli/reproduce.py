"""`nidplug reproduce`."""

from pathlib import Path

import click

from nidplug.cli.options import PATH
from nidplug_training.papers.plan import SPLITS, plan

_GROUPS = ("baseline", "paper", "retrain", "ablation")


@click.command()
@click.argument("data", type=PATH, metavar="FOLDER")
@click.option(
    "--out", required=True, type=PATH, metavar="DIR", help="Where results are kept, to resume from."
)
@click.option(
    "--split", "splits", multiple=True, type=click.Choice(SPLITS, False), help="[default: all that are found]"
)
@click.option("--group", "groups", multiple=True, type=click.Choice(_GROUPS, False), help="[default: all]")
@click.option("--epochs", type=click.IntRange(1), metavar="N", help="For every network, for a quick look.")
@click.option("--jobs", type=click.IntRange(1), default=1, metavar="N", help="Trainings at a time.")
@click.option("--seed", type=click.IntRange(0, 2**32 - 1), default=0, metavar="N", show_default=True)
def command(
    data: Path,
    out: Path,
    splits: tuple[str, ...],
    groups: tuple[str, ...],
    epochs: int | None,
    jobs: int,
    seed: int,
) -> None:
    """Train the papers' models on the data sets in FOLDER, and print the tables.

    After an interrupt, the same command resumes.
    """
    from nidplug_training.papers.reproduce import reproduce  # loads torch
    from nidplug_training.papers.tables import tables

    trials = [
        t for t in plan(epochs, seed) if t.split in (splits or SPLITS) and t.group in (groups or _GROUPS)
    ]
    click.echo(tables(reproduce(data, trials, out, jobs)), nl=False)
