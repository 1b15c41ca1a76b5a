"""The `nidplug` command. A subcommand is imported only when it runs, so `--help` is instant."""

import atexit
import gc
import importlib
import io
import logging
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import click

from nidplug.base.text import printable
from nidplug.cli.help import write_options, write_sections
from nidplug.errors import NidplugError

SKIPPED_INPUT, REFUSED = 1, 2

_JOBS = {
    "Detect": {
        "demo": ("nidplug.cli.demo", "Score a small built-in sample and show its alerts."),
        "score": ("nidplug.cli.score", "Score Zeek or Suricata logs and show the alerts."),
        "run": ("nidplug.cli.run", "Score a running sensor's flows and raise its alerts."),
    },
    "Hunt and triage": {
        "hunt": ("nidplug.cli.hunt", "Rank what deserves a look: alerts, leads and hosts."),
        "show": ("nidplug.cli.show", "Show all that is known of an alert, an address or a name."),
        "allow": ("nidplug.cli.allow", "Add the narrowest allowlist entry that covers an alert."),
        "mark": ("nidplug.cli.mark", "Mark an alert as true or false, for hunt and retrain."),
    },
    "Set up": {
        "doctor": ("nidplug.cli.doctor", "Check the set-up, and say how to fix it."),
        "zeek-path": ("nidplug.cli.zeek_path", "Print the folder of the Zeek scripts."),
        "compile": ("nidplug.cli.compile", "Build a model's TensorRT plan ahead of time."),
    },
    "Fit a model to the site": {
        "label": ("nidplug_training.cli.label", "Label logs from rules, Suricata's alerts or marks."),
        "retrain": ("nidplug_training.cli.retrain", "Train a model on labelled logs."),
        "calibrate": (
            "nidplug_training.cli.calibrate",
            "Set a model's threshold from the site's own traffic.",
        ),
        "evaluate": ("nidplug_training.cli.evaluate", "Measure a model on labelled logs."),
    },
    "The papers": {
        "reproduce": ("nidplug_training.cli.reproduce", "Reproduce the papers' tables from their data sets."),
        "features": ("nidplug.cli.features", "Export the NSL-KDD, UNSW-NB15 or nidplug features of logs."),
    },
}
_MODULES = {name: module for job in _JOBS.values() for name, (module, _) in job.items()}
_EXTRAS = {
    **dict.fromkeys(
        ("torch", "onnx", "onnxscript", "safetensors", "sklearn", "matplotlib", "xgboost"), "train"
    ),
    **dict.fromkeys(("dask", "distributed"), "cluster"),
}


class _Formatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        level = "" if record.levelno <= logging.INFO else f"{record.levelname.lower()}: "
        return level + printable(record.getMessage())


def show_progress() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter())
    for package in ("nidplug", "nidplug_engines", "nidplug_training"):
        logger = logging.getLogger(package)
        logger.handlers, logger.propagate = [handler], False
        logger.setLevel(logging.INFO)


@contextmanager
def logging_to(stream: Any) -> Iterator[None]:
    with ExitStack() as stack:
        for handler in logging.getLogger("nidplug").handlers:
            if isinstance(handler, logging.StreamHandler) and (before := handler.setStream(stream)):
                stack.callback(handler.setStream, before)
        yield


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _MODULES:
            return None
        # Imports make a great many objects and no garbage, so collecting would only slow the start and the exit.
        gc.disable()
        # Nothing here uses numpy's BLAS, whose threads spin on every core for a while when it loads.
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
        try:
            command: click.Command = importlib.import_module(_MODULES[cmd_name]).command
        finally:
            gc.freeze()
            gc.enable()
        command.format_options = write_options  # type: ignore[method-assign]
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        summaries = {job: [(name, text) for name, (_, text) in some.items()] for job, some in _JOBS.items()}
        write_sections(formatter, summaries)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise
        except (NidplugError, OSError) as error:
            message = str(error)
        except ModuleNotFoundError as error:
            if not (extra := _EXTRAS.get(str(error.name).partition(".")[0])):
                raise
            message = f"this command needs {error.name}: install nidplug's [{extra}] extra"
            message += f", as in pip install '.[{extra}]'"
        click.echo(f"error: {printable(message)}", err=True)
        sys.exit(REFUSED)


@click.group(
    cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100}
)
@click.version_option(package_name="nidplug")
def main() -> None:
    """A machine-learning intrusion detector for Zeek and Suricata sensors."""
    show_progress()
    if isinstance(sys.stdout, io.TextIOWrapper):  # names from logs may be beyond the locale
        sys.stdout.reconfigure(errors="backslashreplace")
    atexit.register(gc.freeze)
