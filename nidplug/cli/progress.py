"""A progress bar for long runs on a terminal. A short run shows none, and never imports rich."""

import logging
import os
import sys
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path, PosixPath
from typing import IO, TYPE_CHECKING, Any

from nidplug.base.text import counted
from nidplug.sources.logs.read import STDIN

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
        for handler in logging.getLogger("nidplug").handlers:
            if isinstance(handler, logging.StreamHandler) and (before := handler.setStream(sys.stderr)):
                self.callback(handler.setStream, before)
        return progress


class BytesRead:
    """Counts bytes as they lie on disk, so compressed logs have a known total too."""

    def __init__(self, paths: Sequence[Path]) -> None:
        known = all(path != STDIN and path.is_file() for path in paths)
        self.total = sum(path.stat().st_size for path in paths) if known else None
        self._before = self._done = self._size = 0
        self._file: IO[Any] | None = None
        opened = self._opened

        class Counted(PosixPath):
            def open(self, *arguments: Any, **options: Any) -> Any:
                return opened(super().open(*arguments, **options))

        self.paths: list[Path] = list(map(Counted, paths)) if known else list(paths)
        """To be read in place of those given."""

    def _opened(self, file: IO[Any]) -> IO[Any]:
        self._file, self._before = file, self._before + self._size
        self._size = os.fstat(file.fileno()).st_size
        return file

    @property
    def done(self) -> int:
        with suppress(ValueError, OSError):  # the reader's thread may close it at any moment
            if self._file:
                self._done = self._before + os.lseek(self._file.fileno(), 0, os.SEEK_CUR)
        return self._done
