"""Reads a history, beside a running service or without one."""

import math
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from ipaddress import ip_address
from pathlib import Path
from typing import Any

from nidplug.alerts.alert import Alert
from nidplug.errors import InputError
from nidplug.history.database import NAME, format_of
from nidplug.history.rollup import HOUR

Row = dict[str, Any]

_HOST_IS = "host IN (SELECT id FROM hosts WHERE address = :host)"
_DESTINATION_IS = """destination IN (
    SELECT id FROM destinations WHERE name = :to UNION SELECT destination FROM addresses WHERE address = :to
)"""
_IN_TIME = f"(hour + 1) * {HOUR} > :since AND hour * {HOUR} < :until"
_EACH_HOUR = f"hour IN (SELECT hour FROM periods WHERE {_IN_TIME})"
_TOTALS = """sum(flows) AS flows, sum(failed) AS failed, total(sent) AS sent, total(received) AS received,
    total(milliseconds) / 1000 AS seconds"""
_WHO = "sensors.name AS sensor, segment, hosts.address AS src, destinations.name, port, proto"
_NAMES = """CROSS JOIN hosts ON hosts.id = host CROSS JOIN sensors ON sensors.id = hosts.sensor
    CROSS JOIN destinations ON destinations.id = destination"""
_KNOWN = """conversations.address AS dst, proxied, conversations.first_seen, conversations.last_seen,
    (SELECT text FROM texts WHERE id = agent) AS agent,
    (SELECT text FROM texts WHERE id = fingerprint) AS fingerprint"""
_IS_INSIDE = "hosts.address NOT IN ('outside', 'others')"


def _usual_form(text: str | None) -> str | None:
    """Of an address or a name."""
    with suppress(ValueError):
        return text and str(ip_address(text))
    return text and text.lower().rstrip(".")


