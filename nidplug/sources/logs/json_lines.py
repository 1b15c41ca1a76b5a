"""Zeek's JSON logs, alone or mixed with other logs in one stream."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.json

from nidplug.base.arrays import to_numpy
from nidplug.errors import InputError
from nidplug.flows import Flows
from nidplug.sources.logs import columns, segments
from nidplug.sources.logs.blocks import POOL, Block
from nidplug.sources.logs.parser import BadLines, Parser
from nidplug.sources.reading import Reading

MAX_NESTING = 100
_CONN_MARKS = r'"(conn_state|orig_ip_bytes)"\s*:|"(_path|@stream)"\s*:\s*"conn"'
_OTHER_PATH = r'"(_path|@stream)"\s*:\s*"(open_conn|conn_long)"'
# Zeek leaves out what is unset, but never these. Without them every flow would look unanswered.
_ALWAYS_COUNTED = ("orig_pkts", "orig_ip_bytes", "resp_pkts", "resp_ip_bytes")
_OBJECT = r"^\s*(\{.*\})?\s*$"


def first_record(block: Block) -> dict[str, Any]:
    line = block.head
    if line.count(b"{") + line.count(b"[") > MAX_NESTING:
        bare = np.frombuffer(re.sub(rb'"(?:[^"\\]|\\.)*+"', b"", line), np.uint8) | 32
        if np.cumsum((bare == ord("{")).astype(int) - (bare == ord("}"))).max() > MAX_NESTING:
            raise BadLines(f"the record is nested more than {MAX_NESTING} deep")
    try:
        record = json.loads(line)
    except ValueError as error:
        raise BadLines(f"not valid JSON: {getattr(error, 'msg', error)}") from None
    if not isinstance(record, dict):
        raise BadLines("not a JSON object")
    return record


def read_json(block: Block, fields: dict[str, pa.DataType]) -> pa.Table:
    table = pyarrow.json.read_json(
        pa.BufferReader(block.data),
        pyarrow.json.ReadOptions(use_threads=False, block_size=len(block.data) + 1),
        pyarrow.json.ParseOptions(explicit_schema=pa.schema(fields), unexpected_field_behavior="ignore"),
        POOL,
    )
    if table.num_rows != block.lines:
        raise BadLines("a line must hold exactly one JSON object")
    table.validate(full=True)  # Arrow's JSON reader lets broken UTF-8 through
    return table


def segment_types(
    record: dict[str, Any], spelt: dict[str, str], usual: dict[str, pa.DataType]
) -> dict[str, pa.DataType]:
    """As this record has them, or else as is `usual`. An object or a list under such a key means something else."""
    kinds = {str: pa.string(), int: pa.float64(), float: pa.float64()}
    values = {name: record.get(spelt.get(name, name)) for name in segments.COLUMNS}
    types = {
        name: usual.get(name) if value is None else kinds.get(type(value)) for name, value in values.items()
    }
    return {name: kind for name, kind in types.items() if kind is not None}


def select_lines(block: Block, wanted: str, unwanted: str | None = None) -> tuple[Block, list[int], int]:
    """The lines that match `wanted`, their numbers, and the count of other records."""
    import pyarrow.compute as pc  # slow to import, and only mixed streams need it

    ends = np.flatnonzero(np.frombuffer(block.data, np.uint8) == ord("\n")) + 1
    offsets = np.concatenate([[0], ends]).astype(np.int32)
    lines = pa.Array.from_buffers(
        pa.binary(), block.lines, [None, pa.py_buffer(offsets), pa.py_buffer(block.data)]
    )
    keep = pc.match_substring_regex(lines, wanted)
    if unwanted:
        keep = pc.and_not(keep, pc.match_substring_regex(lines, unwanted))
    others = lines.filter(pc.invert(keep))
    if pc.match_substring_regex(others, _OBJECT).false_count:
        raise BadLines("not a whole JSON object")
    kept = lines.filter(keep)
    data = kept.buffers()[2].to_pybytes()[: kept.total_values_length] if len(kept) else b""
    numbers = np.flatnonzero(to_numpy(keep, np.bool_)) + block.first_line
    return Block(data, 0, len(kept)), numbers.tolist(), pc.match_substring(others, "{").true_count


class JsonParser(Parser):
    without_flows = (
        "none of its JSON records has a conn_state, so it seems to be another of Zeek's logs; "
        "nidplug reads conn logs"
    )

    def __init__(self, name: str, reading: Reading) -> None:
        super().__init__(name, reading)
        self._others = 0

    def _select(self, block: Block) -> tuple[Block, Sequence[int], int]:
        tagged = b'"_path"' in block.head or b'"@stream"' in block.head
        if tagged or block.data.count(b'"conn_state":') != block.lines:
            return select_lines(block, _CONN_MARKS, _OTHER_PATH)
        return block, range(block.first_line, block.first_line + block.lines), 0

    def table(self, block: Block) -> tuple[pa.Table, Sequence[int]] | None:
        block, lines, others = self._select(block)
        table = self._read(block) if block.lines else None
        self._others += others
        self.reading.other_records += others
        return None if table is None else (table, lines)

    def _read(self, block: Block) -> pa.Table:
        # The first record shows the spelling and the types. Lines that differ fail, and are split off.
        record = first_record(block)
        spelt = {columns.canonical(key): key for key in record if key.isascii()}
        if lacking := [name for name in _ALWAYS_COUNTED if name not in spelt]:
            raise BadLines(f"the record lacks {', '.join(lacking)}")
        types = dict(columns.TYPES)
        if isinstance(record.get("ts"), str):
            types["ts"] = columns.ISO_TIME
        types = {name: kind for name, kind in types.items() if name not in segments.COLUMNS}
        types |= segment_types(record, spelt, usual={"vlan": pa.float64(), "inner_vlan": pa.float64()})
        if self.reading.details:
            types |= columns.DETAILS
            spelt.setdefault("detailed_label", "detailedlabel")
            kinds = {int: pa.int64(), float: pa.float64(), bool: pa.bool_()}
            for name in columns.LABELS:
                types[name] = kinds.get(type(record.get(spelt.get(name, name))), pa.string())
        table = read_json(block, {spelt.get(name, name): kind for name, kind in types.items()})
        table = table.rename_columns(list(types))
        if block.lines > 1 and any(table[name].null_count for name in ("id.orig_h", *_ALWAYS_COUNTED)):
            raise BadLines
        return table

    def finish(self) -> Iterator[Flows]:
        if self._others and not self.flows and not self.bad_rows:
            raise InputError(f"{self.name}: {self.without_flows}")
        return super().finish()
