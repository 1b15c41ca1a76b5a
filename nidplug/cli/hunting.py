"""What `hunt`, `show`, `allow` and `mark` share: a history, from logs or from a state folder."""

import logging
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import click

from nidplug.alerts.allowlist import NAME, allowlist_paths
from nidplug.cli import SKIPPED_INPUT
from nidplug.cli.options import MODEL, ROUTES, SITE
from nidplug.errors import InputError
from nidplug.history.queries import History
from nidplug.settings import ALL_DAYS, ALL_DISK, Settings

log = logging.getLogger(__name__)

SETTINGS = ("state", "out", *SITE, "sensor_name", "memory", *MODEL, *ROUTES)


@contextmanager
def opened(
    settings: Settings, inputs: tuple[Path, ...], changes_state: bool = False, is_brief: bool = False
) -> Iterator[History]:
    """Logs are scored into a history that is gone afterwards. A state folder is only read.

    A command that `changes_state`, its allowlist or its marks, may be given both.
    A history that `is_brief` has all the incidents of the logs, but only the conversations of their destinations.
    """
    if not inputs:
        if not settings.state_folder:
            raise InputError("give logs, or the --state of `run` or `score`")
        yield History(settings.state_folder)
        return
    context = click.get_current_context()
    if not changes_state and context.get_parameter_source("state") == click.core.ParameterSource.COMMANDLINE:
        raise InputError(
            "give logs or --state, not both. `nidplug score LOGS --state DIR` adds logs to a state"
        )
    from nidplug.cli.score_logs import score_into_history  # loads the engine

    with tempfile.TemporaryDirectory(prefix="nidplug-") as folder:
        if kept := [path for path in allowlist_paths(settings) if path != settings.allowlist]:
            (Path(folder) / NAME).symlink_to(kept[0].absolute())  # the real state's entries count here too
        own = replace(settings, state=Path(folder), out=None, history_days=ALL_DAYS, history_disk=ALL_DISK)
        is_whole = score_into_history(inputs, own, is_brief)
        yield History(Path(folder))
    if not is_whole:
        context.exit(SKIPPED_INPUT)
