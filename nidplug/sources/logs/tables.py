"""Tables that already have types: Parquet files, Arrow tables and DataFrames."""

import io
from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow as pa

from nidplug.errors import InputError
from nidplug.flows import Flows
from nidplug.sources.logs import column_names, columns, foreign
from nidplug.sources.logs.column_names import CONN, Layout, layout_of
from nidplug.sources.logs.durations import Durations
from nidplug.sources.logs.forms import json_parser_for
from nidplug.sources.logs.json_events import SideParser
from nidplug.sources.logs.mapping import Mapper
from nidplug.sources.logs.parquet import ROWS, Parquet
from nidplug.sources.logs.parser import Parser
from nidplug.sources.logs.side_logs import SIDE_LOGS, SideLog
from nidplug.sources.logs.unwrap import as_json, unwrapped
from nidplug.sources.logs.zeek_events import side_events
from nidplug.sources.reading import Reading

_HEAD_ROWS = 50


def _flat(table: pa.Table) -> pa.Table:
    while any(pa.types.is_struct(kind) for kind in table.schema.types):
        table = table.flatten()
    return table


def _layout(names: tuple[str, ...], log: SideLog | None) -> tuple[Layout, list[str]]:
    """And what it lacks."""
    layout = layout_of(names, log.name if log else CONN)
    return layout, log.missing(layout.places) if log else layout.missing()


def _holds_records(names: tuple[str, ...], log: SideLog | None) -> bool:
    """A table that has Zeek's own columns needs no record that it may hold beside them."""
    layout, lacking = _layout(names, log)
    return bool(lacking or layout.lacks_payload) and column_names.holds_records(names)


def from_pandas(frame: Any, log: SideLog | None) -> pa.Table:
    """The columns that may be read."""
    given = {str(name): frame.index.get_level_values(name) for name in frame.index.names if name}  # ZAT's ts
    given |= {
        str(name): column for name, column in reversed(list(frame.items()))
    }  # of two with one name, the first
    names = tuple(given)
    layout, lacking = _layout(names, log)
    used = {names[place] for places in layout.places.values() for place in places}
    arrays = {}
    # What it lacks may lie in a column of records.
    for name in (name for name in names if lacking or layout.lacks_payload or name in used):
        try:
            arrays[name] = pa.array(given[name], from_pandas=True)
        except (pa.ArrowException, OverflowError):  # numbers mixed with "-"
            arrays[name] = pa.array(given[name].astype("string"), from_pandas=True)
    return pa.table(arrays)


def _pieces(table: pa.Table) -> Iterator[pa.Table]:
    return (table[start : start + ROWS] for start in range(0, len(table), ROWS))


def _mapped(
    pieces: Iterable[pa.Table],
    names: tuple[str, ...],
    name: str,
    reading: Reading,
    row: int,
    log: SideLog | None,
) -> Iterator[Flows]:
    layout, lacking = _layout(names, log)
    if lacking:
        raise InputError(f"{name}: {foreign.table_named(names) or 'the table lacks ' + ', '.join(lacking)}")
    if not log and "service" not in layout.places:
        reading.warn("service", f"{name} {foreign.NO_SERVICE}")
    wanted = log.types if log else columns.TYPES | (columns.DETAILS if reading.details else {})
    mapper = Mapper(name, reading, durations := Durations(name, reading))
    for piece in pieces:

        def column(place: int, piece: pa.Table = piece) -> pa.Array:
            return pa.concat_arrays(piece.column(piece.column_names.index(names[place])).chunks)

        numbers = list(range(row, row := row + len(piece)))

        def reject(at: int, reason: str, numbers: list[int] = numbers) -> None:
            reading.skip(f"{name}: row {numbers[at]}", reason)

        try:
            table = mapper.table(column, layout, wanted, len(piece))
        except pa.ArrowException as error:
            raise InputError(f"{name}: it holds text that is not UTF-8, or a time out of range") from error
        if columns.FAULT in table.column_names:
            table, kept = columns.without_faults(table, reject)
            numbers[:] = [numbers[at] for at in kept]
        if not numbers:
            continue
        if log:
            if (events := side_events(log, table, reject)) is not None:
                yield events
        elif flows := columns.to_flows(durations.in_seconds(table), reject, reading.details):
            yield flows


def table_flows(table: pa.Table, name: str, reading: Reading, log: SideLog | None = None) -> Iterator[Flows]:
    """Its flows, one for each row and in its order, or its events if it is of a side log. Rows count from 0."""
    table = _flat(table)
    if not _holds_records(names := tuple(table.column_names), log):
        yield from _mapped(_pieces(table), names, name, reading, 0, log)
        return
    parser: Parser | None = SideParser(name, reading, log) if log else None
    for number, piece in enumerate(_pieces(table)):
        rows = range(number * ROWS, number * ROWS + len(piece))
        block = unwrapped(as_json(piece, rows))
        parser = parser or json_parser_for(block, name, reading)
        yield from parser.in_rows(block)
    if parser and not log and parser.flows != len(table):
        raise InputError(
            f"{name}: {len(table) - parser.flows} of its rows are records of other logs, not flows"
        )


def _parsed(pieces: Iterable[pa.Table], name: str, reading: Reading, beside: bool) -> Iterator[Flows]:
    parser, row = None, 1
    for piece in pieces:
        block = as_json(piece, range(row, row := row + len(piece)))
        parser = parser or json_parser_for(block, name, reading)
        parser.beside = beside
        yield from parser.feed(block)
    yield from parser.finish() if parser else ()


def _names_in(file: Parquet) -> tuple[str, ...]:
    return tuple(_flat(pa.Table.from_batches([], file.schema)).column_names)


def parquet_head(stream: io.BufferedReader, name: str) -> bytes:
    """Text that shows which log it is: a header, or its first rows as JSON where only they can tell."""
    file = Parquet(stream, name)
    if column_names.holds_records(names := _names_in(file)) or "_path" in layout_of(names).places:
        for piece in file.pieces(file.schema.names):
            return as_json(rows := _flat(piece[:_HEAD_ROWS]), range(len(rows))).data
    return "\t".join(names).encode() + b"\n"


def read_parquet(
    stream: io.BufferedReader, name: str, reading: Reading, beside: bool = False
) -> Iterator[Flows]:
    if not stream.seekable():
        raise InputError(f"{name}: Parquet can't be read from a pipe or an archive; name the file itself")
    try:
        file = Parquet(stream, name)
        names = _names_in(file)
        log = SIDE_LOGS.get(column_names.side_log_of(names) or "") if beside else None
        # An export that names each row's log may hold several.
        is_mixed = "_path" in layout_of(names).places and not column_names.are_zeeks_own(names)
        holds_records = is_mixed or _holds_records(names, log)
        used = {names[place] for places in _layout(names, log)[0].places.values() for place in places}
        tops = [top for top in file.schema.names if any(f"{name}.".startswith(f"{top}.") for name in used)]
        if holds_records:
            yield from _parsed(map(_flat, file.pieces(file.schema.names)), name, reading, beside)
        else:
            yield from _mapped(map(_flat, file.pieces(tops)), names, name, reading, 1, log)
    except (pa.ArrowException, OSError, ValueError, OverflowError) as error:
        raise InputError(
            f"{name}: a damaged Parquet file, or one that is cut short. Copy it again"
        ) from error
