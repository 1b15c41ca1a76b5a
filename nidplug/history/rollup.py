"""Adds flows up by conversation and hour, in memory.

An attacker chooses the addresses, ports and names, so each source may start only so many rows an hour. The rest
of its flows are folded into one row, and its totals stay true.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nidplug.base import padded
from nidplug.base.jit import inlined, kernel
from nidplug.base.stored import Snapshot, Stored
from nidplug.base.table import Index, Table, claim, find, mix, release
from nidplug.flows import (
    AGENT_BYTES,
    BY_PROXY,
    FINGERPRINT_BYTES,
    ICMP,
    ICMP6,
    NAME_BYTES,
    NAMED,
    Flows,
    Record,
    Records,
)

HOUR = 3600
HOST, OUTSIDE, OTHERS = range(3)
"""Whose row it is: an inside host's, all outside sources', or that of the inside sources past MOST_NEW_SOURCES."""
# Each hour. A conversation that comes again may go on to twice as many, so that a flood hides no beacon.
MOST_ANSWERED, MOST_UNANSWERED = 1000, 100
MOST_NEW_SOURCES = 1000  # that have had no answer, as a spoofed one never does
_CAPACITY, _SOURCES, _FOLDED_KEYS = 1 << 17, 1 << 16, 1 << 16
_LATE_SECONDS = 900.0  # an hour stays open this long, for the flows that a sensor's timeouts hold back
_LATEST, _MOST = 1e11, 1e14  # so that a damaged time or size can't overflow a sum in SQL

ROW = np.dtype(
    [
        ("key", "i8"),  # 0 if the row is free
        ("part", "i8"),  # counts the rows that were ever started
        ("hour", "i8"),  # in which its flows ended, in hours since 1970
        *((name, "i8") for name in ("flows", "failed")),
        *((name, "f8") for name in ("sent", "received", "seconds", "first", "last")),
        ("dst", "u8", 2),  # of its latest flow
        ("src", "u8", 2),
        ("segment", "u4"),
        *((name, "f4") for name in ("score", "belief")),
        *((name, "u1") for name in ("flow_doubt", "beacon_doubt", "upload_doubt")),
        ("port", "u2"),
        ("proto", "u1"),
        ("whose", "u1"),
        ("folded", "?"),
        ("proxied", "?"),
        ("changed", "?"),  # since it was stored
        ("name", "u1", NAME_BYTES),
        ("agent", "u1", AGENT_BYTES),
        ("fingerprint", "u1", FINGERPRINT_BYTES),
    ],
    align=True,
)
_SOURCE = np.dtype([("hour", "i8"), ("started", "i4", 2)])  # rows without an answer, and with one
_COUNTERS = np.dtype([("parts", "i8"), ("hour", "i8"), ("new_sources", "i8")])
_UNNAMED = np.zeros(1, NAMED)


class Facts(NamedTuple):
    """Of each flow."""

    inside: NDArray[np.bool_]
    """Whether its source is."""
    failed: NDArray[np.bool_]
    sent: NDArray[np.float32]
    """Payload, as the features have it: the sensor's own figure can be unset or absurd."""
    received: NDArray[np.float32]
    scores: NDArray[np.float32]
    notes: Records
    """The judges' NOTE."""


@inlined
def _amount(value: float) -> float:
    return min(value, _MOST) if value > 0 else 0.0  # NaN too


@inlined
def _is_next(hour: int, last: int) -> bool:
    """Whether an allowance starts again: not for a late flow, but after one that was dated next year."""
    return hour > last or hour < last - 1


