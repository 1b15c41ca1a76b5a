"""Drops the oldest hours, for their age or to stay within the disk budget."""

import sqlite3
import time

from nidplug.history.database import transaction
from nidplug.history.rollup import HOUR

_DAY_HOURS, _LEAST_HOURS = 24, 3
# The latest hour whose day has flows in other hours too, so that a stray date can't make all else look old.
_PRESENT = f"""
SELECT hour FROM periods AS latest WHERE hour <= ? AND {_LEAST_HOURS} <= (
    SELECT count(DISTINCT hour) FROM periods WHERE hour BETWEEN latest.hour - {_DAY_HOURS} AND latest.hour
) ORDER BY hour DESC LIMIT 1"""
# What was last seen in an hour is found through that hour's rows, so that no large table is read through.
_OF_HOUR = "FROM hours WHERE hour = :hour"
_DROP_HOUR = (
    f"""DELETE FROM conversations WHERE last_seen < :end
    AND (destination, host, port, proto) IN (SELECT destination, host, port, proto {_OF_HOUR})""",
    f"DELETE FROM addresses WHERE last_seen < :end AND destination IN (SELECT destination {_OF_HOUR})",
    # An id may be given out again, so nothing may be left that has it.
    f"""DELETE FROM destinations WHERE last_seen < :end AND id IN (SELECT destination {_OF_HOUR})
    AND NOT EXISTS (SELECT 1 FROM conversations WHERE destination = id)""",
    f"DELETE {_OF_HOUR}",
    "DELETE FROM periods WHERE hour = :hour",
    "DELETE FROM hosts WHERE last_seen < :end",
    "DELETE FROM texts WHERE last_seen < :end",
    "DELETE FROM incidents WHERE last_ts < :end",
)
_DROP_INCIDENTS = (
    "DELETE FROM incidents WHERE rowid IN (SELECT rowid FROM incidents ORDER BY last_ts LIMIT 100)"
)


def sizes(database: sqlite3.Connection) -> tuple[int, int]:
    """The bytes of the file, and those of them in use."""
    page, pages, free = (
        database.execute(f"PRAGMA {name}").fetchone()[0]
        for name in ("page_size", "page_count", "freelist_count")
    )
    return page * pages, page * (pages - free)


def trim(database: sqlite3.Connection, days: int, most_bytes: int, seconds: float) -> tuple[int, int]:
    """How many hours it dropped for their age, and for room. After `seconds` it leaves the rest for next time."""
    present = database.execute(_PRESENT, [time.time() // HOUR + _DAY_HOURS]).fetchone()
    too_old = present[0] - days * _DAY_HOURS if present else -1
    for_age, for_room, deadline = 0, 0, time.monotonic() + seconds
    while time.monotonic() < deadline:
        (hour,) = database.execute("SELECT min(hour) FROM periods").fetchone()
        is_old = hour is not None and hour <= too_old
        if not is_old and sizes(database)[1] <= most_bytes:
            break
        with transaction(database):
            if hour is not None:
                for statement in _DROP_HOUR:
                    database.execute(statement, {"hour": hour, "end": (hour + 1) * HOUR})
                for_age, for_room = for_age + is_old, for_room + (not is_old)
            elif not database.execute(_DROP_INCIDENTS).rowcount:
                break
    # The next hour fills what one has left, so pages are moved only if the file is too large or much is free.
    size, used = sizes(database)
    while size > used and (size > most_bytes or size > 1.25 * used) and time.monotonic() < deadline + seconds:
        database.executescript("PRAGMA incremental_vacuum(2000)")
        size, used = sizes(database)
    return for_age, for_room
