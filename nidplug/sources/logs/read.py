"""Finds the logs that the inputs stand for, and makes one stream of a sensor's."""

import logging
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from pathlib import Path

import numpy as np

from nidplug.errors import InputError
from nidplug.events import LOGS
from nidplug.flows import Flows
from nidplug.sources.interleave import Interleaved
from nidplug.sources.lacking import USEFUL_LOGS
from nidplug.sources.logs.copies import without_copies
from nidplug.sources.logs.file_kinds import FLOWS, by_kind, has_sensors_name, kind_by_name
from nidplug.sources.logs.folders import NO_FLOWS, list_folder
from nidplug.sources.logs.one_log import STDIN_NAME, Scored, first_ends, read_log
from nidplug.sources.logs.repeats import Repeats
from nidplug.sources.logs.sensors import by_sensor
from nidplug.sources.logs.stdin import STDIN
from nidplug.sources.logs.writers import by_writer, is_thread, threads_of, unread_writers
from nidplug.sources.looks import is_look_log, with_looks
from nidplug.sources.merge import in_step, regrouped
from nidplug.sources.order import oldest_file_first, oldest_first
from nidplug.sources.reading import Reading

log = logging.getLogger(__name__)

SAMPLE = Path(__file__).parents[2] / "demo"


def _by_time(logs: list[Path]) -> list[Path]:
    """Exports have any names, so they are put in order by their first rows. The sensor's own go before copies."""
    if len(logs) < 2 or all(map(has_sensors_name, logs)):
        return logs
    # The third earliest, since a date or two may be stray.
    starts = {path: int(np.sort(ends)[:3][-1]) if len(ends := first_ends(path)) else 0 for path in logs}
    return sorted(logs, key=lambda path: (starts[path], not has_sensors_name(path)))


def _logs_in(folder: Path, events: bool) -> list[Path]:
    listing = list_folder(folder, events)
    found: list[Path] = []
    has_flows = FLOWS in listing.logs.values()
    for logs in by_sensor(listing.logs).values():
        kinds: dict[str, list[Path]] = {}
        for path in logs:
            kinds.setdefault(listing.logs[path], []).append(path)
        if FLOWS in kinds:
            found += (path for own in kinds.values() for path in _by_time(own))
            continue
        for path in logs:
            if has_flows or kind_by_name(path):
                listing.leave_out(path, NO_FLOWS)
            else:  # a stream of all logs, perhaps, whose flows come later
                found.append(path)
    summary = listing.summary()
    if not found:
        raise InputError(f"{folder}: no file in this folder is a conn log or EVE{summary and '; '}{summary}")
    if summary:
        log.log(logging.WARNING if listing.may_lack_flows else logging.INFO, "%s: %s", folder, summary)
    return found


def find_logs(inputs: Iterable[Path], events: bool = False) -> list[Path]:
    """The files to read, in order. In a folder, the conn logs at any depth, and with `events` those beside them."""
    found: list[Path] = []
    for path in inputs:
        if path == STDIN:
            found.append(path)
        elif path.is_dir():
            found += _logs_in(path, events)
        elif not (path.exists() and path.stat().st_size) and (threads := threads_of(path)):
            found += threads
        elif path.exists():
            found.append(path)
        else:
            raise InputError(f"{path}: no such file or folder")
    return found


def _in_order(paths: list[Path], reading: Reading) -> list[Path]:
    """Logs of one kind, each once. Those of several sensors or writers stay as they were given."""
    paths = without_copies(paths, first_ends, reading)
    if STDIN in paths or len(by_sensor(paths)) > 1 or len(by_writer(paths)) > 1:
        return paths
    return oldest_file_first(paths, first_ends, reading)


def _read_forwards(
    path: Path, reading: Reading, scored: Scored | None, beside: bool = False
) -> Iterator[Flows]:
    name = STDIN_NAME if path == STDIN else str(path)
    return oldest_first(read_log(path, reading, scored, beside), name, reading)


