"""`nidplug score`, on a data set's files."""

from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

import click
import numpy as np
import pyarrow as pa

from nidplug.base.arrays import from_numpy
from nidplug.base.text import printable
from nidplug.datasets.files import find_data_files
from nidplug.datasets.scoring import judge_rows
from nidplug.errors import InputError
from nidplug.flows import FLOW, Flows
from nidplug.judges.scorer import Scorer, Verdicts
from nidplug.model import Model
from nidplug.settings import Settings


def _write_scores(path: Path, verdicts: Verdicts, classes: Sequence[str]) -> None:
    from nidplug.sinks.files.scores import open_scores  # slow to import

    count = len(verdicts.scores)
    numbers = from_numpy(np.arange(1, count + 1)).cast(pa.string())
    with closing(open_scores(path, has_hosts=False)) as file:
        file.write(Flows(np.zeros(count, FLOW), numbers), verdicts, classes)


def scored_as_rows(settings: Settings, inputs: Sequence[Path], report: Path | None) -> bool:
    """False, with nothing done, if the inputs are logs."""
    if not (files := find_data_files(inputs)):
        return False
    if settings.out or settings.state or report:
        raise InputError("a data set's rows name no hosts, so there are no alerts to write: use --scores")
    from nidplug.datasets.reader import read_rows  # slow to import

    model = Model.load(settings.model)
    verdicts = judge_rows(Scorer(model, settings.engine), read_rows(files))
    if settings.scores:
        _write_scores(settings.scores, verdicts, model.classes)
    for name, count in zip(
        model.classes, np.bincount(verdicts.classes, minlength=len(model.classes)), strict=True
    ):
        click.echo(f"{count:>10,}  {printable(name)}", err=settings.prints_scores)
    return True
