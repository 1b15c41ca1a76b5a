"""The alerts that destinations have yet to take: one bounded SQLite file for all of them."""

import logging
import os
import sqlite3
import threading
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from nidplug.alerts.alert import Alert
from nidplug.alerts.classes import SEVERITIES
from nidplug.base.text import counted
from nidplug.errors import OutputError

log = logging.getLogger(__name__)

FORMAT = 1
NAME = "nidplug.spool"
_SPARE_BYTES, _PAGE_BYTES = 1 << 20, 4096
# AUTOINCREMENT never gives a number twice, so a receipt for an old state can't remove a newer one.
_SET_UP = f"""
PRAGMA auto_vacuum = INCREMENTAL;
PRAGMA journal_size_limit = {_SPARE_BYTES};
BEGIN EXCLUSIVE;
CREATE TABLE IF NOT EXISTS waiting (
    number INTEGER PRIMARY KEY AUTOINCREMENT,
    destination TEXT, id TEXT, severity INTEGER, is_new INTEGER, alert TEXT,
    UNIQUE (destination, id)
);
CREATE INDEX IF NOT EXISTS by_age ON waiting (destination, number);
CREATE INDEX IF NOT EXISTS by_worth ON waiting (destination, is_new, severity, number);
PRAGMA user_version = {FORMAT};
COMMIT;
"""
_ADD = """
INSERT OR REPLACE INTO waiting (destination, id, severity, is_new, alert) VALUES (
    :destination, :id, :severity,
    :is_new OR EXISTS (SELECT 1 FROM waiting WHERE destination = :destination AND id = :id AND is_new), :alert
)"""
_PUT_LAST = """
INSERT OR REPLACE INTO waiting (destination, id, severity, is_new, alert)
SELECT destination, id, severity, is_new, alert FROM waiting WHERE number = ?"""
_DROP = """
DELETE FROM waiting WHERE number IN (
    SELECT number FROM waiting WHERE destination = ? ORDER BY is_new, severity, number LIMIT ?
)"""


def _reserve(database: sqlite3.Connection, path: Path) -> None:
    """Free pages in the file and room in its journal, so that alerts still leave a sensor whose disk is full."""
    with suppress(sqlite3.OperationalError, OSError):
        if _spare_pages(database) < 0:
            database.execute(f"CREATE TABLE IF NOT EXISTS spare AS SELECT zeroblob({_SPARE_BYTES})")
        database.execute("DROP TABLE IF EXISTS spare")
        with path.with_name(f"{NAME}-journal").open("r+b") as journal:
            os.posix_fallocate(journal.fileno(), 0, _SPARE_BYTES)


def _spare_pages(database: sqlite3.Connection) -> int:
    """Free pages beyond the reserve."""
    return int(database.execute("PRAGMA freelist_count").fetchone()[0]) - _SPARE_BYTES // _PAGE_BYTES


def _connect(path: Path | None) -> sqlite3.Connection:
    if path:
        path.touch(0o600)  # it tells who talked to whom
    database = sqlite3.connect(path or ":memory:", timeout=0, check_same_thread=False)
    try:
        database.execute("PRAGMA locking_mode = EXCLUSIVE")
        database.execute("PRAGMA journal_mode = PERSIST")
        if database.execute("PRAGMA user_version").fetchone()[0] > FORMAT:
            raise OutputError(f"{path} is from a newer nidplug: upgrade, or move it away")
        if database.execute("PRAGMA quick_check(1)").fetchone()[0] != "ok":
            raise sqlite3.DatabaseError("it fails SQLite's check")
        database.executescript(_SET_UP)
        if path:
            _reserve(database, path)
    except BaseException:
        database.close()
        raise
    return database


def _open(path: Path | None) -> sqlite3.Connection:
    try:
        return _connect(path)
    except sqlite3.OperationalError as error:
        if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
            raise OutputError(f"another nidplug is sending from {path}: use another --out") from None
        raise OutputError(f"can't open {path}: {error}") from error
    except sqlite3.DatabaseError as error:
        assert path
        aside = path.replace(path.with_name(f"{NAME}.damaged"))
        log.warning("the spool is damaged (%s), and is now %s; its alerts won't be sent", error, aside)
        return _connect(path)


def _decode(text: str, is_new: int) -> Alert:
    return replace(Alert.restored(text), is_new=bool(is_new))


class Spool:
    """Holds alerts, not requests, so no token reaches the disk and mended settings apply to what waits.

    Without a folder it is in memory.
    """

    def __init__(self, folder: Path | None, most: int) -> None:
        self.path = folder / NAME if folder else None
        self.dropped = 0
        self._most, self._lock, self._database = most, threading.Lock(), _open(self.path)

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        try:
            with self._lock, self._database:
                yield self._database
        except sqlite3.Error as error:
            raise OutputError(f"can't use {self.path or 'the spool'}: {error}") from error

    def _lengths(self) -> Counter[str]:
        return Counter(dict(self._database.execute("SELECT destination, count(*) FROM waiting GROUP BY 1")))

    def lengths(self) -> Counter[str]:
        with self._transaction():
            return self._lengths()

    def add(self, destinations: Iterable[str], alerts: Sequence[Alert]) -> None:
        """On disk when it returns. A later state of an incident takes the place of one that still waits.

        The bound falls on what was there before: `score` adds all its alerts at once, and a live server takes them.
        """
        self.trim()
        rows = [
            {
                "id": alert.id,
                "severity": SEVERITIES.index(alert.severity),
                "is_new": alert.is_new,
                "alert": alert.stored(),
            }
            for alert in alerts
        ]
        with self._transaction() as database:
            database.executemany(_ADD, (row | {"destination": name} for name in destinations for row in rows))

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
        with self._transaction() as database:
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
            if (spare := _spare_pages(database)) > 0:
                database.executescript(f"PRAGMA incremental_vacuum({spare})")  # `execute` frees only one page

    def put_last(self, numbers: Iterable[int]) -> None:
        with self._transaction() as database:
            database.executemany(_PUT_LAST, zip(numbers))

    def close(self) -> None:
        with self._lock:
            self._database.close()
