"""The spool's SQLite file: its table, its versions, and its reserve against a full disk."""

import logging
import os
import sqlite3
from contextlib import suppress
from pathlib import Path

from nidplug.errors import OutputError

log = logging.getLogger(__name__)

_SPARE_BYTES, _PAGE_BYTES = 1 << 20, 4096
# Each makes the next version. AUTOINCREMENT never gives a number twice, so a receipt for an old state can't
# remove a newer one.
_MIGRATIONS = (
    """
    CREATE TABLE waiting (
        number INTEGER PRIMARY KEY AUTOINCREMENT,
        destination TEXT, id TEXT, severity INTEGER, is_new INTEGER, alert TEXT,
        UNIQUE (destination, id)
    );
    CREATE INDEX by_age ON waiting (destination, number);
    """,
    """
    DROP INDEX IF EXISTS by_worth;
    ALTER TABLE waiting ADD COLUMN priority INTEGER DEFAULT 2;
    UPDATE waiting SET priority = 0 WHERE NOT is_new;
    CREATE INDEX by_priority ON waiting (destination, priority, severity, number);
    """,
)
FORMAT = len(_MIGRATIONS)
COLUMNS = "destination, id, severity, is_new, priority, alert"


def _reserve(database: sqlite3.Connection, path: Path) -> None:
    """Free pages in the file and room in its journal, so that alerts still leave a sensor whose disk is full."""
    with suppress(sqlite3.OperationalError, OSError):
        if _spare_pages(database) < 0:
            database.execute(f"CREATE TABLE IF NOT EXISTS spare AS SELECT zeroblob({_SPARE_BYTES})")
        database.execute("DROP TABLE IF EXISTS spare")
        with path.with_name(f"{path.name}-journal").open("r+b") as journal:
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
        version = database.execute("PRAGMA user_version").fetchone()[0]
        if version > FORMAT:
            raise OutputError(f"{path} is from a newer nidplug: upgrade, or move it away")
        if database.execute("PRAGMA quick_check(1)").fetchone()[0] != "ok":
            raise sqlite3.DatabaseError("it fails SQLite's check")
        database.executescript(f"""
            PRAGMA auto_vacuum = INCREMENTAL;
            PRAGMA journal_size_limit = {_SPARE_BYTES};
            BEGIN EXCLUSIVE;
            {"".join(_MIGRATIONS[version:])}
            PRAGMA user_version = {FORMAT};
            COMMIT;
        """)
        if path:
            _reserve(database, path)
    except BaseException:
        database.close()
        raise
    return database


def open_database(path: Path | None) -> sqlite3.Connection:
    try:
        return _connect(path)
    except sqlite3.OperationalError as error:
        if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
            raise OutputError(f"another nidplug is sending from {path}: use another --out") from None
        raise OutputError(f"can't open {path}: {error}") from error
    except sqlite3.DatabaseError as error:
        assert path
        aside = path.replace(path.with_name(f"{path.name}.damaged"))
        log.warning("the spool is damaged (%s), and is now %s; its alerts won't be sent", error, aside)
        return _connect(path)


def release_free_pages(database: sqlite3.Connection) -> None:
    if (spare := _spare_pages(database)) > 0:
        database.executescript(f"PRAGMA incremental_vacuum({spare})")  # `execute` frees only one page


def copy_to(path: Path, database: sqlite3.Connection) -> sqlite3.Connection:
    """Opens a copy at `path`, in which alerts keep their numbers. Those of a spool that is there come after them."""
    path.parent.mkdir(parents=True, exist_ok=True)
    copy = open_database(path)
    try:
        found = copy.execute(f"SELECT {COLUMNS} FROM waiting ORDER BY number").fetchall()
        database.backup(copy)
        with copy:
            copy.executemany(f"INSERT OR IGNORE INTO waiting ({COLUMNS}) VALUES (?, ?, ?, ?, ?, ?)", found)
    except BaseException:
        copy.close()
        raise
    return copy
