"""Rows that an earlier file had too: a copy in any form and order, or exports that overlap."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from nidplug.base.text import counted
from nidplug.flows import Flows, Records
from nidplug.sources.reading import Reading

MOST_ROWS = 8_000_000  # remembered, at 8 bytes each
_SLACK = np.uint64(1)  # milliseconds, to which many forms round or cut their times
_ODD = np.uint64(0x9E3779B97F4A7C15)


def _keys(rows: Records, are_events: bool) -> NDArray[np.uint64]:
    """A digest of what every form keeps, plus the start in milliseconds. Not the uid, which an export may lack."""
    keys = np.full(len(rows), are_events, np.uint64)
    numbers = (rows[name] for name in ("src_port", "dst_port", "segment"))
    packets = np.nan_to_num(rows["orig_pkts"] + rows["resp_pkts"]).view(np.uint32)
    for column in (*rows["src"].T, *rows["dst"].T, *numbers, packets):
        keys = (keys ^ column) * _ODD
        keys ^= keys >> np.uint64(32)
    keys += np.rint(rows["ts"] * 1000).astype(np.int64).view(np.uint64)
    return keys


@dataclass(frozen=True)
class _Earlier:
    path: Path
    keys: NDArray[np.uint64]
    """Sorted."""
    first: float
    last: float

    def has(self, keys: NDArray[np.uint64]) -> NDArray[np.bool_]:
        nearest = self.keys[np.minimum(np.searchsorted(self.keys, keys - _SLACK), len(self.keys) - 1)]
        return np.asarray(nearest - (keys - _SLACK) <= 2 * _SLACK)


class Repeats:
    """For the files of one sensor, read in turn. Rows that one file has twice are the sensor's doing, and stay."""

    def __init__(self, reading: Reading) -> None:
        self._reading = reading
        self._earlier: deque[_Earlier] = deque()

    def new_in(self, path: Path, batches: Iterable[Flows]) -> Iterator[Flows]:
        kept: list[NDArray[np.uint64]] = []
        first, last, count, repeated, original = np.inf, -np.inf, 0, 0, path
        for batch in batches:
            rows = batch.records if batch.events is None else batch.events["flow"]
            if not len(rows):
                continue
            keys, start, end = _keys(rows, batch.events is not None), rows["ts"].min(), rows["ts"].max()
            is_new = np.ones(len(rows), bool)
            for other in self._earlier:
                if other.first - 1 <= end and start <= other.last + 1 and (had := other.has(keys)).any():
                    is_new, original = is_new & ~had, other.path
            new = np.flatnonzero(is_new)
            if count < MOST_ROWS:
                kept.append(keys[new[: MOST_ROWS - count]])
                first, last = min(first, start), max(last, end)
            count, repeated = count + len(new), repeated + len(rows) - len(new)
            if len(new) == len(rows):
                yield batch
            elif len(new):
                yield (
                    batch.take(new)
                    if batch.events is None
                    else Flows.of_events(batch.events[new], batch.segments)
                )
        if count:
            self._remember(_Earlier(path, np.sort(np.concatenate(kept)), first, last))
        if repeated and count:
            words = f"{path}: left out {counted(repeated, 'row')} that {original.name} has too"
            self._reading.warn(f"copy {path}", words)
        elif repeated:
            tell_copy(path, original, self._reading)

    def _remember(self, latest: _Earlier) -> None:
        self._earlier.append(latest)
        rows = sum(len(file.keys) for file in self._earlier)
        while rows > MOST_ROWS:
            rows -= len(self._earlier.popleft().keys)


def tell_copy(copy: Path, kept: Path, reading: Reading) -> None:
    reading.warn(f"copy {copy}", f"{copy} is left out, as a copy of {kept.name}")
