"""Reads a history, beside a running service or without one."""

import json
import math
import os
import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from ipaddress import ip_address
from pathlib import Path
from typing import Any

from nidplug.errors import InputError
from nidplug.history.database import NAME, format_of, storable
from nidplug.history.rollup import HOUR

Row = dict[str, Any]

_HOST_IS = """host IN (
    SELECT hosts.id FROM hosts JOIN sensors ON sensors.id = sensor
    WHERE address = :host AND (:sensor IS NULL OR :sensor = trim(sensors.name || ' ' || segment))
)"""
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
    score, belief, flow_doubt, beacon_doubt, upload_doubt,
    (SELECT text FROM texts WHERE id = agent) AS agent,
    (SELECT text FROM texts WHERE id = fingerprint) AS fingerprint"""
_IS_INSIDE = "hosts.address NOT IN ('outside', 'others')"


def usual_form(text: str) -> str:
    """Of an address or a name."""
    with suppress(ValueError):
        return str(ip_address(text))
    return storable(text).lower().rstrip(".")


class History:
    """Times are seconds since 1970. `since` and `until` take in every hour that they touch.

    `to` is a name, or an address, which stands also for the names that were reached there.
    """

    def __init__(self, folder: Path, sensor: str | None = None) -> None:
        """With a `sensor`, as alerts name it, a host is only that sensor's."""
        self.path, self._sensor = folder.absolute() / NAME, sensor and storable(sensor)
        with self._opened():
            pass

    @contextmanager
    def _opened(self) -> Iterator[sqlite3.Connection]:
        """For one question, so that no reader holds up the emptying of the writer's log."""
        try:
            self.path.stat()
            # SQLite would want to make its log beside a copy that has none.
            is_copy = not (os.access(self.path.parent, os.W_OK) or Path(f"{self.path}-wal").exists())
            address = f"{self.path.as_uri()}?mode=ro&immutable={is_copy:d}"
            with closing(sqlite3.connect(address, uri=True)) as database:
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

    def rows(self, query: str, values: Mapping[str, Any] | None = None) -> list[tuple[Any, ...]]:
        """As `select`, but as tuples, which is quicker for many."""
        with self._opened() as database:
            database.row_factory = None
            return database.execute(query, values or {}).fetchall()

    def span(self) -> tuple[int, int] | None:
        """The start of the first hour and the end of the last."""
        [row] = self.select("SELECT min(hour) AS first, max(hour) + 1 AS last FROM periods")
        return None if row["first"] is None else (row["first"] * HOUR, row["last"] * HOUR)

    def last_seen(self, host: str | None = None) -> int | None:
        """The start of the site's last flow, or of one host's."""
        query = "SELECT max(last_seen) AS last FROM hosts" + (" WHERE address = :host" if host else "")
        last: int | None = self.select(query, {"host": host})[0]["last"]
        return last

    def hosts(self) -> list[Row]:
        """The inside hosts that have started a flow."""
        return self.select(
            f"""SELECT sensors.name AS sensor, segment, address AS src, first_seen, last_seen
            FROM hosts JOIN sensors ON sensors.id = sensor WHERE {_IS_INSIDE} ORDER BY hosts.id"""
        )

    def _of_host(self, query: str, host: str, to: str | None, since: float, until: float) -> list[Row]:
        where = f"{_EACH_HOUR} AND {_HOST_IS}" + ("" if to is None else f" AND {_DESTINATION_IS}")
        values = {"host": usual_form(host), "to": to and usual_form(to), "since": since, "until": until}
        return self.select(query.format(where=where), values | {"sensor": self._sensor})

    def conversations(
        self, host: str, to: str | None = None, since: float = 0, until: float = math.inf, most: int = -1
    ) -> list[Row]:
        """What a host did, busiest first. Each has `of`, how many there are in all."""
        query = f"""SELECT {_WHO}, {_KNOWN}, hours, flows, failed, sent, received, seconds, "of" FROM (
            SELECT destination, host, port, proto, count(DISTINCT hour) AS hours, {_TOTALS}, count(*) OVER () AS "of"
            FROM hours WHERE {{where}} GROUP BY destination, host, port, proto ORDER BY flows DESC LIMIT {most:d}
        ) CROSS JOIN conversations USING (destination, host, port, proto) {_NAMES}
        ORDER BY flows DESC, destinations.name, port, proto, sensor, segment"""
        return self._of_host(query, host, to, since, until)

    def hours(self, host: str, to: str | None = None, since: float = 0, until: float = math.inf) -> list[Row]:
        """A host's totals in each hour that has any: what is usual for it, or one conversation's course."""
        query = f"""SELECT hour * {HOUR} AS start, count(DISTINCT destination) AS destinations, {_TOTALS},
            hour * {HOUR} + min(first) AS first, hour * {HOUR} + max(last) AS last
        FROM hours WHERE {{where}} GROUP BY hour ORDER BY hour"""
        return self._of_host(query, host, to, since, until)

    def talkers(self, to: str, most: int = -1) -> list[Row]:
        """Who talks to a destination, earliest first. `name` and `port` are null for a host that has several."""
        query = f"""SELECT sensors.name AS sensor, segment, hosts.address AS src, port, proto, "of",
            (SELECT name FROM destinations WHERE id = destination) AS name, first AS first_seen, last AS last_seen
        FROM (
            SELECT host, min(first_seen) AS first, max(last_seen) AS last, count(*) OVER () AS "of",
                min(proto) AS proto, iif(min(port) = max(port), port, NULL) AS port,
                iif(min(destination) = max(destination), destination, NULL) AS destination
            FROM conversations WHERE {_DESTINATION_IS} GROUP BY host ORDER BY first LIMIT {most:d}
        ) CROSS JOIN hosts ON hosts.id = host CROSS JOIN sensors ON sensors.id = hosts.sensor ORDER BY first, src"""
        return self.select(query, {"to": usual_form(to)})

    def names_under(self, domain: str, most: int) -> list[str]:
        """Some of them."""
        ending = f".{usual_form(domain)}"
        indexed = "substr(name, -8) = substr(:ending, -8) AND" if len(ending) >= 8 else ""
        query = f"SELECT name FROM destinations WHERE {indexed} substr(name, -length(:ending)) = :ending LIMIT :most"
        return sorted(name for (name,) in self.rows(query, {"ending": ending, "most": most}))

    def destinations(self, places: Iterable[str]) -> dict[str, tuple[int, int]]:
        """For each name or bare address: when it was first seen, and how many inside hosts share it."""
        query = f"""SELECT name, first_seen, (
            SELECT count(DISTINCT host) FROM conversations WHERE destination = destinations.id
            AND host NOT IN (SELECT id FROM hosts WHERE NOT {_IS_INSIDE})
        ) FROM destinations WHERE name IN (SELECT value FROM json_each(:places))"""
        return {
            name: (first, hosts)
            for name, first, hosts in self.rows(query, {"places": json.dumps(list(places))})
        }

    def destination(self, to: str) -> Row | None:
        """When it was first and last seen, and how many inside hosts share it."""
        query = f"""SELECT min(destinations.first_seen) AS first_seen, max(destinations.last_seen) AS last_seen,
            count(DISTINCT host) FILTER (WHERE {_IS_INSIDE}) AS hosts
        FROM conversations {_NAMES} WHERE {_DESTINATION_IS}"""
        [row] = self.select(query, {"to": usual_form(to)})
        return None if row["first_seen"] is None else row
