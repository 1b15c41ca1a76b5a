"""One sensor's share of the history, and its part of the checkpoint.

Rows are stored as totals, and numbered as they start. The checkpoint has the open ones and the last number. So
emptying the later ones and storing the open ones again puts every total back just as it was at that checkpoint,
whatever flows come next.
"""

import logging
import sqlite3
import time
from datetime import UTC, datetime

import numpy as np

from nidplug.base.arrays import end_to_end
from nidplug.base.stored import Snapshot, Stored
from nidplug.flows import Flows, Records
from nidplug.history.database import storable
from nidplug.history.rollup import HOUR, ROW, Facts, Rollup
from nidplug.history.writing import add_rows, take_back

log = logging.getLogger(__name__)

_MOST_SEGMENTS = 4096


class Recorder:
    version = 1

    def __init__(self, key: str, name: str) -> None:
        self._key, self._name, self._rollup = storable(key), storable(name), Rollup()
        self._closed: list[Records] = []
        """Rows that have left the roll-up, and are not stored yet."""
        self._segments: dict[int, str] = {}
        self._latest = -1.0
        """The latest end of a flow, but for stray dates."""
        self._counted_until = -1.0
        self._first_part: int | None = None
        """What the roll-up's numbers count from. None until the store has said."""
        self._resumed_at: int | None = 0
        """The roll-up's last number at the start. None once the store has been put back to there."""

    @property
    def waiting(self) -> int:
        return sum(map(len, self._closed))

    def add(self, flows: Flows, facts: Facts, now: float) -> None:
        left = self._rollup.add(flows, facts, self._counted_until), self._rollup.advance(now)
        self._closed += filter(len, left)
        ends = flows.records["ts"] + flows.records["duration"]
        self._latest = float(ends.max(initial=self._latest, where=ends < min(now, time.time()) + HOUR))
        if len(self._segments) < _MOST_SEGMENTS:
            self._segments |= flows.segments

    def close_all(self) -> None:
        self._closed.append(self._rollup.changed())
        self._rollup.mark(changed=False)

    def take_closed(self) -> Records:
        rows, self._closed = self._all_closed(), []
        return rows

    def give_back(self, rows: Records) -> None:
        self._closed.append(rows)

    def shed(self, most: int) -> int:
        """Drops the oldest rows that wait, down to so many. Returns the flows that they held."""
        lost = 0
        while (extra := self.waiting - most) > 0:
            oldest = self._closed.pop(0)
            lost += int(oldest["flows"][:extra].sum())
            if len(oldest) > extra:
                self._closed.insert(0, oldest[extra:])
        return lost

    def _register(self, database: sqlite3.Connection) -> tuple[int, int, float]:
        database.execute(
            "INSERT INTO sensors (key, name) VALUES (?1, ?2) ON CONFLICT (key) DO UPDATE SET name = ?2",
            (self._key, self._name),
        )
        query = "SELECT id, saved_part, saved_until FROM sensors WHERE key = ?"
        found: tuple[int, int, float] = database.execute(query, [self._key]).fetchone()
        return found

    def write(self, database: sqlite3.Connection, open_rows: bool) -> None:
        """Within a transaction. Call `written` once that is committed."""
        sensor, saved_part, saved_until = self._register(database)
        if self._first_part is None:
            self._first_part, self._counted_until = saved_part, saved_until
            if saved_until >= 0:  # the checkpoint was lost, so logs may be read again from their start
                until = f"{datetime.fromtimestamp(saved_until, UTC):%F %T} UTC"
                log.warning("the history already has %s until %s, and adds no earlier flow", self._key, until)
        if self._resumed_at is not None:
            take_back(database, sensor, self._first_part + self._resumed_at)
        rows = [self._all_closed(), *([self._rollup.changed()] if open_rows else [])]
        for some in rows:
            add_rows(database, sensor, some, self._first_part, self._segments)

    def written(self, open_rows: bool) -> None:
        self._closed, self._resumed_at = [], None
        if open_rows:
            self._rollup.mark(changed=False)

    def start_again(self) -> None:
        """For a store that lacks the open rows, or has them in a later state."""
        self._rollup.mark(changed=True)

    def note_saved(self, database: sqlite3.Connection) -> None:
        """After a checkpoint. What it covers stays, even if that checkpoint is lost."""
        if self._first_part is not None:
            database.execute(
                "UPDATE sensors SET saved_part = ?, saved_until = ? WHERE key = ?",
                (self._first_part + self._rollup.parts, max(self._latest, self._counted_until), self._key),
            )

    def _all_closed(self) -> Records:
        return end_to_end([np.empty(0, ROW), *self._closed])

    def snapshot(self) -> Snapshot:
        notes = {
            "first_part": self._first_part,
            "times": [self._latest, self._counted_until],
            "segments": list(self._segments.items()),
        }
        return Snapshot({**self._rollup.snapshot().tables, "closed": self._all_closed()}, notes)

    def restore(self, stored: Stored) -> None:
        notes, closed = stored.notes, np.zeros(len(stored.tables["closed"].places), ROW)
        first_part, (latest, counted_until), segments = (
            notes["first_part"],
            notes["times"],
            dict(notes["segments"]),
        )
        stored.fill({"closed": closed})
        self._rollup.restore(stored)
        self._first_part, self._latest, self._counted_until = first_part, latest, counted_until
        self._segments, self._closed, self._resumed_at = segments, [closed], self._rollup.parts
        self.start_again()
