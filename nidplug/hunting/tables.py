"""The columns of a hunt's incidents and hosts, for `hunt --csv` and for Python."""

from collections.abc import Iterable
from dataclasses import asdict

import pyarrow as pa

from nidplug.alerts.alert import Alert
from nidplug.hunting.ranking import Clue, Host, rank_hosts
from nidplug.hunting.search import Row

_TEXT, _COUNT, _NUMBER, _TEXTS = pa.string(), pa.int64(), pa.float64(), pa.list_(pa.string())
INCIDENT_COLUMNS = {
    "id": _TEXT,
    "alerted": pa.bool_(),
    "score": _NUMBER,
    **dict.fromkeys(("severity", "label", "behaviour", "sensor", "host", "src", "dst", "name"), _TEXT),
    **dict.fromkeys(("dst_port", "flows"), _COUNT),
    **dict.fromkeys(("hours", "period_seconds", "jitter", "sent_bytes"), _NUMBER),
    "sharing_hosts": _COUNT,
    **dict.fromkeys(("first_seen", "first_ts", "last_ts"), _NUMBER),
    "reasons": _TEXTS,
}
HOST_COLUMNS = {
    "host": _TEXT,
    "sensor": _TEXT,
    "score": _NUMBER,
    "alerts": _COUNT,
    "leads": _COUNT,
    "behaviours": _TEXTS,
}
_NOT_IN_CSV = {
    **dict.fromkeys(("proto", "technique", "model", "community_id"), _TEXT),
    "uids": _TEXTS,
    "evidence": pa.map_(_TEXT, _NUMBER),
    "peers": pa.list_(pa.struct({"dst": _TEXT, "name": _TEXT, "dst_port": _COUNT, "flows": _COUNT})),
}


def incident_table(rows: Iterable[Row]) -> pa.Table:
    return pa.Table.from_pylist([row.to_json() for row in rows], pa.schema(INCIDENT_COLUMNS | _NOT_IN_CSV))


def host_table(hosts: Iterable[Host]) -> pa.Table:
    return pa.Table.from_pylist(list(map(asdict, hosts)), pa.schema(HOST_COLUMNS | {"ids": _TEXTS}))


def hosts_of(alerts: Iterable[Alert], leads: Iterable[Alert]) -> list[Host]:
    """Best first. An alert may have its earlier lead's id, and then stands for it."""
    return rank_hosts({one.id: Clue.of(one) for one in (*leads, *alerts)}.values())
