"""The alerts that destinations have yet to take: one bounded SQLite file for all of them."""

import logging
import sqlite3
import threading
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import product
from pathlib import Path

from nidplug.alerts.alert import Alert
from nidplug.alerts.classes import SEVERITIES
from nidplug.base.files import is_still_at
from nidplug.base.text import counted
from nidplug.errors import OutputError
from nidplug.sinks.remote.spool_file import COLUMNS, copy_to, open_database, release_free_pages

log = logging.getLogger(__name__)

NAME = "nidplug.spool"
_UPDATE, _MILESTONE, _NOTICE = range(3)  # priorities, as they are stored
# A state takes the place of the one that waits under its incident's id, and inherits what made that one matter.
_SAME_INCIDENT = "destination = :destination AND id = :id"
_ADD = f"""
INSERT OR REPLACE INTO waiting ({COLUMNS})
SELECT :destination, :id, :severity,
    max(:is_new, ifnull(max(is_new), 0)), max(:priority, ifnull(max(priority), 0)), :alert
FROM waiting WHERE {_SAME_INCIDENT}"""
# Under an id of its own, no later state takes its place.
_PIN_NOTICE = f"UPDATE waiting SET id = id || '/' || number WHERE {_SAME_INCIDENT} AND priority = {_NOTICE}"
_PUT_LAST = f"INSERT OR REPLACE INTO waiting ({COLUMNS}) SELECT {COLUMNS} FROM waiting WHERE number = ?"
_DROP = """
DELETE FROM waiting WHERE number IN (
    SELECT number FROM waiting WHERE destination = ? ORDER BY priority, severity, number LIMIT ?
)"""


def _encode(alert: Alert) -> dict[str, object]:
    return {
        "id": alert.id,
        "severity": SEVERITIES.index(alert.severity),
        "is_new": alert.is_new,
        "priority": _NOTICE if alert.is_notice else _MILESTONE if alert.is_milestone else _UPDATE,
        "alert": alert.stored(),
    }


def _decode(text: str, is_new: int) -> Alert:
    return replace(Alert.restored(text), is_new=bool(is_new))


class Spool:
    """Holds alerts, not requests, so no token reaches the disk and mended settings apply to what waits.

    Without a folder it is in memory.
    """

    def __init__(self, folder: Path | None, most: int) -> None:
        self.path = folder / NAME if folder else None
        self.dropped = 0
        self._most, self._lock, self._database = most, threading.Lock(), open_database(self.path)
        self._file = self.path.stat() if self.path else None

    def _restore_file(self) -> None:
        """A deleted file can still be read through its connection, but nothing in it would outlast a restart."""
        if self.path and self._file and not is_still_at(self.path, self._file):
            self._database, deleted = copy_to(self.path, self._database), self._database
            deleted.close()
            self._file = self.path.stat()
            log.warning("%s was gone, and is made again with the alerts that wait", self.path)

    @contextmanager
    def _transaction(self, reads_only: bool = False) -> Iterator[sqlite3.Connection]:
        try:
            with self._lock:
                try:
                    self._restore_file()
                except (OSError, sqlite3.Error, OutputError):
                    if not reads_only:
                        raise
                with self._database:
                    yield self._database
        except (OSError, sqlite3.Error) as error:
            raise OutputError(f"can't use {self.path or 'the spool'}: {error}") from error

    def _lengths(self) -> Counter[str]:
        return Counter(dict(self._database.execute("SELECT destination, count(*) FROM waiting GROUP BY 1")))

    def lengths(self) -> Counter[str]:
        with self._transaction(reads_only=True):
            return self._lengths()

    def add(self, destinations: Sequence[str], alerts: Sequence[Alert]) -> None:
        """On disk when it returns. A later state of an incident takes the place of one that still waits.

        News of a server neither replaces an opening nor is replaced, so each server is told of as it came.
        The bound falls on what was there before: `score` adds all its alerts at once, and a live server takes them.
        """
        self.trim()
        with self._transaction() as database:
            for alert in alerts:
                encoded = _encode(alert)
                statements = (_PIN_NOTICE, _ADD, _PIN_NOTICE) if alert.new_peers else (_ADD,)
                for destination, statement in product(destinations, statements):
                    database.execute(statement, encoded | {"destination": destination})

    def trim(self) -> None:
        with self._transaction() as database:
            excess = self._excess()
            database.executemany(_DROP, excess.items())
        self.dropped += excess.total()
        for name, count in excess.items():
            log.error("the spool is full: dropped %s for %s", counted(count, "alert"), name)

    def _excess(self) -> Counter[str]:
        """The longest queue pays, so a dead destination can't crowd out a live one."""
        lengths = self._lengths()
        kept = lengths.copy()
        for _ in range(lengths.total() - self._most):
            kept[max(kept, key=kept.__getitem__)] -= 1
        return lengths - kept

    def oldest(self, destination: str, most: int) -> dict[int, Alert]:
        """By their numbers in the spool. They stay until they are removed."""
        query = "SELECT number, alert, is_new FROM waiting WHERE destination = ? ORDER BY number LIMIT ?"
        with self._transaction(reads_only=True) as database:
            rows = database.execute(query, (destination, most)).fetchall()
        alerts = {}
        for number, text, is_new in rows:
            try:
                alerts[number] = _decode(text, is_new)
            except (ValueError, KeyError, TypeError):
                self.remove([number])
                self.dropped += 1
                log.error("dropped an alert for %s that is damaged in the spool", destination)
        return alerts if alerts or not rows else self.oldest(destination, most)

    def remove(self, numbers: Iterable[int]) -> None:
        with self._transaction() as database:
            database.executemany("DELETE FROM waiting WHERE number = ?", zip(numbers))
            release_free_pages(database)

    def put_last(self, numbers: Iterable[int]) -> None:
        with self._transaction() as database:
            database.executemany(_PUT_LAST, zip(numbers))

    def close(self) -> None:
        with self._lock:
            self._file = None  # a courier that outlives this must not make it again
            self._database.close()
