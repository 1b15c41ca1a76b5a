"""The history's file: one SQLite database, which others may read while it is written."""

import logging
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from nidplug.errors import OutputError

log = logging.getLogger(__name__)

NAME, FORMAT = "nidplug.history", 1
COMPANIONS = ("-wal", "-shm")
"""The endings of SQLite's own files beside it."""
_SCHEMA = Path(__file__).with_name("schema.sql")
_WAIT_SECONDS = 0.2  # only another writer can make it wait
_CACHE_KB, _KEPT_LOG_BYTES = 16_000, 4 << 20


class Damaged(sqlite3.DatabaseError):
    """It is a database, but not a whole history."""


def storable(text: str) -> str:
    """A path, and so a sensor's name, may not be UTF-8."""
    return text.encode(errors="backslashreplace").decode()


def is_damage(error: Exception) -> bool:
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    return isinstance(error, Damaged) or code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


def format_of(database: sqlite3.Connection, path: Path) -> int:
    """0 while it is empty. Refuses a newer one."""
    found: int = database.execute("PRAGMA user_version").fetchone()[0]
    if found > FORMAT:
        raise OutputError(f"{path} is from a newer nidplug: upgrade, or move it away")
    return found


def _tables(database: sqlite3.Connection) -> set[str]:
    return {name for (name,) in database.execute("SELECT name FROM sqlite_master WHERE type = 'table'")}


def open_for_writing(path: Path) -> sqlite3.Connection:
    if not path.exists():  # closing any other handle on it would drop this process's locks
        path.touch(0o600)  # it tells who talked to whom; SQLite gives its own files the same mode
    database = sqlite3.connect(path, timeout=_WAIT_SECONDS, isolation_level=None)
    try:
        schema = _SCHEMA.read_text()
        if not (format_of(database, path) or _tables(database)):
            database.executescript(
                "PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL;"
                f"BEGIN; {schema}; PRAGMA user_version = {FORMAT}; COMMIT"
            )
        if sum(f"CREATE TABLE {name} (" in schema for name in _tables(database)) < schema.count(
            "CREATE TABLE"
        ):
            raise Damaged("a table is missing")
        # FULL, since the checkpoint that follows a commit counts on it even after a power cut.
        database.executescript(
            "PRAGMA synchronous = FULL; PRAGMA temp_store = MEMORY; PRAGMA secure_delete = FAST;"
            f"PRAGMA cache_size = -{_CACHE_KB}; PRAGMA journal_size_limit = {_KEPT_LOG_BYTES}"
        )
    except BaseException:
        database.close()
        raise
    return database


@contextmanager
def transaction(database: sqlite3.Connection) -> Iterator[None]:
    with database:
        database.execute("BEGIN IMMEDIATE")
        yield


def set_aside(path: Path, error: Exception) -> None:
    aside = path.replace(path.with_name(f"{NAME}.damaged"))
    for ending in COMPANIONS:
        Path(f"{aside}{ending}").unlink(missing_ok=True)
        with suppress(FileNotFoundError):
            Path(f"{path}{ending}").replace(f"{aside}{ending}")
    log.warning("starting a new history: the last is damaged (%s), and is now %s", error, aside)