def _read_in_turn(
    paths: list[Path],
    reading: Reading,
    scored: Scored | None,
    beside: bool,
    refuse: Callable[[InputError], None],
) -> Iterator[Flows]:
    may_repeat = len(paths) > 1 and not all(map(has_sensors_name, paths)) and len(by_sensor(paths)) == 1
    may_repeat &= not any(map(is_look_log, paths))  # which have one connection again and again
    repeats = Repeats(reading)
    for path in paths:
        try:
            batches = _read_forwards(path, reading, scored, beside)
            yield from repeats.new_in(path, batches) if may_repeat else batches
        except InputError as error:
            refuse(error)


def _merged_writers(
    paths: list[Path], read: Callable[[list[Path]], Iterator[Flows]], reading: Reading
) -> Iterator[Flows]:
    if len(writers := by_writer(paths)) < 2 or len(by_sensor(paths)) > 1:
        return read(paths)
    own = (read(oldest_file_first(logs, first_ends, reading)) for logs in writers)
    return chain.from_iterable(Interleaved(([batch] for batch in batches) for batches in own))


def _read_side(paths: list[Path], reading: Reading, scored: Scored | None) -> Iterator[Flows]:
    def skip(error: InputError) -> None:
        reading.skip("skipped", str(error))

    return _merged_writers(paths, lambda own: _read_in_turn(own, reading, scored, True, skip), reading)


def read_logs(paths: list[Path], reading: Reading, scored: Scored | None = None) -> Iterator[Flows]:
    """One stream from many logs. One unusable file among good ones is named and skipped.

    What is in `scored` is passed over, and it is brought up to date. With `reading.events`, side logs are
    merged in by time.
    """
    if not reading.events:
        yield from _read_flows(paths, reading, scored)
        return
    flows, kinds = by_kind(paths)
    if not flows:  # whatever their names, these were given to be scored
        flows, kinds = paths, {}
    batches = _read_flows(flows, reading, scored)
    if STDIN in flows:
        batches = regrouped(batches, STDIN_NAME)
    lacking, any_flows = USEFUL_LOGS.keys() - kinds.keys(), False
    sides = [_read_side(_in_order(own, reading), reading, scored) for own in kinds.values()]
    for batch in in_step(batches, sides):
        any_flows |= len(batch) > 0
        if batch.events is not None:
            lacking.discard(LOGS[batch.events["log"][0]])
        yield batch
    if any_flows:
        reading.lacking |= lacking


def _read_flows(paths: list[Path], reading: Reading, scored: Scored | None) -> Iterator[Flows]:
    finals = _in_order([path for path in paths if not is_look_log(path)], reading)
    batches = _read_or_refuse(finals, reading, scored)
    if not (looks := list(filter(is_look_log, paths))):
        return batches
    read_looks = _read_side if finals else _read_or_refuse
    return with_looks(batches, read_looks(looks, reading, scored), reading)


def _read_or_refuse(paths: list[Path], reading: Reading, scored: Scored | None) -> Iterator[Flows]:
    refusals, read_any, read_events = 0, False, False
    before = reading.other_records, reading.repeated

    def refuse(error: InputError) -> None:
        nonlocal refusals
        refusals += 1
        if refusals == len(paths) and not read_any:
            raise error
        reading.skip("skipped", str(error))

    if STDIN not in paths and (warning := unread_writers(paths)):
        reading.warn("writers", warning)
    for batch in _merged_writers(
        paths, lambda own: _read_in_turn(own, reading, scored, False, refuse), reading
    ):
        read_any, read_events = read_any or len(batch) > 0, read_events or batch.events is not None
        yield batch
    has_records = read_events or reading.other_records > before[0]
    if has_records and not read_any and reading.repeated == before[1] and all(map(is_thread, paths)):
        from nidplug.sources.logs.eve import EveParser  # slow to import

        raise InputError(f"{paths[0]}: {EveParser.without_flows}")
