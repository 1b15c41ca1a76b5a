"""Recognises a data set's files by their columns."""

import csv
import logging
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa

from nidplug.base.compression import READ_ERRORS, decompressed
from nidplug.datasets import cic_ddos2019, nsl_kdd, unsw_nb15
from nidplug.datasets.layout import Layout
from nidplug.errors import InputError
from nidplug.sources.logs.folders import flow_logs_in

log = logging.getLogger(__name__)

LAYOUTS = {layout.name: layout for layout in (nsl_kdd.LAYOUT, unsw_nb15.LAYOUT, cic_ddos2019.LAYOUT)}
_TABLE = re.compile(r"\.(csv|txt|parquet)(\.gz|\.zst)?$", re.IGNORECASE)


@dataclass(frozen=True)
class DataFile:
    path: Path
    layout: Layout
    names: list[str]
    """Of each column, in the layout's terms."""
    parquet: bool
    headed: bool
    separator: str


def open_parquet(path: Path) -> Any:
    import pyarrow.parquet  # slow to import

    return pyarrow.parquet.ParquetFile(path)


def recognise(path: Path) -> DataFile | None:
    if not path.is_file():  # a pipe can be read only once
        return None
    try:
        with path.open("rb") as file:
            start = decompressed(file).read(8192)
        line = next(iter(start.decode("utf-8-sig", "replace").splitlines()), "")
        separator = max(",;\t", key=line.count)
        parquet = start.startswith(b"PAR1")
        first = (
            open_parquet(path).schema_arrow.names
            if parquet
            else next(csv.reader([line], delimiter=separator))
        )
    except (*READ_ERRORS, csv.Error, pa.ArrowException):
        return None  # the log reader says what is wrong with it
    for layout in LAYOUTS.values():
        implied = layout.header_for(first)
        names = layout.own_names(implied or first)
        if set(layout.features) - set(layout.optional) <= set(names):
            return DataFile(path, layout, names, parquet, not implied, separator)
    return None


def _files_at(path: Path) -> list[DataFile]:
    if not path.is_dir():
        return list(filter(None, [recognise(path)]))
    tables = {file: recognise(file) for file in sorted(path.iterdir()) if _TABLE.search(file.name)}
    if not any(tables.values()) or flow_logs_in(path):
        return []
    for file in (file for file, found in tables.items() if not found):
        log.warning("passed over %s, which is damaged or has other columns", file)
    return list(filter(None, tables.values()))


def find_data_files(inputs: Iterable[Path]) -> list[DataFile]:
    """None if the inputs are logs. A folder without logs stands for the data set files directly in it."""
    found = {path: _files_at(path) for path in inputs}
    files = [file for some in found.values() for file in some]
    if files and (other := next((path for path, some in found.items() if not some), None)):
        raise InputError(f"{files[0].path} is of {files[0].layout.name} and {other} is not: give them apart")
    return files
