"""Puts rolled-up rows and incidents into the history's tables. Writing the same again changes nothing."""

import socket
import sqlite3
from collections.abc import Collection, Mapping
from itertools import chain, repeat
from operator import attrgetter, methodcaller
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nidplug.alerts.alert import ALERT, LEAD, Alert
from nidplug.base.addresses import IPV4_PREFIX, from_pair
from nidplug.base.slots import digest
from nidplug.flows import Records
from nidplug.history.database import storable
from nidplug.history.rollup import HOST, HOUR

SOURCES = ("", "outside", "others")
"""What stands for the address, by a row's `whose`."""
_ROWS_AT_ONCE = 20_000
_SEEN = "first_seen = min(first_seen, excluded.first_seen), last_seen = max(last_seen, excluded.last_seen)"
_IS_LATEST = "excluded.last_seen >= last_seen"
_LATEST_NOTES = ("belief", "flow_doubt", "beacon_doubt", "upload_doubt")
_KEEP_NOTES = ", ".join(
    f"{name} = iif(excluded.{name} AND ({_IS_LATEST} OR NOT {name}), excluded.{name}, {name})"
    for name in _LATEST_NOTES
)
# Whole batches at a time, in the order of each table's key: several times quicker than a row at a time.
_STATEMENTS = (
    f"""INSERT INTO hosts (address, sensor, segment, first_seen, last_seen)
    SELECT src, :sensor, segment, min(first), max(last) FROM batch GROUP BY src, segment
    ON CONFLICT (address, sensor, segment) DO UPDATE SET {_SEEN}""",
    f"""INSERT INTO destinations (name, first_seen, last_seen)
    SELECT name, min(first), max(last) FROM batch GROUP BY name
    ON CONFLICT (name) DO UPDATE SET {_SEEN}""",
    *(
        f"""INSERT INTO texts (text, last_seen)
        SELECT {column}, max(last) FROM batch WHERE {column} != '' GROUP BY {column}
        ON CONFLICT (text) DO UPDATE SET last_seen = max(last_seen, excluded.last_seen)"""
        for column in ("agent", "fingerprint")
    ),
    """UPDATE batch SET
    host = (SELECT id FROM hosts WHERE address = src AND sensor = :sensor AND hosts.segment = batch.segment),
    destination = (SELECT id FROM destinations WHERE destinations.name = batch.name)""",
    """INSERT INTO addresses
    SELECT destination, dst, max(last) FROM batch WHERE dst != name AND NOT proxied GROUP BY destination, dst
    ON CONFLICT (destination, address) DO UPDATE SET last_seen = max(last_seen, excluded.last_seen)""",
    f"""INSERT INTO conversations
    SELECT destination, host, port, proto, first, last, dst, proxied,
        (SELECT id FROM texts WHERE text = agent), (SELECT id FROM texts WHERE text = fingerprint),
        score, {", ".join(_LATEST_NOTES)}
    FROM batch ORDER BY destination, host, last
    ON CONFLICT (destination, host, port, proto) DO UPDATE SET {_SEEN},
        address = iif({_IS_LATEST}, excluded.address, address),
        proxied = iif({_IS_LATEST}, excluded.proxied, proxied),
        score = max(score, excluded.score), {_KEEP_NOTES},
        agent = coalesce(iif({_IS_LATEST}, excluded.agent, agent), agent, excluded.agent),
        fingerprint = coalesce(
            iif({_IS_LATEST}, excluded.fingerprint, fingerprint), fingerprint, excluded.fingerprint
        )""",
    f"""INSERT OR REPLACE INTO hours
    SELECT hour, host, destination, port, proto, part, flows, failed, sent, received, milliseconds,
        first - hour * {HOUR}, last - hour * {HOUR}
    FROM batch ORDER BY hour, host, destination""",
    """INSERT INTO periods SELECT hour, :sensor, max(part) FROM batch GROUP BY hour
    ON CONFLICT (hour, sensor) DO UPDATE SET last_part = max(last_part, excluded.last_part)""",
    "DELETE FROM batch",
)
_PEERS = "SELECT coalesce(name, dst) FROM peers WHERE peers.id = {0}.id AND peers.status = {0}.status"
# A lead that was stored before its evidence sufficed. The alert has all its peers now.
_DROP_LEADS = f"""
DELETE FROM incidents AS lead WHERE host = ? AND status = {LEAD} AND EXISTS (
    SELECT 1 FROM incidents AS sure WHERE sure.host = lead.host AND sure.status = {ALERT}
    AND sure.label = lead.label AND +sure.last_ts >= lead.first_ts AND sure.first_ts <= lead.last_ts
    AND NOT EXISTS ({_PEERS.format("lead")} EXCEPT {_PEERS.format("sure")})
)"""


