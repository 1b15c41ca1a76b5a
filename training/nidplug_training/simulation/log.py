"""Simulated flows as a conn log."""

import gzip
import io
from pathlib import Path

import numpy as np
import pyarrow as pa

from nidplug.base.addresses import from_pair
from nidplug.flows import PROTOCOLS, STATES, Records
from nidplug.sinks.files.conn_log import ConnLog

_SERVICES = (None, "dns", "http", "ssl", "ssh", "ntp")  # one of each kind


def to_table(records: Records) -> pa.Table:
    columns = {"ts": records["ts"], "uid": [f"Csim{row:07}" for row in range(len(records))]}
    for side, field in (("orig", "src"), ("resp", "dst")):
        hosts, which = np.unique(records[field], axis=0, return_inverse=True)
        columns[f"id.{side}_h"] = pa.array([str(from_pair(host)) for host in hosts], pa.string()).take(
            which.ravel()
        )
        columns[f"id.{side}_p"] = records[f"{field}_port"].astype(float)
    columns["proto"] = [PROTOCOLS[proto] for proto in records["proto"].tolist()]
    columns["service"] = pa.array(_SERVICES).take(records["service"].copy())
    columns["conn_state"] = pa.array(STATES).take(records["state"].copy())
    for name in (
        "duration",
        "orig_bytes",
        "resp_bytes",
        "orig_pkts",
        "orig_ip_bytes",
        "resp_pkts",
        "resp_ip_bytes",
    ):
        columns[name] = pa.array(records[name].astype(float), from_pandas=True)
    return pa.table(columns)


def write_log(path: Path, table: pa.Table) -> None:
    ConnLog(text := io.BytesIO()).write(table)
    path.write_bytes(gzip.compress(text.getvalue(), mtime=0) if path.suffix == ".gz" else text.getvalue())
