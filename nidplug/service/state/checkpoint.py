"""What is kept over a restart: file positions, each sensor's parts, and alerts that an output has yet to take."""

import hashlib
import logging
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import msgspec
from numpy.typing import NDArray

from nidplug.alerts.alert import Alert
from nidplug.base.stored import Part, Rows, Stored
from nidplug.errors import OutputError
from nidplug.service.state.archive import DAMAGE, read_archive, write_archive
from nidplug.service.state.journal import Journal

log = logging.getLogger(__name__)

FORMAT = 2
NAME = "nidplug.checkpoint"
SCORED = "score "
"""Starts the key of a sensor that `score` keeps. `run` leaves those as they are."""


class _PartAbout(msgspec.Struct):
    version: int
    prefix: str
    """Of its tables' names in the archive."""
    notes: dict[str, Any]


class _About(msgspec.Struct):
    positions: dict[str, Any]
    sensors: dict[str, dict[str, _PartAbout]]
    waiting: list[str] = []
    format: int = FORMAT


def _from_format_1(about: dict[str, Any]) -> dict[str, Any]:
    """It had three parts for each sensor, with no versions, and one set of notes for them all."""
    sensors = {
        name: {
            part: {"version": 1, "prefix": f"{notes['key']}.{part}.", "notes": notes}
            for part in ("context", "windows", "incidents")
        }
        for name, notes in about["detectors"].items()
    }
    return about | {"sensors": sensors}


class Checkpoint:
    """Without a folder it keeps nothing."""

    def __init__(self, folder: Path | None) -> None:
        self._path = folder / NAME if folder else None
        self.failing = False
        self.positions: dict[str, Any] = {}
        self.waiting: list[Alert] = []
        self._unclaimed: dict[str, dict[str, Stored]] = {}
        """The parts of sensors that haven't turned up yet."""
        self._kept: dict[str, Callable[[], Mapping[str, Part]]] = {}
        self._journals: list[Journal] = []
        self.when_saved: list[Callable[[], None]] = []
        if self._path and self._path.exists():
            self._read(self._path)

    def _read(self, path: Path) -> None:
        with path.open("rb") as file:  # a file that may not be read is not damaged
            try:
                notes, tables = read_archive(file)
                if notes["format"] > FORMAT:
                    raise self._too_new()
                about = msgspec.convert(_from_format_1(notes) if notes["format"] == 1 else notes, _About)
                waiting = list(map(Alert.restored, about.waiting))
            except DAMAGE as error:
                aside = path.replace(path.with_name(f"{NAME}.damaged"))
                # Not in numpy's words, which would advise loading it as a pickle.
                cause = type(error).__name__
                log.warning("starting afresh: the checkpoint is damaged (%s), and is now %s", cause, aside)
                return

        def stored(part: _PartAbout) -> Stored:
            own = {
                name.removeprefix(part.prefix): rows
                for name, rows in tables.items()
                if name.startswith(part.prefix)
            }
            return Stored(part.version, own, part.notes)

        self.positions, self.waiting = about.positions, waiting
        self._unclaimed = {
            key: {name: stored(part) for name, part in parts.items()} for key, parts in about.sensors.items()
        }
        log.info("resuming from %s", path)

    def _too_new(self) -> OutputError:
        return OutputError(f"{self._path} is from a newer nidplug: upgrade, or move it away")

    def journal(self, key: str) -> Journal | None:
        """For a source that can't be read again. Each checkpoint empties it."""
        if self._path is None:
            return None
        path = self._path.with_name(f"nidplug.{hashlib.sha256(key.encode()).hexdigest()[:8]}.journal")
        try:
            self._journals.append(Journal(path))
        except OSError as error:
            log.error("can't write %s, so a crash will lose context: %s", path, error.strerror)
            return None
        return self._journals[-1]

    @property
    def keeps(self) -> bool:
        return self._path is not None

    @property
    def wanted(self) -> bool:
        """Whether one is due before its time."""
        return not self.failing and any(journal.full for journal in self._journals)

    def forget(self, is_gone: Callable[[str], bool]) -> None:
        """A former source's parts would take memory for ever. Its positions are small, and stay."""
        for key in list(filter(is_gone, self._unclaimed)):
            del self._unclaimed[key]
            log.info("forgetting the context of %s, which is no longer a source", key)

    def keep(self, key: str, parts: Callable[[], Mapping[str, Part]]) -> None:
        """Restores a sensor's parts, and saves them from now on. One that wasn't stored starts empty."""
        found = self._unclaimed.pop(key, {})
        for name, part in parts().items():
            if stored := found.get(name):
                if stored.version > part.version:
                    raise self._too_new()
                try:
                    part.restore(stored)
                except DAMAGE as error:
                    log.warning(
                        "starting %s without its %s, which the checkpoint has damaged: %r", key, name, error
                    )
        if self._path:
            self._kept[key] = parts

    def save(self, positions: Mapping[str, Any], waiting: Iterable[Alert] = ()) -> None:
        if self._path is None:
            return
        about = _About(self.positions | dict(positions), {}, [alert.stored() for alert in waiting])
        tables: dict[str, NDArray[Any] | Rows] = {}

        def add(key: str, name: str, version: int, own: Mapping[str, Any], notes: dict[str, Any]) -> None:
            prefix = f"{sum(map(len, about.sensors.values()))}."
            about.sensors.setdefault(key, {})[name] = _PartAbout(version, prefix, notes)
            tables.update({prefix + table: values for table, values in own.items()})

        for key, found in self._unclaimed.items():
            for name, stored in found.items():
                add(key, name, stored.version, stored.tables, stored.notes)
        for key, parts in self._kept.items():
            for name, part in parts().items():
                snapshot = part.snapshot()
                add(key, name, part.version, snapshot.tables, snapshot.notes)
        try:
            write_archive(self._path, msgspec.to_builtins(about), tables)
        except OSError as error:
            self.failing = True
            log.error("can't write the checkpoint %s: %s", self._path, error.strerror)
            return
        self.failing = False
        for journal in self._journals:
            journal.clear()
        for tell in self.when_saved:
            tell()
