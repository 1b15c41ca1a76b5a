"""Logs with bad rows, and small Parquet files that would expand hugely."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from tests.support.logs import csv, json_lines, row, tsv

_EVE = {
    "timestamp": "2026-01-01T00:00:09.000000+0000",
    "event_type": "flow",
    "src_ip": "192.0.2.1",
    "src_port": 40000,
    "dest_ip": "198.51.100.1",
    "dest_port": 443,
    "proto": "TCP",
    "flow": {
        "pkts_toserver": 1,
        "pkts_toclient": 0,
        "bytes_toserver": 74,
        "bytes_toclient": 0,
        **dict.fromkeys(("start", "end"), "2026-01-01T00:00:00.000000+0000"),
    },
    "tcp": {"tcp_flags_ts": "02", "tcp_flags_tc": "00"},
}
_MARKED = {"src": "192.0.2.1", "port": 44442}  # even, so that no odd row has it in its uid


def _swap(old, new):
    return lambda line: line.replace(old, new, 1)


_OF_ALL = {
    "cut short": lambda line: line[:-30],
    "other text": lambda line: b"kernel: eth0 is down",
    "address": _swap(b"192.0.2.1", b"192.0.2.x"),
    "not UTF-8": _swap(b"192.0.2.1", b"192.0.2.\xff"),
}
_OF_TABLES = _OF_ALL | {
    "number": _swap(b"44442", b"https"),
    "range": _swap(b"44442", b"99999"),
    "time": lambda line: b"at " + line,
    "hash": lambda line: b"#VALUE!" + line,
}
FAULTS = {
    "TSV": _OF_TABLES | {"long": lambda line: line + b"\tmore"},
    "CSV": _OF_TABLES | {"quote": _swap(b"44442", b'"44442')},
    "JSON": _OF_ALL
    | {
        "number": _swap(b"44442", b'"https"'),
        "syntax": _swap(b"44442", b""),
        "lacking": _swap(b"orig_pkts", b"other"),
        "doubled": lambda line: line + line,
    },
    "EVE": _OF_ALL | {"number": _swap(b"40000", b'"high"'), "flags": _swap(b'"02"', b'"zz"')},
}
HEADER_LINES = {"TSV": 3, "CSV": 1, "JSON": 0, "EVE": 0}


def spoilt(form, fault, count, places):
    """A log of so many rows, with the fault in those at these places."""
    if form == "EVE":
        text = "".join(json.dumps(_EVE | {"flow_id": number + 1}) + "\n" for number in range(count))
    else:
        text = {"TSV": tsv, "CSV": csv, "JSON": json_lines}[form]([row(n, **_MARKED) for n in range(count)])
    lines = text.encode().replace(b'": ', b'":').replace(b', "', b',"').splitlines()
    for place in places:
        lines[HEADER_LINES[form] + place] = FAULTS[form][fault](lines[HEADER_LINES[form] + place])
    return b"\n".join(lines) + b"\n"


def _repeated(value, count):
    return pa.DictionaryArray.from_arrays(np.zeros(count, np.int32), pa.array([value]))


def write_bombs(folder, like=None):
    """By what is odd about each. They are made without being expanded."""
    like = like or row()

    def write(name, count, changes, **options):
        table = pa.table({key: _repeated(value, count) for key, value in like.items() if value} | changes)
        for key in like.keys() - set(table.column_names):
            table = table.append_column(key, _repeated("0", count))
        pq.write_table(
            table, path := folder / f"{name}.parquet", compression="zstd", store_schema=False, **options
        )
        return path

    text = "query" if "query" in like else "history"
    nested = pa.array([1])
    for _ in range(30):
        nested = pa.StructArray.from_arrays([nested], ["in"])
    return {
        "a long value": write("long", 2000, {text: _repeated("x" * 2_000_000, 2000)}),
        "a repeated value": write("repeated", 20_000, {"vlan": _repeated("x" * 500_000, 20_000)}),
        "a long list": write(
            "list", 1, {text: pa.ListArray.from_arrays([0, 9999], _repeated("x" * 500_000, 9999))}
        ),
        "a deep schema": write("deep", 1, {"more": nested}),
        "a wide schema": write("wide", 1, {f"c{number}": [1] for number in range(2001)}),
    }