@kernel
def _roll(
    tables: tuple[Index, Records, Index, Records, NDArray[np.int64], Records],
    records: Records,
    named: Records,
    names: NDArray[np.int64],
    facts: Facts,
    counted_until: float,
    evicted: Records,
) -> int:
    """Returns how many rows it put in `evicted`. `named` may be one row for all."""
    index, rows, source_index, sources, folded_keys, all_counters = tables
    inside = facts.inside
    counters, evictions = all_counters[0], 0
    for at, flow in enumerate(records):
        told_at = min(at, len(named) - 1)
        told, name = named[told_at], names[told_at]
        end = min(_amount(flow["ts"] + flow["duration"]), _LATEST)
        if end <= counted_until:
            continue
        hour, answered = int(end // HOUR), int(facts.received[at] > 0)
        whose = HOST if inside[at] else OUTSIDE
        source = mix(mix(flow["src"][0], flow["src"][1]) if inside[at] else OUTSIDE, flow["segment"])
        port = told["port"] if told["by"] == BY_PROXY else flow["dst_port"]
        if flow["proto"] == ICMP or flow["proto"] == ICMP6:
            port = flow["src_port"]
        target = mix(name or mix(flow["dst"][0], flow["dst"][1]), np.int64(port) << 8 | flow["proto"])
        conversation = mix(source, target)
        key, folded = mix(conversation, hour), False

        if find(index, key) < 0:
            if whose == HOST and not answered and find(source_index, source) < 0:
                if _is_next(hour, counters["hour"]):
                    counters["hour"], counters["new_sources"] = hour, 0
                counters["new_sources"] += 1
                if counters["new_sources"] > MOST_NEW_SOURCES:
                    whose, source = OTHERS, mix(OTHERS, flow["segment"])
                    conversation = mix(source, target)
                    key = mix(conversation, hour)
            if whose != OTHERS or find(index, key) < 0:
                place, is_new = claim(source_index, source)
                allowance = sources[place]
                if is_new or _is_next(hour, allowance["hour"]):
                    allowance["hour"], allowance["started"][0], allowance["started"][1] = hour, 0, 0
                most, place = MOST_ANSWERED if answered else MOST_UNANSWERED, conversation % len(folded_keys)
                if allowance["started"][answered] < (
                    2 * most if folded_keys[place] == conversation else most
                ):
                    allowance["started"][answered] += 1
                else:
                    folded_keys[place], key, folded = conversation, mix(source, hour), True

        place, is_new = claim(index, key)
        row = rows[place]
        if is_new:
            if row["changed"]:
                evicted[evictions] = row
                evictions += 1
            counters["parts"] += 1
            row["key"], row["part"], row["hour"] = key, counters["parts"], hour
            row["src"][0], row["src"][1] = flow["src"][0], flow["src"][1]
            row["whose"], row["segment"], row["folded"] = whose, flow["segment"], folded
            row["port"], row["proto"] = (0, 0) if folded else (int(port), int(flow["proto"]))
            _start(row, _UNNAMED[0] if folded else told)
        _add(row, flow, told, end, facts.failed[at], facts.sent[at], facts.received[at])
        _note(row, facts.scores[at], facts.notes[at])
    return evictions


@inlined
def _start(row: Record, told: Record) -> None:
    row["flows"], row["failed"], row["sent"], row["received"], row["seconds"] = 0, 0, 0, 0, 0
    row["first"], row["last"], row["proxied"] = _LATEST, 0, False
    row["score"] = row["belief"] = row["flow_doubt"] = row["beacon_doubt"] = row["upload_doubt"] = 0
    row["agent"][:], row["fingerprint"][:] = 0, 0
    padded.copy(told["name"], row["name"])


@inlined
def _add(
    row: Record, flow: Record, told: Record, end: float, failed: bool, sent: float, received: float
) -> None:
    row["changed"], row["first"] = True, min(row["first"], _amount(flow["ts"]), end)
    if not flow[
        "interim"
    ]:  # which only shows that the conversation goes on: its final row has all the totals
        row["flows"] += 1
        row["failed"] += failed
        row["sent"] += _amount(sent)
        row["received"] += _amount(received)
        row["seconds"] += _amount(flow["duration"])
    if end >= row["last"]:
        row["last"] = end
        if not row["folded"]:
            row["dst"][0], row["dst"][1] = flow["dst"][0], flow["dst"][1]
            row["proxied"] = told["by"] == BY_PROXY
            if told["agent"][0]:
                padded.copy(told["agent"], row["agent"])
            if told["fingerprint"][0]:
                padded.copy(told["fingerprint"], row["fingerprint"])


@inlined
def _note(row: Record, score: float, note: Record) -> None:
    row["score"], row["belief"] = max(row["score"], score), note["belief"] or row["belief"]
    row["flow_doubt"] = note["flow_doubt"] or row["flow_doubt"]
    row["beacon_doubt"] = note["beacon_doubt"] or row["beacon_doubt"]
    row["upload_doubt"] = note["upload_doubt"] or row["upload_doubt"]


@kernel
def _release(index: Index, keys: NDArray[np.int64]) -> None:
    for key in keys:
        release(index, key)


class Rollup:
    """The hours that are still open. A row that leaves is never added to: a later flow starts another part."""

    def __init__(self) -> None:
        self._rows, self._sources = Table(_CAPACITY, ROW), Table(_SOURCES, _SOURCE)
        self._folded_keys, self._counters = np.zeros(_FOLDED_KEYS, np.int64), np.zeros(1, _COUNTERS)
        self._evicted, self._open_from = np.empty(0, ROW), 0.0

    @property
    def parts(self) -> int:
        return int(self._counters["parts"][0])

    def add(self, flows: Flows, facts: Facts, counted_until: float) -> Records:
        """Returns the changed rows that had to make room. A flow that ended by `counted_until` is passed over."""
        if len(self._evicted) < len(flows):
            self._evicted = np.empty(len(flows), ROW)
        named = _UNNAMED if flows.named is None else np.ascontiguousarray(flows.named)
        index, rows, source_index, sources, folded_keys, counters = self._tables().values()
        evictions = _roll(
            (index, rows, source_index, sources, folded_keys, counters),
            np.ascontiguousarray(flows.records),
            named,
            padded.keys_of(named["name"]),
            facts,
            counted_until,
            self._evicted,
        )
        return self._evicted[:evictions].copy()

    def advance(self, now: float) -> Records:
        """Lets go of the hours that are over, and returns their changed rows."""
        rows, last, self._open_from = self._rows.used, self._open_from, (now - _LATE_SECONDS) // HOUR
        if self._open_from == last:
            return rows[:0]
        for table in (self._rows, self._sources):
            table.keep_ticks_low()
        over = np.flatnonzero((rows["hour"] < self._open_from) & (rows["key"] != 0))
        changed: Records = rows.take(over[rows["changed"][over]])
        _release(self._rows.index, rows["key"][over])
        rows.view(np.uint8).reshape(-1, ROW.itemsize)[over] = 0  # a checkpoint leaves out rows of zeros
        return changed

    def changed(self) -> Records:
        rows = self._rows.used
        return rows.take(np.flatnonzero(rows["changed"]))

    def mark(self, changed: bool) -> None:
        """All rows alike."""
        rows = self._rows.used
        rows["changed"] = changed & (rows["key"] != 0)

    def _tables(self) -> dict[str, Records]:
        return {
            "index": self._rows.index,
            "rows": self._rows.rows,
            "source_index": self._sources.index,
            "sources": self._sources.rows,
            "folded_keys": self._folded_keys,
            "counters": self._counters,
        }

    def snapshot(self) -> Snapshot:
        return Snapshot(self._tables() | {"rows": self._rows.used, "sources": self._sources.used})

    def restore(self, stored: Stored) -> None:
        stored.fill(self._tables())
