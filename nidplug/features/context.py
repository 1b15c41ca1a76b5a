"""Rolling statistics of the flows that share a key: what a window of ten flows can't show."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nidplug.base.jit import AHEAD, fetch_row, kernel
from nidplug.base.slots import WAYS, Slots
from nidplug.flows import Records

STATISTICS = (
    "flows",  # since the key was new, up to _MOST_FLOWS
    "burst",  # flows in the last seconds
    "recent",  # flows in the last half hour
    "novel",  # recent flows that brought a new peer or port
    "novel_failed",  # those of them that failed
    "novel_share",  # this and the rest are averages over the latest flows
    "failed_share",
    "repeat_share",  # how often the token was that of the flow before
    "gap_ms",  # since the start of the flow before
    "period_ms",  # the usual gap
    "jitter",  # how far gaps stray from it, in about percent
    "size_spread",  # how far sizes stray from the usual, likewise
)

_BURST_SECONDS = 5.0
_RECENT_SECONDS = 1800.0
FORGET_SECONDS = 6 * 3600.0
_LATEST_FLOWS = 16
_MOST_FLOWS = 200  # so that a month on a sensor looks like an hour in training

_SAMPLED_SETS = 128

_AVERAGES = ("novel_share", "failed_share", "repeat_share", "log_gap", "jitter", "log_size", "size_spread")
_ENTRY = np.dtype(
    [("clock", "f8"), ("start", "f8"), ("token", "i8")]
    + [(name, "f4") for name in (*STATISTICS[:5], *_AVERAGES)]
)


@kernel
def _roll(
    entries: Records,
    slots: NDArray[np.int32],
    fresh: NDArray[np.bool_],
    starts: NDArray[np.float64],
    ends: NDArray[np.float64],
    log_sizes: NDArray[np.float32],
    failed: NDArray[np.bool_],
    interim: NDArray[np.bool_],
    novel: NDArray[np.bool_],
    tokens: NDArray[np.int64],
    out: NDArray[np.float32],
) -> None:
    for row, slot in enumerate(slots):
        fetch_row(entries, slots[min(row + AHEAD, len(slots) - 1)])
        if interim[row]:  # judged as if it ended now, but on a copy in the spare last slot
            if fresh[row]:
                entries[slot]["clock"] = -np.inf
            entries[-1] = entries[slot]
        entry = entries[-1 if interim[row] else slot]
        elapsed = ends[row] - entry["clock"]
        # Both ways: after a timestamp from the far future, the next sane one starts afresh.
        if fresh[row] or abs(elapsed) > FORGET_SECONDS:
            fresh[row] = True
            entry["flows"] = entry["burst"] = entry["recent"] = entry["novel"] = entry["novel_failed"] = 0
            entry["novel_share"] = entry["failed_share"] = entry["repeat_share"] = 0
            entry["log_gap"] = entry["jitter"] = entry["size_spread"] = 0
            entry["clock"], entry["log_size"], gap_ms = ends[row], log_sizes[row], 0.0
        else:
            if elapsed > 0:  # a flow that is logged late counts as of now
                entry["clock"] = ends[row]
                entry["burst"] *= math.exp(np.float32(-min(elapsed / _BURST_SECONDS, 30)))
                kept = math.exp(np.float32(-elapsed / _RECENT_SECONDS))
                entry["recent"] *= kept
                entry["novel"] = _flushed(entry["novel"] * kept)
                entry["novel_failed"] = _flushed(entry["novel_failed"] * kept)
            gap_ms = abs(starts[row] - entry["start"]) * 1000
            log_gap = math.log(np.float32(1 + gap_ms))
            weight = 1 / min(entry["flows"], _LATEST_FLOWS)
            stray = abs(log_gap - entry["log_gap"]) if entry["flows"] > 1 else 1.0
            # From the third flow on, the guess that two flows gave is dropped.
            entry["jitter"] = _toward(entry["jitter"], stray, 1.0 if entry["flows"] == 2 else weight)
            entry["log_gap"] = _toward(entry["log_gap"], log_gap, weight)
            stray = abs(log_sizes[row] - entry["log_size"])
            entry["size_spread"] = _toward(entry["size_spread"], stray, weight)
            entry["repeat_share"] = _toward(entry["repeat_share"], tokens[row] == entry["token"], weight)

        entry["start"], entry["token"] = starts[row], tokens[row]
        entry["flows"] = min(entry["flows"] + 1, _MOST_FLOWS)
        entry["burst"] += 1
        entry["recent"] += 1
        entry["novel"] += novel[row]
        entry["novel_failed"] += novel[row] and failed[row]
        weight = 1 / min(entry["flows"], _LATEST_FLOWS)
        entry["log_size"] = _toward(entry["log_size"], log_sizes[row], weight)
        entry["novel_share"] = _toward(entry["novel_share"], novel[row], weight)
        entry["failed_share"] = _toward(entry["failed_share"], failed[row], weight)

        out[0, row], out[1, row], out[2, row] = entry["flows"], entry["burst"], entry["recent"]
        out[3, row], out[4, row] = entry["novel"], entry["novel_failed"]
        out[5, row], out[6, row] = entry["novel_share"], entry["failed_share"]
        out[7, row], out[8, row] = entry["repeat_share"], gap_ms
        out[9, row] = max(math.exp(entry["log_gap"]) - 1, 0)
        out[10, row], out[11, row] = 100 * entry["jitter"], 100 * entry["size_spread"]


@kernel
def _flushed(value: float) -> float:
    """Zero, once a fading value no longer matters: denormal numbers are many times slower."""
    return value if value > 1e-9 else 0.0


@kernel
def _toward(average: float, value: float, weight: float) -> float:
    return _flushed(average + (value - average) * weight)


class Facts(NamedTuple):
    starts: NDArray[np.float64]
    ends: NDArray[np.float64]
    log_sizes: NDArray[np.float32]
    failed: NDArray[np.bool_]
    interim: NDArray[np.bool_]


class Context:
    """One bounded table of rolling statistics."""

    def __init__(self, capacity: int) -> None:
        self.slots = Slots(capacity)
        self._entries = np.zeros(capacity + 1, _ENTRY)

    @property
    def capacity(self) -> int:
        return len(self._entries) - 1

    def share_in_use(self, now: float) -> float:
        """By conversations that are going on, from a sample. A flood or a scan gets no data back, and isn't one."""
        some = self._entries[:-1].reshape(WAYS, -1)[:, :_SAMPLED_SETS]
        is_live = np.abs(now - some["clock"]) < np.where(some["flows"] > 1, FORGET_SECONDS, _RECENT_SECONDS)
        return float(np.mean(is_live & (some["log_size"] > 0) & (some["failed_share"] < 0.9)))

    def double(self) -> NDArray[np.int32]:
        """Returns the new slot for each old one, or -1."""
        moves, old = self.slots.double(), self._entries[:-1]
        self._entries = np.zeros(2 * len(old) + 1, _ENTRY)
        self._entries.view(f"V{_ENTRY.itemsize}")[moves] = old.view(f"V{_ENTRY.itemsize}")  # -1 is the spare
        return moves

    def tables(self) -> dict[str, Records]:
        return self.slots.tables() | {"entries": self._entries}

    def roll(
        self,
        claimed: tuple[NDArray[np.int32], NDArray[np.bool_]],
        facts: Facts,
        novel: NDArray[np.bool_],
        tokens: NDArray[np.int64],
        out: NDArray[np.float32],
    ) -> tuple[NDArray[np.int32], NDArray[np.bool_]]:
        """Count the flows in at their slots, and write STATISTICS as of each into `out` (statistics x flows).

        Returns each flow's slot, and whether its key was new.
        """
        slots, fresh = claimed
        _roll(self._entries, slots, fresh, *facts, novel, tokens, out)
        return slots, fresh