class History:
    """Times are seconds since 1970. `since` and `until` take in every hour that they touch.

    `to` is a name, or an address, which stands also for the names that were reached there.
    """

    def __init__(self, folder: Path) -> None:
        self.path = folder.absolute() / NAME
        with self._opened():
            pass

    @contextmanager
    def _opened(self) -> Iterator[sqlite3.Connection]:
        """For one question, so that no reader holds up the emptying of the writer's log."""
        try:
            self.path.stat()
            with closing(sqlite3.connect(f"{self.path.as_uri()}?mode=ro", uri=True)) as database:
                if not format_of(database, self.path):
                    raise FileNotFoundError
                database.row_factory = sqlite3.Row
                yield database
        except FileNotFoundError:
            raise InputError(
                f"{self.path.parent} has no history: `run` and `score --state` keep one"
            ) from None
        except (sqlite3.Error, OSError) as error:
            raise InputError(f"can't read the history {self.path}: {error}") from error

    def select(self, query: str, values: Mapping[str, Any] | None = None) -> list[Row]:
        """Any other question, in SQL."""
        with self._opened() as database:
            return list(map(dict, database.execute(query, values or {})))

    def span(self) -> tuple[int, int] | None:
        """The start of the first hour and the end of the last."""
        [row] = self.select("SELECT min(hour) AS first, max(hour) + 1 AS last FROM periods")
        return None if row["first"] is None else (row["first"] * HOUR, row["last"] * HOUR)

    def hosts(self) -> list[Row]:
        """The inside hosts that have started a flow."""
        return self.select(
            f"""SELECT sensors.name AS sensor, segment, address AS src, first_seen, last_seen
            FROM hosts JOIN sensors ON sensors.id = sensor WHERE {_IS_INSIDE} ORDER BY hosts.id"""
        )

    def _of_host(self, query: str, host: str, to: str | None, since: float, until: float) -> list[Row]:
        where = f"{_EACH_HOUR} AND {_HOST_IS}" + ("" if to is None else f" AND {_DESTINATION_IS}")
        values = {"host": _usual_form(host), "to": _usual_form(to), "since": since, "until": until}
        return self.select(query.format(where=where), values)

    def conversations(
        self, host: str, to: str | None = None, since: float = 0, until: float = math.inf
    ) -> list[Row]:
        """What a host did, busiest first."""
        query = f"""SELECT {_WHO}, {_KNOWN}, hours, flows, failed, sent, received, seconds FROM (
            SELECT destination, host, port, proto, count(DISTINCT hour) AS hours, {_TOTALS}
            FROM hours WHERE {{where}} GROUP BY destination, host, port, proto
        ) CROSS JOIN conversations USING (destination, host, port, proto) {_NAMES}
        ORDER BY flows DESC, destinations.name, port, proto, sensor, segment"""
        return self._of_host(query, host, to, since, until)

    def hours(self, host: str, to: str | None = None, since: float = 0, until: float = math.inf) -> list[Row]:
        """A host's totals in each hour that has any: what is usual for it, or one conversation's course."""
        query = f"""SELECT hour * {HOUR} AS start, count(DISTINCT destination) AS destinations, {_TOTALS},
            hour * {HOUR} + min(first) AS first, hour * {HOUR} + max(last) AS last
        FROM hours WHERE {{where}} GROUP BY hour ORDER BY hour"""
        return self._of_host(query, host, to, since, until)

    def talkers(self, to: str) -> list[Row]:
        """The conversations of all who talk to a destination, earliest first."""
        query = f"""SELECT {_WHO}, {_KNOWN} FROM conversations {_NAMES} WHERE {_DESTINATION_IS}
        ORDER BY conversations.first_seen, src, destinations.name, port, proto"""
        return self.select(query, {"to": _usual_form(to)})

    def destination(self, to: str) -> Row | None:
        """When it was first and last seen, and how many inside hosts share it."""
        query = f"""SELECT min(destinations.first_seen) AS first_seen, max(destinations.last_seen) AS last_seen,
            count(DISTINCT host) FILTER (WHERE {_IS_INSIDE}) AS hosts
        FROM conversations {_NAMES} WHERE {_DESTINATION_IS}"""
        [row] = self.select(query, {"to": _usual_form(to)})
        return None if row["first_seen"] is None else row

    def _top(self, index: str, column: str, least: int, values: Mapping[str, float]) -> list[Row]:
        query = f"""SELECT {_WHO}, hour * {HOUR} AS start, flows, sent, received, milliseconds / 1e3 AS seconds
        FROM hours INDEXED BY {index} {_NAMES} WHERE {column} >= {least} AND {_IN_TIME}
        ORDER BY {column} DESC LIMIT :most"""
        return self.select(query, values)

    def largest(self, most: int = 100, since: float = 0, until: float = math.inf) -> list[Row]:
        """The hours in which a conversation sent most, from 1 MB."""
        return self._top("large", "sent", 10**6, {"most": most, "since": since, "until": until})

    def longest(self, most: int = 100, since: float = 0, until: float = math.inf) -> list[Row]:
        """The hours whose flows of one conversation had been open for longest, from an hour in all."""
        return self._top("long", "milliseconds", 1000 * HOUR, {"most": most, "since": since, "until": until})

    def incidents(
        self, id_start: str = "", about: str | None = None, since: float = 0, until: float = math.inf
    ) -> list[tuple[Alert, bool]]:
        """Each alert's and lead's latest state, and whether it alerted. `about` is its `src`, `dst` or `name`."""
        where = ["+last_ts >= :since AND first_ts < :until"]
        if id_start:
            where.append("id BETWEEN :id AND :id || '~'")
        if about is not None:
            where.append("(src = :about OR dst = :about OR name = :about)")
        query = (
            f"SELECT alert, alerted FROM incidents WHERE {' AND '.join(where)} ORDER BY first_ts, id, alerted"
        )
        values = {"id": id_start.lower(), "about": _usual_form(about), "since": since, "until": until}
        return [(Alert.restored(row["alert"]), bool(row["alerted"])) for row in self.select(query, values)]
