"""`nidplug evaluate`."""

import json
import sys
from pathlib import Path

import click

from nidplug.base.files import require_replaceable
from nidplug.cli import SKIPPED_INPUT
from nidplug.cli.options import MODEL, PATH, with_settings
from nidplug.datasets.files import find_data_files
from nidplug.datasets.reader import read_rows
from nidplug.judges.scorer import Scorer
from nidplug.model import Model
from nidplug.settings import Settings
from nidplug.sources.reading import Reading
from nidplug_training.cli.figures import print_figures
from nidplug_training.data.captures import read_captures
from nidplug_training.judging.evaluate import evaluate, evaluate_rows


@click.command()
@click.argument("inputs", nargs=-1, required=True, type=PATH, metavar="INPUT...")
@click.option("--json", "json_file", type=PATH, metavar="FILE", help="Write the figures here too.")
@with_settings(*MODEL)
def command(settings: Settings, inputs: tuple[Path, ...], json_file: Path | None) -> None:
    """Measure a model on labelled logs or a data set's files.

    Each INPUT, a log or a folder of logs, is one capture.
    """
    if json_file:
        require_replaceable(json_file, rb'\{\n "flows": ', "a file of figures")
    reading, scorer = (
        Reading(details=True),
        Scorer.of(Model.load(settings.model), settings),
    )
    if files := find_data_files(inputs):
        figures = evaluate_rows(scorer, read_rows(files))
    else:
        figures = evaluate(scorer, read_captures(inputs, reading, keep_details=scorer.model.needs_details))
    print_figures(figures)
    if json_file:
        json_file.write_text(json.dumps(figures, indent=1) + "\n", encoding="utf-8")
    if reading.skipped:
        sys.exit(SKIPPED_INPUT)
