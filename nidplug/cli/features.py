"""`nidplug features`."""

import logging
import sys
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path

import click
import pyarrow as pa
import pyarrow.parquet

from nidplug.base.files import replacing, require_replaceable
from nidplug.base.prefetch import prefetched
from nidplug.base.text import counted
from nidplug.cli import SKIPPED_INPUT
from nidplug.cli.options import PATH
from nidplug.errors import OutputError
from nidplug.features.export import feature_tables, schema_of
from nidplug.features.sets import SETS
from nidplug.sinks.files.csv_text import csv_rows, inert
from nidplug.sources.logs.read import find_logs, read_logs
from nidplug.sources.reading import Reading

log = logging.getLogger(__name__)

_MARK = {b"written_by": b"nidplug features"}


def _is_ours(path: Path) -> bool:
    try:
        return bool(pyarrow.parquet.read_schema(path).metadata == _MARK)
    except pa.ArrowException:
        return False


def _write_parquet(path: Path, schema: pa.Schema, tables: Iterator[pa.Table]) -> None:
    if path.exists() and path.stat().st_size:
        require_replaceable(path, b"PAR1", "a Parquet file")
        if not _is_ours(path):
            raise OutputError(f"{path} exists and is not a table of features from nidplug: name another")
    path.parent.mkdir(parents=True, exist_ok=True)
    with (
        replacing(path) as scratch,
        pyarrow.parquet.ParquetWriter(scratch, schema.with_metadata(_MARK)) as writer,
    ):
        for table in tables:
            writer.write_table(table)


def _write_csv(path: Path | None, schema: pa.Schema, tables: Iterator[pa.Table]) -> None:
    if path:
        headers = b"|".join(",".join(schema_of(name).names).encode() for name in SETS)
        require_replaceable(path, rb"(uid,)?(%s)\n" % headers, "a table of features")
    with (
        replacing(path) if path else nullcontext() as scratch,
        scratch.open("wb") if scratch else nullcontext(sys.stdout.buffer) as file,
    ):
        first = next(tables, schema.empty_table())  # so that a refused input leaves no header behind
        file.write(",".join(schema.names).encode() + b"\n" + csv_rows(first).to_pybytes())
        for table in tables:
            file.write(csv_rows(table))


@click.command()
@click.argument("inputs", nargs=-1, required=True, type=PATH, metavar="LOGS...")
@click.option("--set", "feature_set", type=click.Choice(SETS, False), default=SETS[0], show_default=True)
@click.option(
    "--out", type=PATH, metavar="FILE", help="CSV, or Parquet if so named. [default: standard output]"
)
@click.option("--uid", is_flag=True, help="Start each row with the flow's uid, to join it to the log.")
def command(inputs: tuple[Path, ...], feature_set: str, out: Path | None, uid: bool) -> None:
    """Write each flow's features. One that the source can't give is left empty."""
    reading, schema, rows = Reading(details=feature_set != SETS[0]), schema_of(feature_set), 0
    parquet = out is not None and out.suffix.lower() in (".parquet", ".pq")
    empty = set(schema.names)

    def tables() -> Iterator[pa.Table]:
        nonlocal rows, empty
        flows_read = read_logs(find_logs(inputs), reading)
        for flows, table in prefetched(feature_tables(flows_read, feature_set)):
            rows, empty = rows + len(flows), {name for name in empty if table[name].null_count == len(flows)}
            yield table.add_column(0, "uid", flows.uids if parquet else inert(flows.uids)) if uid else table

    written = schema.insert(0, pa.field("uid", pa.string())) if uid else schema
    if out and parquet:
        _write_parquet(out, written, tables())
    else:
        _write_csv(out, written, tables())
    log.info("%s", counted(rows, "flow"))
    if rows and empty:
        log.info(
            "left empty, since this source lacks them: %s", ", ".join(n for n in schema.names if n in empty)
        )
    if reading.skipped:
        sys.exit(SKIPPED_INPUT)
