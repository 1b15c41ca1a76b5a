"""Keeps a site's history on disk. No judge reads it, and none of its faults stops detection."""

import logging
import math
import os
import sqlite3
from collections.abc import Callable, Iterable
from itertools import islice
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from nidplug.alerts.alert import Alert
from nidplug.alerts.policy import Policy
from nidplug.base.files import is_still_at
from nidplug.base.text import counted
from nidplug.errors import OutputError
from nidplug.features import per_flow
from nidplug.features.stream import Features
from nidplug.flows import Flows, Records
from nidplug.history.database import NAME, is_damage, open_for_writing, set_aside, transaction
from nidplug.history.recorder import Recorder
from nidplug.history.retention import sizes, trim
from nidplug.history.rollup import Facts
from nidplug.history.writing import add_incidents
from nidplug.settings import Settings

log = logging.getLogger(__name__)

WRITE_AT, MOST_WAITING = 20_000, 50_000  # a sensor's closed rows
_MOST_INCIDENTS = 20_000  # that wait
_MOST_LOG_BYTES = 256 << 20
_TRIM_SECONDS = 1.0


class Store:
    """Written by one thread. Others may read its counts."""

    def __init__(self, folder: Path, settings: Settings, policy: Policy) -> None:
        """Raises only if the store is from a newer nidplug."""
        self.path, self._policy = folder.absolute() / NAME, policy
        self._days, self._most_bytes = settings.history_days, settings.history_disk * 10**6
        self.failing = False
        self.faults = self.lost_flows = self.lost_incidents = self.size = 0
        self._recorders: list[Recorder] = []
        self._incidents: dict[tuple[str, int], Alert] = {}
        self._database: sqlite3.Connection | None = None
        self._file: os.stat_result | None = None
        self._told: set[str] = set()
        self._attempt(lambda _: None, starting=True)

    def follow(self, recorder: Recorder) -> None:
        """Once it is restored. What was counted after its checkpoint is taken back."""
        self._recorders.append(recorder)
        self.write()

    def add(
        self,
        recorder: Recorder,
        flows: Flows,
        features: Features,
        scores: NDArray[np.float32],
        notes: Records,
    ) -> None:
        inside = self._policy.inside(flows.records["src"], flows.records["local_orig"])
        facts = Facts(
            inside,
            per_flow.failed(features.values),
            features["orig_payload"],
            features["resp_payload"],
            scores,
            notes,
        )
        recorder.add(flows, facts, features.clock.earliest)
        if recorder.waiting >= WRITE_AT:
            self._make_room(recorder)

    def _make_room(self, recorder: Recorder) -> None:
        if not self.failing:  # or trying would become the main job
            self.write(open_rows=False)
        self.lost_flows += recorder.shed(MOST_WAITING)

    def add_incidents(self, states: Iterable[Alert]) -> None:
        self._incidents |= {(state.id, state.status): state for state in states}
        if len(self._incidents) > _MOST_INCIDENTS and not self.failing:
            self.write(open_rows=False)
        for key in list(islice(self._incidents, max(len(self._incidents) - _MOST_INCIDENTS, 0))):
            del self._incidents[key]
            self.lost_incidents += 1

    def update(self) -> None:
        """Stores the incidents and closed rows that wait, or tries again after a fault."""
        if self.failing or self._incidents or any(recorder.waiting for recorder in self._recorders):
            self.write(open_rows=self.failing)

    def write(self, open_rows: bool = True, trim_seconds: float = _TRIM_SECONDS) -> None:
        """With the open rows, it is all that a checkpoint needs to be stored."""

        def write_all(database: sqlite3.Connection) -> None:
            self._require_short_log(database)
            with transaction(database):
                for recorder in self._recorders:
                    recorder.write(database, open_rows)
                add_incidents(database, self._incidents.values())
            for recorder in self._recorders:
                recorder.written(open_rows)
            self._incidents.clear()
            self._trim(database, trim_seconds)

        if self._attempt(write_all) and self.failing:
            self.failing = False
            log.info("the history is being written again")

    def finish(self) -> None:
        """After the last flows and incidents of some logs."""
        self.write(trim_seconds=math.inf)

    def note_saved(self) -> None:
        """To be called after each checkpoint."""

        def note(database: sqlite3.Connection) -> None:
            with transaction(database):
                for recorder in self._recorders:
                    recorder.note_saved(database)

        if not self.failing:
            self._attempt(note)

    def _require_short_log(self, database: sqlite3.Connection) -> None:
        """SQLite's log can't be emptied past a reader that keeps its transaction open, and would fill the disk."""
        path = Path(f"{self.path}-wal")
        is_long = path.exists() and path.stat().st_size > min(_MOST_LOG_BYTES, self._most_bytes)
        if is_long and database.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
            raise OutputError("another program has been reading it for too long")

    def _trim(self, database: sqlite3.Connection, seconds: float) -> None:
        for_age, for_room = trim(database, self._days, self._most_bytes, seconds)
        if for_age or for_room:
            database.execute("PRAGMA wal_checkpoint(PASSIVE)")  # only this shortens the file
        if for_age:
            self._tell_once(logging.INFO, f"the history drops what is over {counted(self._days, 'day')} old")
        if for_room:
            self._tell_once(logging.WARNING, "the history drops its oldest hours early: raise --history-disk")
        self.size = sizes(database)[0]

    def _tell_once(self, level: int, message: str) -> None:
        if message not in self._told:
            self._told.add(message)
            log.log(level, "%s", message)

    def _open(self) -> sqlite3.Connection:
        if self._file and not is_still_at(self.path, self._file):
            log.warning("%s was deleted, so a new history starts", self.path)
            self.faults += 1
            self._let_go()
        if self._database is None:
            self._database = open_for_writing(self.path)
            self._file = self.path.stat()
        return self._database

    def _let_go(self) -> None:
        self.close()
        self._file = None
        for recorder in self._recorders:
            recorder.start_again()

    def _attempt(self, work: Callable[[sqlite3.Connection], None], starting: bool = False) -> bool:
        """Whether it was done. A damaged store is set aside, and the work is done on a new one."""
        try:
            try:
                work(self._open())
            except sqlite3.Error as error:
                if not is_damage(error):
                    raise
                self.faults += 1
                self._let_go()
                set_aside(self.path, error)
                work(self._open())
        except (sqlite3.Error, OSError, OutputError) as error:
            if starting and isinstance(error, OutputError):
                raise
            if not self.failing:
                why = error.strerror if isinstance(error, OSError) else error
                log.error("can't write the history %s: %s; detection goes on", self.path, why)
            self.failing, self.faults = True, self.faults + 1
            self.close()  # a fresh connection forgets an I/O error
            return False
        return True

    def close(self) -> None:
        """It opens again if there is more to write."""
        if self._database:
            self._database.close()
        self._database = None