def _addresses(pairs: NDArray[np.uint64]) -> NDArray[np.object_]:
    _, firsts, places = np.unique(digest(*pairs.T), return_index=True, return_inverse=True)
    pairs, texts = pairs[firsts], np.empty(len(firsts), object)
    is_ipv4 = (pairs[:, 0] == 0) & (pairs[:, 1] >> 32 == IPV4_PREFIX >> 32)
    texts[is_ipv4] = list(map(socket.inet_ntoa, pairs[is_ipv4, 1].astype(">u4").view("V4").tolist()))
    texts[~is_ipv4] = list(map(str, map(from_pair, pairs[~is_ipv4])))
    return texts[places]


def _texts(texts: NDArray[np.uint8]) -> NDArray[np.object_]:
    encoded = np.ascontiguousarray(texts).view(f"S{texts.shape[1]}").ravel().tolist()
    return np.array(list(map(methodcaller("decode", errors="replace"), encoded)), object)


def _columns(rows: Records, first_part: int, segments: Mapping[int, str]) -> dict[str, NDArray[Any]]:
    dst, names = np.where(rows["folded"], "", _addresses(rows["dst"])), _texts(rows["name"])
    numbers, places = np.unique(rows["segment"], return_inverse=True)
    called = [storable(segments.get(number, str(number or ""))) for number in numbers.tolist()]
    return {
        "src": np.where(rows["whose"] == HOST, _addresses(rows["src"]), np.array(SOURCES)[rows["whose"]]),
        "segment": np.array(called, object)[places],
        "dst": dst,
        "name": np.where(rows["name"][:, 0] > 0, names, dst),
        "part": rows["part"] + first_part,
        "milliseconds": (rows["seconds"] * 1000).round().clip(max=1e17).astype(np.int64),
        **{name: (rows[name] * 100).round().astype(np.int64) for name in ("score", "belief")},
        **{name: rows[name].astype(np.int64) for name in _LATEST_NOTES[1:]},
        **{name: _texts(rows[name]) for name in ("agent", "fingerprint")},
        **{
            name: rows[name].astype(np.int64)
            for name in ("hour", "port", "proto", "proxied", "flows", "failed")
        },
        **{
            name: rows[name].clip(max=1e17).astype(np.int64) for name in ("sent", "received", "first", "last")
        },
    }


def add_rows(
    database: sqlite3.Connection, sensor: int, rows: Records, first_part: int, segments: Mapping[int, str]
) -> None:
    for start in range(0, len(rows), _ROWS_AT_ONCE):
        columns = _columns(rows[start : start + _ROWS_AT_ONCE], first_part, segments)
        names, marks = ", ".join(columns), ", ".join("?" * len(columns))
        database.execute(f"CREATE TEMP TABLE IF NOT EXISTS batch (host, destination, {names})")
        values = zip(*(column.tolist() for column in columns.values()), strict=True)
        database.executemany(f"INSERT INTO batch ({names}) VALUES ({marks})", values)
        for statement in _STATEMENTS:
            database.execute(statement, {"sensor": sensor})


def take_back(database: sqlite3.Connection, sensor: int, last_part: int) -> None:
    """Empties the rows that were started after that one. They stay, since conversations are dropped through them."""
    database.execute(
        """UPDATE hours SET flows = 0, failed = 0, sent = 0, received = 0, milliseconds = 0
        WHERE hour IN (SELECT hour FROM periods WHERE sensor = :sensor AND last_part > :part)
        AND part > :part AND +host IN (SELECT id FROM hosts WHERE sensor = :sensor)""",
        {"sensor": sensor, "part": last_part},
    )


def add_incidents(database: sqlite3.Connection, states: Collection[Alert]) -> None:
    database.executemany(
        "DELETE FROM incidents WHERE id = ? AND status = ?", map(attrgetter("id", "status"), states)
    )
    database.executemany(
        "INSERT INTO incidents VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        (
            (
                *(one.id, one.status, one.label, one.behaviour or one.label, one.score),
                *(one.sensor and storable(one.sensor), one.host, one.src, one.dst, one.name),
                *(one.first_ts, one.last_ts, one.stored()),
            )
            for one in states
        ),
    )
    database.executemany(
        "INSERT INTO peers VALUES (?, ?, ?, ?, ?, ?, ?)",
        (
            (one.id, one.status, *target, start)
            for one in states
            for target, start in zip(one.targets, chain(one.peer_starts, repeat(one.first_ts)), strict=False)
        ),
    )
    database.executemany(_DROP_LEADS, {(one.host,) for one in states})
