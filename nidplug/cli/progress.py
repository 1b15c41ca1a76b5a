"""A progress bar for long runs on a terminal. A short run shows none, and never imports rich."""

import sys
import time
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

from nidplug.base.text import counted
from nidplug.cli import logging_to
from nidplug.sources.logs.stdin import STDIN

if TYPE_CHECKING:
    from rich.progress import Progress

QUIET_SECONDS = 2.0


class Bar(ExitStack):
    def __init__(self) -> None:
        super().__init__()
        self.wanted = sys.stderr.isatty()
        self._due = time.monotonic() + QUIET_SECONDS
        self._progress: Progress | None = None

    def show(self, done: int, total: int | None, flows: int) -> None:
        if self.wanted and time.monotonic() >= self._due:
            self._progress = progress = self._progress or self._start()
            progress.update(progress.task_ids[0], completed=done, total=total, flows=counted(flows, "flow"))

    def _start(self) -> "Progress":
        from rich.console import Console
        from rich.progress import BarColumn, Progress, TaskProgressColumn, TimeRemainingColumn

        columns = (
            "scoring",
            BarColumn(),
            TaskProgressColumn(),
            "{task.fields[flows]}",
            TimeRemainingColumn(),
        )
        progress = Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)
        progress.add_task("", total=None, flows="")
        self.enter_context(progress)
        # Standard error is now rich's, which prints warnings above the bar.
        self.enter_context(logging_to(sys.stderr))
        return progress


def size_on_disk(paths: Sequence[Path]) -> int | None:
    """So compressed logs have a known total too. None for a stream."""
    known = all(path != STDIN and path.is_file() for path in paths)
    return sum(path.stat().st_size for path in paths) if known else None
