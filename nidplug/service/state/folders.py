"""The output and state folders, which one nidplug at a time may use."""

import logging
import os
import shutil
from contextlib import ExitStack
from pathlib import Path

from nidplug.alerts import allowlist
from nidplug.base.files import is_still_at
from nidplug.base.lock import held_alone
from nidplug.errors import OutputError
from nidplug.history import database
from nidplug.hunting import marks
from nidplug.service.state import checkpoint
from nidplug.settings import Settings
from nidplug.sinks.files.folder import LOCK

log = logging.getLogger(__name__)

_STORED = (checkpoint.NAME, "nidplug.*.journal", "nidplug.spool", "nidplug.spool-journal", marks.NAME)


class Folders(ExitStack):
    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self._settings = settings
        self._locks: dict[Path, tuple[ExitStack, os.stat_result]] = {}
        self._unmade: set[Path] = set()

    def hold(self) -> None:
        out, state = self._settings.out, self._settings.state
        for folder in dict.fromkeys(folder.resolve() for folder in (out, state) if folder):
            try:
                self._lock(folder)
            except OSError as error:
                raise OutputError(f"can't use the folder {folder}: {error.strerror}") from error
        if out and state and len(self._locks) > 1:
            _move_state(out, state, self._settings.allowlist)

    def _lock(self, folder: Path) -> None:
        is_out = self._settings.out and folder == self._settings.out.resolve()
        folder.mkdir(0o777 if is_out else 0o700, parents=True, exist_ok=True)
        held = self.enter_context(ExitStack())
        held.enter_context(held_alone(folder / LOCK, f"another nidplug is writing to {folder}"))
        self._locks[folder] = held, (folder / LOCK).stat()

    def renew(self) -> bool:
        """Makes a deleted folder again, with its lock. True if it did. Raises if another nidplug got there first."""
        renewed = False
        for folder, (held, status) in list(self._locks.items()):
            try:
                if not is_still_at(folder / LOCK, status):
                    self._lock(folder)
                    held.close()
                    self._unmade.discard(folder)
                    log.warning("%s or its lock was deleted, and is made again", folder)
                    renewed = True
            except OSError as error:
                if folder not in self._unmade:
                    self._unmade.add(folder)
                    log.error("can't make %s again: %s", folder, error.strerror)
        return renewed


def _move_state(out: Path, state: Path, named_allowlist: Path | None) -> None:
    """What was kept under --out before --state was set, or open incidents would be left behind."""
    paths, own = [path for pattern in _STORED for path in out.glob(pattern)], out / allowlist.NAME
    # A link or a setting that leads there would break, and it is read where it is.
    if (
        own.exists()
        and not own.is_symlink()
        and own.resolve() != (named_allowlist and named_allowlist.resolve())
    ):
        paths.append(own)
    for path in paths:
        if not (state / path.name).exists():
            shutil.move(path, state / path.name)
            log.info("moved %s to %s", path, state)
    if (out / database.NAME).exists() and not (state / database.NAME).exists():
        # SQLite's log goes only with its own database, and first: a move that is cut short can be done again.
        for path in (out / f"{database.NAME}{ending}" for ending in (*database.COMPANIONS, "")):
            if path.exists():
                shutil.move(path, state / path.name)
        log.info("moved %s to %s", path, state)
