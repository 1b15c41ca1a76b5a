"""Reads JSON records whose names, nesting or types are not the sensor's own."""

from collections.abc import Iterator, Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nidplug.base.arrays import from_numpy
from nidplug.sources.logs import columns, segments
from nidplug.sources.logs.blocks import Block
from nidplug.sources.logs.cells import is_set, matching, only
from nidplug.sources.logs.column_names import EVE, layout_of
from nidplug.sources.logs.json_members import JsonMembers
from nidplug.sources.logs.json_text import lines_of, not_records
from nidplug.sources.logs.mapping import with_faults
from nidplug.sources.logs.parser import BadLines, Parser


def _members(block: Block) -> JsonMembers:
    members = JsonMembers(lines_of(block))
    if not members.sound.all():
        raise not_records(block, ~members.sound, "a line must hold exactly one JSON object")
    return members


def mapped_zeek(
    parser: Parser, block: Block, types: Mapping[str, pa.DataType], log: str, needed: tuple[str, ...]
) -> pa.Table:
    members = _members(block)
    layout = layout_of(members.names, log)
    table = parser.mapper.table(members.column, layout, types, block.lines, complete=True)
    lacks = np.zeros(block.lines, np.int64)  # a bit for each that is needed
    for bit, name in enumerate(needed):
        lacks |= ~is_set(table[name].chunk(0)) << bit
    reasons = {
        bits: f"the record lacks {', '.join(name for bit, name in enumerate(needed) if bits >> bit & 1)}"
        for bits in np.unique(lacks).tolist()
    }
    return with_faults(table, {row: reasons[bits] for row, bits in enumerate(lacks.tolist()) if bits})


def mapped_labels(parser: Parser, block: Block) -> dict[str, pa.Array]:
    members = _members(block)
    types = dict.fromkeys(columns.LABELS, pa.string())
    table = parser.mapper.table(members.column, layout_of(members.names), types, block.lines)
    return {name: table[name].chunk(0) for name in table.column_names}


def _text(members: JsonMembers, key: str) -> pa.Array:
    places = layout_of(members.names, EVE, (key,)).places.get(key)
    return (
        segments.as_text(members.column(places[0])) if places else pa.nulls(len(members.sound), pa.string())
    )


def mapped_text(block: Block, key: str) -> pa.Array:
    return _text(_members(block), key)


def _leaves(path: str, kind: pa.DataType) -> Iterator[tuple[str, pa.DataType]]:
    if pa.types.is_struct(kind):
        for part in kind:
            yield from _leaves(f"{path}.{part.name}", part.type)
    elif pa.types.is_list(kind):
        yield from _leaves(path, pa.string() if pa.types.is_integer(kind.value_type) else kind.value_type)
    else:
        yield path, kind


def _built(path: str, kind: pa.DataType, leaves: Mapping[str, pa.Array]) -> pa.Array:
    """A list of text gets one item, which holds all its values with commas between them."""
    if pa.types.is_struct(kind):
        parts = [_built(f"{path}.{part.name}", part.type, leaves) for part in kind]
        unset = ~np.logical_or.reduce([is_set(part) for part in parts])
        return pa.StructArray.from_arrays(parts, fields=list(kind), mask=from_numpy(unset))
    if not pa.types.is_list(kind):
        return leaves[path]
    if pa.types.is_integer(kind.value_type):  # VLAN tags, which can't cost a row
        tags = pc.replace_substring_regex(leaves[path], r"[\[\] ]|\.0\b", "")
        tags = only(tags, matching(tags, r"^\d{1,4}(,\d{1,4})*$"))
        return pc.split_pattern(tags, ",").cast(kind)
    items = _built(path, kind.value_type, leaves)
    given = is_set(items)
    offsets = from_numpy(np.concatenate([[0], np.cumsum(given)]).astype(np.int32))
    return pa.ListArray.from_arrays(offsets, items.drop_null(), mask=from_numpy(~given))


def mapped_eve(
    parser: Parser, block: Block, fields: Mapping[str, pa.DataType], optional: tuple[str, ...]
) -> tuple[pa.Table, dict[str, pa.Array]]:
    """As `read_with_optional`."""
    members = _members(block)
    types = {path: leaf for name, kind in fields.items() for path, leaf in _leaves(name, kind)}
    layout = layout_of(members.names, EVE, tuple(types))
    table = parser.mapper.table(members.column, layout, types, block.lines, complete=True)
    if columns.FAULT in table.column_names:
        faults = table[columns.FAULT].chunk(0)
        raise BadLines("", np.flatnonzero(is_set(faults)), lambda place: faults[place].as_py())
    leaves = {name: table[name].chunk(0) for name in types}
    built = [_built(name, kind, leaves) for name, kind in fields.items()]
    return pa.Table.from_arrays(built, list(fields)), {key: _text(members, key) for key in optional}
