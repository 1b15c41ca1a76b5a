"""Reads a history's alerts and leads."""

import json
from collections.abc import Sequence
from typing import Any

from nidplug.alerts.alert import ALERT, LEAD, Alert
from nidplug.history.queries import History

_HAS_NEW_PEER = """EXISTS (
    SELECT 1 FROM peers LEFT JOIN destinations ON destinations.name = coalesce(peers.name, peers.dst)
    WHERE peers.id = incidents.id AND peers.status = incidents.status
    AND peers.first_ts >= :new_since AND coalesce(first_seen, peers.first_ts) >= :new_since - 1
)"""  # the history keeps whole seconds


def ranked(history: History, since: float, until: float, new_since: float | None) -> list[tuple[Any, ...]]:
    """The host, sensor, label, behaviour, score, whether it alerted, and id of each that wasn't allowlisted."""
    query = f"""SELECT host, sensor, label, behaviour, score, status = {ALERT}, id FROM incidents INDEXED BY by_rank
    WHERE status >= {LEAD} AND last_ts >= :since AND first_ts <= :until
    {"" if new_since is None else f"AND {_HAS_NEW_PEER}"} ORDER BY score DESC"""
    return history.rows(query, {"since": since, "until": until, "new_since": new_since})


def by_ids(history: History, ids: Sequence[str]) -> list[Alert]:
    """In that order. Of an alert and its earlier lead, the alert."""
    query = (
        """SELECT id, alert FROM incidents WHERE id IN (SELECT value FROM json_each(:ids)) ORDER BY status"""
    )
    texts = dict(history.rows(query, {"ids": json.dumps(ids)}))
    return [Alert.restored(texts[one]) for one in ids if one in texts]


def ids_like(history: History, start: str, most: int) -> list[str]:
    query = (
        "SELECT DISTINCT id FROM incidents WHERE id BETWEEN :start AND :start || '~' ORDER BY id LIMIT :most"
    )
    return [one for (one,) in history.rows(query, {"start": start, "most": most})]


def ids_about(history: History, what: str) -> list[str]:
    """Those with this address or name at either end, best first."""
    query = """SELECT id FROM incidents WHERE host = :what OR src = :what
    OR id IN (SELECT id FROM peers WHERE dst = :what OR name = :what) GROUP BY id ORDER BY max(score) DESC, id"""
    return [one for (one,) in history.rows(query, {"what": what})]


def ends_of(history: History) -> list[tuple[Any, ...]]:
    """Each address or network at either end of an incident, with its id."""
    return history.rows(
        """SELECT host, id FROM incidents UNION ALL SELECT src, id FROM incidents WHERE src != host
        UNION ALL SELECT dst, id FROM peers WHERE dst IS NOT NULL
        UNION ALL SELECT json_extract(value, '$[0]'), incidents.id FROM incidents, json_each(alert, '$.callers')
        WHERE src IS NULL"""
    )


def labels(history: History) -> list[str]:
    """Every class and behaviour that there is."""
    return [text for row in history.rows("SELECT DISTINCT label, behaviour FROM incidents") for text in row]


def reaches_of(history: History) -> list[tuple[Any, ...]]:
    """Each incident's id, label, behaviour, host, source and last time, with each of its targets."""
    return history.rows(
        """SELECT id, label, behaviour, host, src, last_ts, peers.dst, peers.name, port, proto
        FROM incidents INDEXED BY by_rank JOIN peers USING (id, status)"""
    )
