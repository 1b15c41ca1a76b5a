"""What the service keeps over a restart: file positions, context, windows and open incidents."""

import hashlib
import json
import logging
import os
import zipfile
import zlib
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nidplug.alerts.alert import Alert
from nidplug.detector import Detector
from nidplug.errors import OutputError
from nidplug.service.state.journal import Journal

log = logging.getLogger(__name__)

FORMAT = 1
NAME = "nidplug.checkpoint"
_PIECE_BYTES = 1 << 20
_DAMAGE = (ValueError, KeyError, TypeError, EOFError, OSError, RuntimeError, zipfile.BadZipFile, zlib.error)


def _rows_in_use(table: NDArray[Any]) -> NDArray[np.intp]:
    return np.flatnonzero(table.reshape(len(table), -1).view(np.uint16).max(axis=1))


def _add(archive: zipfile.ZipFile, name: str, table: NDArray[Any], rows: NDArray[np.intp] | None) -> None:
    """As `np.savez` would add these rows, but a piece at a time: a copy of full tables takes 100 MB."""
    with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
        if rows is None:
            np.lib.format.write_array(member, table, allow_pickle=False)
            return
        header = np.lib.format.header_data_from_array_1_0(table) | {"shape": (len(rows), *table.shape[1:])}
        np.lib.format.write_array_header_1_0(member, header)
        step = max(_PIECE_BYTES // table[:1].nbytes, 1)
        for start in range(0, len(rows), step):
            member.write(table[rows[start : start + step]].tobytes())


class Checkpoint:
    """Without a folder it keeps nothing."""

    def __init__(self, folder: Path | None) -> None:
        self._path = folder / NAME if folder else None
        self.failing = False
        self.positions: dict[str, Any] = {}
        self.waiting: list[Alert] = []
        """Alerts that an output had yet to take."""
        self._notes: dict[str, Any] = {}
        self._arrays: dict[str, NDArray[Any]] = {}
        self._journals: list[Journal] = []
        if self._path and self._path.exists():
            self._read(self._path)

    def _read(self, path: Path) -> None:
        with path.open("rb") as file:  # a file that may not be read is not damaged
            try:
                with np.load(file, allow_pickle=False) as stored:
                    about = json.loads(stored["about"].tobytes())
                    if about["format"] > FORMAT:
                        raise OutputError(f"{path} is from a newer nidplug: upgrade, or move it away")
                    arrays = {name: stored[name] for name in stored.files if name != "about"}
                waiting = list(map(Alert.restored, about.get("waiting", ())))
                self.positions, self._notes = about["positions"], about["detectors"]
                self._arrays, self.waiting = arrays, waiting
                log.info("resuming from %s", path)
            except _DAMAGE as error:
                aside = path.replace(path.with_name(f"{NAME}.damaged"))
                # Not in numpy's words, which would advise loading it as a pickle.
                log.warning(
                    "starting afresh: the checkpoint is damaged (%s), and is now %s",
                    type(error).__name__,
                    aside,
                )

    def journal(self, name: str) -> Journal | None:
        """For a source that can't be read again. Each checkpoint empties it."""
        if self._path is None:
            return None
        path = self._path.with_name(f"nidplug.{hashlib.sha256(name.encode()).hexdigest()[:8]}.journal")
        try:
            self._journals.append(Journal(path))
        except OSError as error:
            log.error("can't write %s, so a crash will lose context: %s", path, error.strerror)
            return None
        return self._journals[-1]

    @property
    def wanted(self) -> bool:
        """Whether one is due before its time."""
        return not self.failing and any(journal.full for journal in self._journals)

    def _take(self, name: str) -> tuple[dict[str, Any], dict[str, NDArray[Any]]]:
        notes = self._notes.pop(name)
        prefix = f"{notes['key']}."
        own = [member for member in self._arrays if member.startswith(prefix)]
        return notes, {member.removeprefix(prefix): self._arrays.pop(member) for member in own}

    def keep_only(self, names: Collection[str]) -> None:
        """Another source's context would take memory for ever. Its positions are small, and stay."""
        for name in self._notes.keys() - names:
            self._take(name)
            log.info("forgetting the context of %s, which is no longer a source", name)

    def restore(self, name: str, detector: Detector) -> None:
        if name not in self._notes:
            return
        notes, arrays = self._take(name)
        same_inputs = notes["inputs"] == detector.scorer.model.inputs_name
        tables = {
            part: table
            for part, table in detector.tables().items()
            if same_inputs or not part.startswith("windows")
        }
        if any(f"{part}.{kind}" not in arrays for part in tables for kind in ("rows", "values")):
            log.warning("starting %s with no context: the checkpoint is damaged, and lacks a table", name)
            return
        for part, table in tables.items():
            table[arrays.pop(f"{part}.rows")] = arrays.pop(f"{part}.values")
        detector.incidents.restore_labels(notes["labels"])

    def save(
        self, positions: Mapping[str, Any], detectors: Mapping[str, Detector], waiting: Iterable[Alert] = ()
    ) -> None:
        """Whole or not at all. What was kept for a source that hasn't turned up yet stays."""
        if self._path is None:
            return
        notes, arrays = dict(self._notes), dict(self._arrays)
        chosen: dict[str, NDArray[np.intp]] = {}
        for name, detector in detectors.items():
            key = next(
                key for key in range(len(notes) + 1) if all(key != other["key"] for other in notes.values())
            )
            notes[name] = {
                "key": key,
                "labels": detector.incidents.labels,
                "inputs": detector.scorer.model.inputs_name,
            }
            for part, table in detector.tables().items():
                rows = chosen[f"{key}.{part}.values"] = _rows_in_use(table)
                arrays |= {f"{key}.{part}.rows": rows.astype(np.int32), f"{key}.{part}.values": table}
        about = {"format": FORMAT, "positions": self.positions | dict(positions), "detectors": notes}
        about["waiting"] = [alert.stored() for alert in waiting]
        arrays["about"] = np.frombuffer(json.dumps(about).encode(), np.uint8)
        scratch = self._path.with_name(f".{NAME}.tmp")
        try:
            scratch.touch(0o600)  # it tells who talked to whom
            with scratch.open("wb") as file:
                with zipfile.ZipFile(file, "w") as archive:
                    for name, table in arrays.items():
                        _add(archive, name, table, chosen.get(name))
                file.flush()
                os.fsync(file.fileno())
            scratch.replace(self._path)
            self.failing = False
            for journal in self._journals:
                journal.clear()
        except OSError as error:
            self.failing = True
            with suppress(OSError):  # as on a disk gone read-only
                scratch.unlink()
            log.error("can't write the checkpoint %s: %s", self._path, error.strerror)
