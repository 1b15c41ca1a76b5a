"""Tables that already have types: Parquet files, Arrow tables and DataFrames."""

import io
from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

from nidplug.errors import InputError
from nidplug.flows import Flows
from nidplug.sources.logs import columns, segments, side_logs
from nidplug.sources.logs.side_logs import SideLog
from nidplug.sources.logs.zeek_events import side_events
from nidplug.sources.reading import Reading

_ROWS = 1 << 15
_NUMBER = r"^-?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"
_TIME = r"^\d{4}-\d\d-\d\d[T ]\d\d:\d\d"
_TICKS = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}


def _from_text(text: pa.ChunkedArray, name: str, kind: pa.DataType) -> pa.ChunkedArray:
    text = pc.if_else(pc.is_in(text, pa.array(["-", "", "(empty)"])), None, text)
    if kind in (pa.string(), pa.binary()):
        return text.cast(kind)
    if kind == pa.bool_():
        return pc.match_substring_regex(text, "^[Tt1]")
    if name == "ts" and pc.any(pc.match_substring(text, ":")).as_py():
        zoned = pc.any(pc.match_substring_regex(text, r"Z$|:\d\d.*[+-]\d\d")).as_py()
        text = pc.if_else(pc.match_substring_regex(text, _TIME), text, None)
        return text.cast(columns.ISO_TIME if zoned else pa.timestamp("ns")).cast(columns.ISO_TIME)
    # Text that is no number becomes one that the row is rejected for.
    return pc.if_else(pc.match_substring_regex(text, _NUMBER), text, "inf").cast(kind)


def _converted(column: pa.ChunkedArray, name: str, kind: pa.DataType) -> pa.ChunkedArray:
    if name in segments.COLUMNS:
        return pa.chunked_array([segments.as_text(column)])
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    given = column.type
    if pa.types.is_timestamp(given):
        return column.cast(columns.ISO_TIME)
    if pa.types.is_duration(given):
        return pc.divide(column.cast(pa.int64()).cast(pa.float64(), safe=False), _TICKS[given.unit])
    if pa.types.is_list(given) or pa.types.is_large_list(given):
        return pc.binary_join(column.cast(pa.list_(pa.string())), ",").cast(kind)
    if pa.types.is_floating(given):  # pandas' way to say unset
        column = pc.if_else(pc.is_nan(column), None, column)
    if pa.types.is_primitive(given) and kind not in (pa.string(), pa.binary()):
        return column.cast(kind, safe=False)
    return _from_text(column.cast(pa.string()), name, kind)


def table_flows(
    table: pa.Table, name: str, reading: Reading, first_row: int = 1, log: SideLog | None = None
) -> Iterator[Flows]:
    """Its flows, or its events if it is of a side log."""
    wanted = log.types if log else columns.TYPES | (columns.DETAILS if reading.details else {})
    places = {side_logs.canonical(column): at for at, column in reversed(list(enumerate(table.column_names)))}
    if lacking := log.missing(places) if log else columns.missing(places):
        raise InputError(f"{name}: the table lacks {', '.join(lacking)}")
    for start in range(0, table.num_rows, _ROWS):
        typed = {}
        for column in (column for column in wanted if column in places):
            try:
                typed[column] = _converted(
                    table.column(places[column])[start : start + _ROWS], column, wanted[column]
                )
            except pa.ArrowException as error:
                raise InputError(f"{name}: the column {column} can't be read: {error}") from error

        def reject(row: int, reason: str, offset: int = first_row + start) -> None:
            reading.skip(f"{name}: row {offset + row}", reason)

        if log:
            if (events := side_events(log, pa.table(typed), reject)) is not None:
                yield events
        elif flows := columns.to_flows(pa.table(typed), reject, reading.details):
            yield flows


def read_parquet(
    stream: io.BufferedReader, name: str, reading: Reading, beside: bool = False
) -> Iterator[Flows]:
    if not stream.seekable():
        raise InputError(f"{name}: Parquet can't be read from a pipe; name the file")
    try:
        file, row = pyarrow.parquet.ParquetFile(stream), 1
        names = {column: side_logs.canonical(column) for column in file.schema_arrow.names}
        log = side_logs.side_log(names.values()) if beside else None
        wanted = log.types if log else columns.TYPES | columns.DETAILS
        known = [column for column in names if names[column] in wanted]
        yield from table_flows(file.schema_arrow.empty_table(), name, reading, log=log)
        for batch in file.iter_batches(_ROWS, columns=known):
            batch.validate(full=True)
            yield from table_flows(pa.Table.from_batches([batch]), name, reading, row, log)
            row += len(batch)
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise InputError(f"{name}: a damaged Parquet file: {error}") from error
