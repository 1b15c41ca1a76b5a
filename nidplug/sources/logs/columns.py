"""Turns an Arrow table with Zeek's conn columns into flows. Every reader ends here."""

import re
from collections.abc import Callable, Collection, Mapping

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from nidplug import flows
from nidplug.base.addresses import parse_addresses
from nidplug.base.arrays import codes_of, from_numpy, string_buffers, to_numpy
from nidplug.base.padded import unpadded
from nidplug.flows import FLOW, MAX_UID_BYTES, STATES, Flows, Records, service_kind
from nidplug.sources.logs import segments
from nidplug.sources.logs.blocks import POOL
from nidplug.sources.logs.details import to_details
from nidplug.sources.reading import MOST_NAMED

_AMOUNTS = (
    "duration",
    "orig_bytes",
    "resp_bytes",
    "orig_pkts",
    "resp_pkts",
    "orig_ip_bytes",
    "resp_ip_bytes",
)
TYPES = {
    **dict.fromkeys(("ts", "id.orig_p", "id.resp_p", "ip_proto", *_AMOUNTS), pa.float64()),
    **dict.fromkeys(
        ("uid", "id.orig_h", "id.resp_h", "proto", "service", "conn_state", "history"), pa.string()
    ),
    **dict.fromkeys(("local_orig", "local_resp", "interim"), pa.bool_()),
    **dict.fromkeys(segments.COLUMNS, pa.string()),
}
ENDS = ("ts", "uid", "id.orig_h", "id.orig_p", "id.resp_h", "id.resp_p")
Faults = dict[str, tuple[NDArray[np.bool_], str]]
"""By column, the rows that are unsound there, and what was expected."""
LABELS = ("label", "detailed_label")
DETAILS = {
    **dict.fromkeys(LABELS, pa.string()),
    **dict.fromkeys(("missed_bytes", "sttl", "dttl", "swin", "dwin", "synack", "ackdat"), pa.float64()),
    **dict.fromkeys(("trans_depth", "response_body_len", "ct_ftp_cmd", "num_failed_logins"), pa.float64()),
    **dict.fromkeys(("logged_in", "is_ftp_login", "is_guest_login"), pa.bool_()),
}
"""Columns that are read only on request. Most come from nidplug's Zeek package."""
FRACTIONAL = ("ts", "duration", "synack", "ackdat")
"""All other numbers are whole."""
FAULT = "nidplug.fault"
"""A column that says what is wrong with a row, if reading it already showed that."""
NO_VALUE = (
    *("NaN", "nan", "NaT", "None", "null", "NULL", "<NA>", "NA", "N/A", "n/a", "#N/A"),
    *("\\N", "(null)", "<nil>", "[]"),
)
"""What other programs write for an unset value."""
ISO_TIME = pa.timestamp("ns", "UTC")
_OPTIONAL = (
    "uid",
    "service",
    "ip_proto",
    "history",
    "local_orig",
    "local_resp",
    "interim",
    *segments.COLUMNS,
)
REQUIRED = tuple(name for name in TYPES if name not in _OPTIONAL)
_SPELLINGS: dict[str, str] = {name.replace(".", "").replace("_", ""): name for name in (*TYPES, *DETAILS)}
_SPELLINGS |= {key.replace("_", ""): "sensor" for key in segments.SENSOR_KEYS}
_PROTOCOLS = {name: code for code, name in flows.PROTOCOLS.items()}
_PROTOCOLS |= {str(code): code for code in flows.PROTOCOLS}
_PROTOCOLS |= dict.fromkeys(("icmp6", "icmpv6", "ipv6-icmp"), flows.ICMP6)
_PROTOCOLS["unknown_transport"] = flows.UNKNOWN_TRANSPORT
_STATE_CODES = {state: code for code, state in enumerate(STATES)}
_UNASKED = re.compile(r"\^(d|h+r?)")
_LIST_MARKS = re.compile(r"""[][{}\s'";|]""")  # as in ['ssl' 'http'] and {ssl,http}
_SIDES = (
    ("src", "dst"),
    ("src_port", "dst_port"),
    ("local_orig", "local_resp"),
    *((f"orig_{name}", f"resp_{name}") for name in ("bytes", "pkts", "ip_bytes")),
)
_LATEST_TIME = 1e11  # the year 5138; larger times are in a smaller unit
_LONGEST_SECONDS = 1e9


def key_of(name: str) -> str:
    return "".join(filter(str.isalnum, name.lower()))


