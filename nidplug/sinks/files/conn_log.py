"""Writes flows as a Zeek TSV log."""

from collections.abc import Mapping
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nidplug.base.arrays import string_buffers
from nidplug.sinks.files.zeek_tsv import header

_ZEEK_TYPES = {
    "ts": "time",
    "id.orig_h": "addr",
    "id.resp_h": "addr",
    "id.orig_p": "port",
    "id.resp_p": "port",
}
_ZEEK_TYPES |= {"proto": "enum", "duration": "interval", "synack": "interval", "ackdat": "interval"}
_BY_ARROW_TYPE = {pa.float64(): "count", pa.bool_(): "bool"}
_FIRST = ("ts", "uid", "id.orig_h", "id.orig_p", "id.resp_h", "id.resp_p", "proto", "service", "duration")


def _cells(column: pa.ChunkedArray, kind: str) -> pa.ChunkedArray:
    if kind in ("time", "interval"):
        micros = pc.round(pc.multiply(pc.min_element_wise(column, 1e12, skip_nulls=False), 1e6))
        digits = pc.utf8_lpad(micros.cast(pa.int64(), safe=False).cast(pa.string()), 7, "0")
        column = pc.utf8_replace_slice(digits, -6, -6, ".")
    elif kind in ("count", "port"):
        column = pc.min_element_wise(column, 1e19, skip_nulls=False).cast(pa.uint64(), safe=False)
    elif kind == "bool":
        column = pc.if_else(column, "T", "F")
    else:
        column = pc.replace_substring_regex(column.cast(pa.string()), r"\p{Cc}", " ")
    return column.cast(pa.string()).fill_null("-")


class ConnLog:
    """Starts a new header whenever the columns change, as joined logs do."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._columns: Mapping[str, str] = {}

    def write(self, table: pa.Table) -> None:
        """`table` has the readers' columns, with `ts` in seconds."""
        names = sorted(table.column_names, key=lambda name: (*_FIRST, name).index(name))
        columns = {
            name: _ZEEK_TYPES.get(name) or _BY_ARROW_TYPE.get(table[name].type, "string") for name in names
        }
        if columns != self._columns:
            self._columns = columns
            self._file.write(header("conn", columns).encode())
        rows = pc.binary_join_element_wise(
            *(_cells(table[name], kind) for name, kind in columns.items()), "\t"
        )
        for chunk in pc.binary_join_element_wise(rows, "", "\n").chunks:
            offsets, text = string_buffers(chunk)
            self._file.write(np.ascontiguousarray(text[offsets[0] : offsets[-1]]).data)
