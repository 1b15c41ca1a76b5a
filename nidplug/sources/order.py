"""Turns a newest-first export round. Its rows are only reversed: sorting them by their ends finds no more."""

import pickle
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import IO

import numpy as np
from numpy.typing import NDArray

from nidplug.errors import InputError, OutputError
from nidplug.flows import Flows
from nidplug.sources.merge import in_step, kind_of
from nidplug.sources.reading import Reading

Times = NDArray[np.float64]

_SAMPLE_ROWS, _LEAST_FALLS = 1000, 4
_CLEAR_SECONDS = 600.0  # longer than a sensor holds an idle connection back
_MOST_HELD_BYTES = 16 << 20


def times_of(batches: Iterable[Flows]) -> Times:
    """The starts of their rows, above the ends."""
    rows = (batch.records if batch.events is None else batch.events["flow"] for batch in batches)
    return np.hstack([np.empty((2, 0)), *([own["ts"], own["ts"] + own["duration"]] for own in rows)])


def _falls_and_rises(times: Times) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    steps = np.diff(times)
    return np.count_nonzero(steps < 0, axis=1), np.count_nonzero(steps > 0, axis=1)


def is_newest_first(times: Times) -> bool:
    """Sorted by start or end, downwards; or a sensor's own loose order, backwards."""
    falls, rises = _falls_and_rises(times)
    if falls[1] == 0 or falls.max() < _LEAST_FALLS:  # a log is written as its flows end
        return False
    if (falls >= np.maximum(9 * rises, _LEAST_FALLS)).any():
        return True
    if falls[1] < 1.2 * rises[1]:
        return False
    first, *_, last = np.array_split(times[1], 4)
    return bool(np.median(first) > np.median(last) + _CLEAR_SECONDS)


def backwards(batch: Flows) -> Flows:
    if batch.events is not None:
        return Flows.of_events(batch.events[::-1].copy(), batch.segments)
    return batch.take(np.arange(len(batch))[::-1].copy())


def tell_turned(name: str, reading: Reading) -> None:
    reading.warn("order", f"{name} is newest first, so it is read backwards, as is any other such input")


@dataclass
class _Spooled:
    """Where the batches of one kind of log lie in a file."""

    places: list[int] = field(default_factory=list)
    falls: int = 0
    """Less the rises."""

    def add(self, file: IO[bytes], batch: Flows) -> None:
        falls, rises = _falls_and_rises(times_of([batch]))
        self.falls += int((falls - rises).sum())
        self.places.append(file.tell())
        pickle.dump(backwards(batch), file, pickle.HIGHEST_PROTOCOL)

    def read(self, file: IO[bytes]) -> Iterator[Flows]:
        for place in reversed(self.places) if self.falls >= 0 else self.places:
            file.seek(place)
            batch: Flows = pickle.load(file)  # the file has no name, so only this process wrote it
            yield batch if self.falls >= 0 else backwards(batch)


def _turned(batches: Iterable[Flows], name: str, reading: Reading) -> Iterator[Flows]:
    """Its start may mislead, so each kind of row is reversed only if most of it runs backwards."""
    kinds: dict[int | None, _Spooled] = {}
    refusal = None
    with tempfile.SpooledTemporaryFile(_MOST_HELD_BYTES) as file:
        try:
            for batch in batches:
                kinds.setdefault(kind_of(batch), _Spooled()).add(file, batch)
            file.flush()
        except InputError as error:
            refusal = error
        except OSError as error:
            raise OutputError(
                f"{name} is newest first, and can't be turned round in {tempfile.gettempdir()}: "
                f"{error.strerror}. Set TMPDIR, or export it oldest first"
            ) from error
        if any(kind.falls >= 0 for kind in kinds.values()):
            tell_turned(name, reading)
        flows = kinds.pop(None, _Spooled())
        yield from in_step(flows.read(file), [kind.read(file) for kind in kinds.values()])
    if refusal:
        raise refusal


def oldest_first(batches: Iterator[Flows], name: str, reading: Reading) -> Iterator[Flows]:
    """One log's batches. Of an ordinary log, only the first rows are looked at."""
    start: list[Flows] = []
    rows: dict[int | None, int] = {}
    try:
        for batch in batches:
            start.append(batch)
            kind = kind_of(batch)
            rows[kind] = rows.get(kind, 0) + len(batch.records if batch.events is None else batch.events)
            if rows[kind] >= _SAMPLE_ROWS:
                break
    except InputError:
        yield from start
        raise
    commonest = max(rows, key=rows.__getitem__, default=None)
    is_turned = is_newest_first(times_of(batch for batch in start if kind_of(batch) == commonest))
    batches = chain(iter(start), batches)
    del start  # or it would be kept to the log's end
    yield from _turned(batches, name, reading) if is_turned else batches


def oldest_file_first(
    paths: Sequence[Path], first_ends: Callable[[Path], Times], reading: Reading
) -> list[Path]:
    """Sorted by time if the first is clearly later than the last. A file with no rows stays after the one before."""
    if len(paths) < 2:
        return list(paths)
    first, last = (next(filter(len, map(first_ends, some)), None) for some in (paths, paths[::-1]))
    if first is None or last is None or np.quantile(first, 0.1) <= np.quantile(last, 0.9):
        return list(paths)
    starts, start = {}, -np.inf
    for path in paths:
        starts[path] = start = float(np.median(ends)) if len(ends := first_ends(path)) else start
    reading.warn("order", f"{paths[0]} is newer than {paths[-1]}: what is newest first is read oldest first")
    return sorted(paths, key=starts.__getitem__)
