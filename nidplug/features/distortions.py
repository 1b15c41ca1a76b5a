"""What a sensor or an export does to the traffic: rows that repeat a flow, and taps that see one direction."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nidplug.base.jit import AHEAD, fetch_row, lean
from nidplug.base.memory import sparse_zeros
from nidplug.base.stored import Snapshot, Stored
from nidplug.base.table import mix
from nidplug.counts import Counts
from nidplug.features.per_flow import payloads
from nidplug.flows import DNS, STATES, TCP, UDP, Record, Records

_SLOTS = 1 << 17
_LATEST = np.dtype([("key", "i8"), ("ts", "f8"), ("copies", "i4"), ("packets", "f4")])
_TAP_SECONDS, _MOST_TAPS = 0.02, 4
"""Taps see a packet so far apart. Workers on one tap see it at the very same time, and may be any number."""
_MOST_MORE = 8  # times its packets. A row with more is no mere copy: a sliver must not hide a large flow
_PIECE_SECONDS = 60.0  # a sensor would have kept the connection open for longer
_MIDSTREAM = STATES.index("OTH")
_DNS_PORT = 53


@lean
def is_half_seen(flow: Record) -> bool:
    """It shows that the other side spoke, though none of that was seen. So it is no unanswered attempt."""
    if flow["proto"] == UDP:
        return bool(flow["src_port"] == _DNS_PORT and flow["service"] == DNS and not flow["resp_pkts"])
    if flow["proto"] != TCP or not flow["orig_pkts"]:
        return bool(flow["proto"] == TCP and flow["resp_pkts"])
    return bool(not flow["resp_pkts"] and flow["orig_pkts"] >= 4 and payloads(flow)[0] > 0)


@lean
def _key(flow: Record) -> int:
    ends = mix(mix(flow["src"][0], flow["src"][1]), mix(flow["dst"][0], flow["dst"][1]))
    ports = (np.int64(flow["src_port"]) << 16 | flow["dst_port"]) << 8 | flow["proto"]
    return mix(ends, ports ^ np.int64(flow["segment"]) << 31)


@lean
def _event_key(event: Record) -> int:
    what = mix(
        mix(event["whole_name"], event["path"] ^ event["account"]), event["depth"] << 16 | event["verb"]
    )
    return mix(_key(event["flow"]), what + event["log"])


@lean
def _slot(table: Records, key: int) -> int:
    return key >> 24 & len(table) - 1


@lean
def _is_copy(latest: Record, key: int, time: float) -> bool:
    apart = abs(time - latest["ts"])
    return bool(
        latest["key"] == key and (apart == 0 or (apart <= _TAP_SECONDS and latest["copies"] < _MOST_TAPS))
    )


@lean
def _sort_flows(
    table: Records, records: Records, slots: NDArray[np.int32], repeats: NDArray[np.bool_]
) -> tuple[int, int, int, int]:
    copies = pieces = half_seen = talks = 0
    for row, flow in enumerate(records):
        fetch_row(table, _slot(table, _key(records[min(row + AHEAD, len(records) - 1)])))
        # With a bad checksum, each packet is a row that counts none. A flood of those is still a flood.
        packets = flow["orig_pkts"] + flow["resp_pkts"]
        if flow["interim"] or not packets:
            continue
        key = _key(flow)
        slots[row] = _slot(table, key)
        latest = table[slots[row]]
        is_packet = flow["proto"] == TCP and flow["state"] == _MIDSTREAM and packets == 1
        if is_packet and latest["key"] == key and 0 < abs(flow["ts"] - latest["ts"]) < _PIECE_SECONDS:
            repeats[row], latest["ts"], pieces = True, flow["ts"], pieces + 1
        elif _is_copy(latest, key, flow["ts"]) and packets <= _MOST_MORE * latest["packets"]:
            repeats[row], latest["copies"], copies = True, latest["copies"] + 1, copies + 1
        else:
            latest["key"], latest["ts"], latest["copies"], latest["packets"] = key, flow["ts"], 1, packets
            is_half = is_half_seen(flow)
            half_seen, talks = half_seen + is_half, talks + (is_half or flow["resp_bytes"] > 0)
    return copies, pieces, half_seen, talks


@lean
def _sort_events(table: Records, events: Records, repeats: NDArray[np.bool_]) -> None:
    for row, event in enumerate(events):
        fetch_row(table, _slot(table, _event_key(events[min(row + AHEAD, len(events) - 1)])))
        key = _event_key(event)
        latest = table[_slot(table, key)]
        repeats[row] = _is_copy(latest, key, event["flow"]["ts"])
        if repeats[row]:
            latest["copies"] += 1
        else:
            latest["key"], latest["ts"], latest["copies"] = key, event["flow"]["ts"], 1


class Repeated(NamedTuple):
    """Of a step's rows."""

    slots: NDArray[np.int32]
    """A row and its repeats have the same; -1 for one that can have none."""
    repeats: NDArray[np.bool_]


@lean
def _share(kept: Records, repeated: Repeated, own: Records, out: Records) -> None:
    at = 0
    for row, slot in enumerate(repeated.slots):
        if repeated.repeats[row]:
            out[row] = kept[slot]
        else:
            out[row], at = own[at], at + 1
            if slot >= 0:
                kept[slot] = out[row]


_VERDICT = np.dtype([("score", "f4"), ("class", "i2")], align=True)


class Repeats:
    """Finds the rows that only repeat a recent one: by a second tap or worker, or as one more packet of it."""

    version = 1

    def __init__(self) -> None:
        self._flows, self._events = sparse_zeros((_SLOTS,), _LATEST), sparse_zeros((_SLOTS,), _LATEST)
        self._verdicts = sparse_zeros((_SLOTS,), _VERDICT)

    def among(self, records: Records, counts: Counts) -> Repeated:
        found = Repeated(np.full(len(records), -1, np.int32), np.zeros(len(records), np.bool_))
        copies, pieces, half_seen, talks = _sort_flows(self._flows, np.ascontiguousarray(records), *found)
        counts.copies += copies
        counts.pieces += pieces
        counts.half_seen += half_seen
        counts.talks += talks
        return found

    def distinct_events(self, events: Records) -> Records:
        repeats = np.zeros(len(events), np.bool_)
        _sort_events(self._events, np.ascontiguousarray(events), repeats)
        return events.compress(~repeats) if repeats.any() else events

    def spread(
        self, repeated: Repeated, scores: NDArray[np.float32], classes: NDArray[np.int16]
    ) -> tuple[NDArray[np.float32], NDArray[np.int16]]:
        """From the verdicts of the distinct rows to those of all: a repeat has its original's."""
        own, out = np.empty(len(scores), _VERDICT), np.empty(len(repeated.slots), _VERDICT)
        own["score"], own["class"] = scores, classes
        _share(self._verdicts, repeated, own, out)
        return out["score"].copy(), out["class"].copy()

    def snapshot(self) -> Snapshot:
        return Snapshot({"flows": self._flows, "events": self._events, "verdicts": self._verdicts})

    def restore(self, stored: Stored) -> None:
        stored.fill(self.snapshot().tables)