def canonical(name: str) -> str:
    """Zeek's name for a column that may be spelt `id_orig_h`, `ID.Orig_H` or `detailed-label`."""
    return _SPELLINGS.get(key_of(name), name.strip())


def missing(names: Collection[str]) -> list[str]:
    return [name for name in REQUIRED if name not in names]


def with_values(array: pa.Array, values: NDArray[np.float64]) -> pa.Array:
    """Unset where `array` is, which must be no slice."""
    return pa.Array.from_buffers(pa.float64(), len(values), [array.buffers()[0], pa.py_buffer(values)])


def ticks_of(times: NDArray[np.float64]) -> NDArray[np.float64]:
    """How many of each time's unit make a second: its size tells."""
    return np.select(
        [times >= _LATEST_TIME * 1e6, times >= _LATEST_TIME * 1e3, times >= _LATEST_TIME], [1e9, 1e6, 1e3], 1
    )


def seconds_of(array: pa.Array) -> NDArray[np.float64]:
    if array.type == ISO_TIME:
        # Through whole microseconds, which gives the same double as parsing the decimal seconds.
        return np.asarray((to_numpy(array, np.int64, -2000) + 500) // 1000 / 1e6)
    seconds = to_numpy(array, np.float64, np.nan)
    if not (seconds >= _LATEST_TIME).any():
        return seconds
    # 20260131090000 is a date without its marks, and as milliseconds would be in the year 2612.
    return np.where((seconds > 1.97e13) & (seconds < 2.2e13), np.nan, seconds / ticks_of(seconds))


def _turn_back(records: Records, history: pa.StringArray) -> None:
    """Zeek turns a flow round when its first packet comes from a server's port, even if no client ever speaks.

    A reflected flood would then seem to come from its victim, so such a flow goes back to its sender.
    """
    rows = np.flatnonzero((records["orig_pkts"] == 0) & (records["resp_pkts"] > 0))
    rows = (
        rows[codes_of(history.take(from_numpy(rows)), lambda text: bool(_UNASKED.fullmatch(text))) > 0]
        if len(rows)
        else rows
    )
    if len(rows):
        turned = records[rows]
        for ours, theirs in _SIDES:
            records[ours][rows], records[theirs][rows] = turned[theirs], turned[ours]
        records["state"][rows] = np.where(
            turned["proto"] == flows.TCP, _STATE_CODES["OTH"], _STATE_CODES["S0"]
        )


def _service(text: str) -> int:
    return service_kind("" if text in NO_VALUE else _LIST_MARKS.sub(",", text))


def fill_ends(column: Mapping[str, pa.Array], records: Records) -> Faults:
    """Writes the time, addresses and ports, which all of Zeek's logs give alike."""
    faults: Faults = {}
    records["ts"] = seconds = seconds_of(column["ts"])
    faults["ts"] = ~((seconds >= 0) & (seconds < _LATEST_TIME)), "a time"
    for field, side in (("src", "orig"), ("dst", "resp")):
        pairs, invalid = np.zeros((len(records), 2), np.uint64), np.zeros(len(records), np.bool_)
        parse_addresses(*string_buffers(column[f"id.{side}_h"]), pairs, invalid)
        records[field][:, 0], records[field][:, 1] = pairs.T  # as pairs, numpy takes thrice as long
        faults[f"id.{side}_h"] = invalid, "an IP address"
        ports = to_numpy(column[f"id.{side}_p"], np.float64, np.nan)
        sound = (ports >= 0) & (ports <= 65535) & (ports == np.floor(ports))
        records[f"{field}_port"], faults[f"id.{side}_p"] = np.where(sound, ports, 0), (~sound, "a port")
    return faults


def uids_of(column: Mapping[str, pa.Array], records: Records) -> pa.Array:
    """A row with none gets a digest of its addresses and ports, which its rows in other logs share."""
    given = column.get("uid")
    if given is not None and not given.null_count:
        return given
    import pyarrow.compute as pc  # slow to import

    digests = np.zeros(len(records), np.uint64)
    for part in (*records["src"].T, *records["dst"].T, records["src_port"], records["dst_port"]):
        digests = (digests ^ (digests >> np.uint64(29)) ^ part) * np.uint64(0x9E3779B97F4A7C15)
    text = np.full((len(records), 17), ord("N"), np.uint8)
    text[:, 1:] = np.frombuffer(digests.astype(">u8").tobytes().hex().encode(), np.uint8).reshape(-1, 16)
    return unpadded(text) if given is None else pc.coalesce(given, unpadded(text))


def without_faults(table: pa.Table, reject: Callable[[int, str], None]) -> tuple[pa.Table, list[int]]:
    """The rows with no FAULT, and their places. `reject` is told the others."""
    faults = pa.concat_arrays(table[FAULT].chunks)
    bad = np.diff(string_buffers(faults)[0]) > 0
    for row, reason in zip(np.flatnonzero(bad).tolist(), faults.drop_null().to_pylist(), strict=True):
        reject(row, reason)
    kept = np.flatnonzero(~bad)
    return table.drop_columns(FAULT).take(from_numpy(kept)), kept.tolist()


def reject_faults(
    column: Mapping[str, pa.Array], faults: Faults, reject: Callable[[int, str], None]
) -> NDArray[np.bool_]:
    """Which rows have a fault. `reject` is told the first of each."""
    bad: NDArray[np.bool_] = np.logical_or.reduce([mask for mask, _ in faults.values()])
    if not len(rows := np.flatnonzero(bad)):
        return bad
    names, firsts = list(faults), np.argmax([mask[rows] for mask, _ in faults.values()], axis=0)
    for count, (row, first) in enumerate(zip(rows.tolist(), firsts.tolist(), strict=True)):
        name, shown = names[first], ""
        if count < MOST_NAMED:
            value = column[name][row]
            shown = f"{repr(str(value)[:80]) if value.is_valid else 'unset'}, "
        reject(row, f"{name} is {shown}not {faults[name][1]}")
    return bad


def to_flows(table: pa.Table, reject: Callable[[int, str], None], keep_table: bool) -> Flows:
    """The table's sound rows. `reject` is told the index of each other row, and what is wrong with it."""
    table = table.combine_chunks(POOL)
    if "service" not in table.column_names:
        table = table.append_column("service", pa.nulls(len(table), pa.string()))
    column = {name: table[name].chunk(0) for name in table.column_names if name in TYPES}
    records = np.zeros(table.num_rows, FLOW)
    faults = fill_ends(column, records)
    column["uid"] = uids_of(column, records)
    for side in ("orig", "resp"):
        local = column.get(f"local_{side}")
        records[f"local_{side}"] = -1 if local is None else to_numpy(local, np.bool_, -1)
    for name in _AMOUNTS:
        may_be_unset = name in ("orig_bytes", "resp_bytes")
        amounts = to_numpy(column[name], np.float64, np.nan if may_be_unset else 0)
        least, most = (np.fmin, np.fmax) if may_be_unset else (np.minimum, np.maximum)
        limit = _LONGEST_SECONDS if name == "duration" else 2.0**64
        if least.reduce(amounts, initial=0) >= 0 and most.reduce(amounts, initial=0) <= limit:
            records[name] = amounts
            continue
        records[name] = np.clip(amounts, 0, limit)
        unsound = (amounts < 0) | np.isinf(amounts) | (np.isnan(amounts) & (not may_be_unset))
        faults[name] = unsound, "a number from 0 up"

    proto = codes_of(column["proto"], lambda text: _PROTOCOLS.get(text.lower(), -1))
    faults["proto"] = proto < 0, "tcp, udp, icmp or unknown_transport"
    proto[(proto == flows.ICMP) & (records["src"][:, 1] >> 32 != 0xFFFF)] = flows.ICMP6
    if "ip_proto" in column:
        number = to_numpy(column["ip_proto"], np.float64, -1)
        named = (proto == flows.UNKNOWN_TRANSPORT) & (number >= 0) & (number < 256)
        proto[named] = number[named]
    records["proto"] = proto
    records["state"] = state = codes_of(column["conn_state"], lambda text: _STATE_CODES.get(text.upper(), -1))
    faults["conn_state"] = state < 0, "one of Zeek's connection states"
    records["service"] = codes_of(column["service"], _service)
    uid_bytes = np.diff(string_buffers(column["uid"])[0])
    faults["uid"] = (uid_bytes == 0) | (uid_bytes > MAX_UID_BYTES), f"1 to {MAX_UID_BYTES} bytes of text"

    if "history" in column:
        _turn_back(records, column["history"])
    if "interim" in column:
        records["interim"] = to_numpy(column["interim"], np.bool_)

    bad = reject_faults(column, faults, reject)
    if keep_table and "uid" not in table.column_names:
        table = table.add_column(1, "uid", column["uid"])
    kept, details = (table, to_details(table)) if keep_table else (None, None)
    found = Flows(records, column["uid"], kept, details, segments.segments_of(column, records["segment"]))
    return found.take(np.flatnonzero(~bad)) if bad.any() else found
