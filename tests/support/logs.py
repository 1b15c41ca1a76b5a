"""Small conn logs, written by hand."""

import json
import os
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

from nidplug.flows import FLOW, Flows
from nidplug.sources.logs.read import find_logs, read_logs
from nidplug.sources.reading import Reading

FIELDS = {
    "ts": 1700000000.25,
    "uid": "Cabc",
    "id.orig_h": "10.0.0.1",
    "id.orig_p": 40000,
    "id.resp_h": "192.0.2.1",
    "id.resp_p": 443,
    "proto": "tcp",
    "service": "ssl",
    "duration": 1.5,
    "orig_bytes": 700,
    "resp_bytes": 4000,
    "conn_state": "SF",
    "local_orig": None,
    "local_resp": None,
    "history": "ShADadFf",
    "orig_pkts": 10,
    "orig_ip_bytes": 1228,
    "resp_pkts": 9,
    "resp_ip_bytes": 4476,
}
_SHORT = {"src": "id.orig_h", "dst": "id.resp_h", "port": "id.resp_p", "src_port": "id.orig_p"}
UNANSWERED = {
    "service": None,
    "duration": None,
    "orig_bytes": None,
    "resp_bytes": None,
    "conn_state": "S0",
    "history": "S",
    "orig_pkts": 1,
    "orig_ip_bytes": 44,
    "resp_pkts": 0,
    "resp_ip_bytes": 0,
}


def row(number=0, **changes):
    return (
        FIELDS
        | {"ts": FIELDS["ts"] + number, "uid": f"C{number}"}
        | {_SHORT.get(k, k): v for k, v in changes.items()}
    )


def scan(count=60, start=0.0, **changes):
    return [
        row(n, **UNANSWERED | {"ts": FIELDS["ts"] + start + n / 100, "port": n * 7 + 1} | changes)
        for n in range(count)
    ]


def _cell(value):
    return "-" if value is None else "TF"[not value] if isinstance(value, bool) else str(value)


def lines(rows, separator="\t"):
    return "".join(separator.join(map(_cell, item.values())) + "\n" for item in rows)


def tsv(rows, path="conn"):
    """The first row is on line 4."""
    return (
        f"#separator \\x09\n#path\t{path}\n#fields\t"
        + "\t".join(rows[0] if rows else FIELDS)
        + "\n"
        + lines(rows)
    )


def csv(rows, separator=","):
    return separator.join(rows[0]) + "\n" + lines(rows, separator)


def json_lines(rows):
    return "".join(json.dumps({k: v for k, v in item.items() if v is not None}) + "\n" for item in rows)


def save(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def read(path):
    reading = Reading()
    batches = list(read_logs(find_logs([path]), reading))
    records = np.concatenate([np.empty(0, FLOW), *(batch.records for batch in batches)], dtype=FLOW)
    return Flows(
        records, pa.array([uid for batch in batches for uid in batch.uids.to_pylist()], pa.string())
    ), reading


def flows_of(rows, folder):
    flows, reading = read(save(folder / "made.log", tsv(rows)))
    assert not reading.skipped
    return flows


def assert_same(left, right):
    assert left.uids == right.uids
    for name in FLOW.names:
        np.testing.assert_array_equal(left.records[name], right.records[name], name)


def public_data():
    folder = os.environ.get("NIDPLUG_TEST_DATA")
    if not folder:
        pytest.skip("NIDPLUG_TEST_DATA names no folder of public captures")
    return Path(folder).resolve()


def beacon(count, start=0.0, period=30.0, tag="B", **changes):
    """Calls that the built-in model takes for control traffic."""
    call = {"src": "10.0.0.26", "dst": "203.0.113.9", "port": 7447, "service": None, "duration": 0.2}
    call |= {"orig_bytes": 210, "resp_bytes": 64, "orig_pkts": 5, "orig_ip_bytes": 470}
    call |= {"resp_pkts": 4, "resp_ip_bytes": 272}
    times = (FIELDS["ts"] + start + n * period + n * 7 % 10 / 100 for n in range(count))
    return [
        row(**call | {"ts": ts, "uid": f"{tag}{n}", "src_port": 32768 + n} | changes)
        for n, ts in enumerate(times)
    ]


def upload(start=0.0, **changes):
    """3 GB to the beacon's server."""
    sizes = {"orig_bytes": 3 * 10**9, "orig_pkts": 2_100_000, "orig_ip_bytes": 31 * 10**8, "resp_pkts": 10**6}
    return beacon(1, start, tag="U", **sizes | {"resp_ip_bytes": 52 * 10**6, "duration": 600.0} | changes)


def in_time_order(rows):
    return sorted(rows, key=lambda item: item["ts"] + (item["duration"] or 0))
