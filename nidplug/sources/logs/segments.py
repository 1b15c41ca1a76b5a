"""The sensor and VLAN that a log gives for each flow. The same address in two of them is two hosts.

They are optional, so nothing in their columns can cost a row.
"""

import zlib
from collections.abc import Mapping

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from nidplug.base.arrays import from_numpy, strings, to_numpy
from nidplug.base.text import printable

COLUMNS = ("sensor", "vlan", "inner_vlan")
SENSOR_KEYS = ("_system_name", "sensor", "sensor_name", "sensorname")
_LONGEST_NAME = 64


def _text(value: object) -> str:
    text = (value.decode(errors="replace") if isinstance(value, bytes) else str(value)).strip()
    if text.lower() in ("-", "(empty)", "nan", "none", "null"):
        return ""
    return text.removesuffix(".0")[:_LONGEST_NAME] if text.count(".") == 1 else text[:_LONGEST_NAME]


def _distinct(column: pa.Array) -> tuple[list[str], NDArray[np.int32]]:
    """Its values as text, and each row's place among them. pandas saves numbers with gaps as decimals."""
    encoded = column.dictionary_encode(null_encoding="encode")
    return list(map(_text, encoded.dictionary.to_pylist())), to_numpy(encoded.indices, np.int32)


def as_text(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Unset where it holds objects or lists, which mean something else."""
    column = pa.concat_arrays(column.chunks) if isinstance(column, pa.ChunkedArray) else column
    column = column.dictionary_decode() if pa.types.is_dictionary(column.type) else column
    if column.null_count == len(column) or pa.types.is_nested(column.type):
        return pa.nulls(len(column), pa.string())
    texts, places = _distinct(column)
    return strings(texts).take(from_numpy(places))


def _name(sensor: str, *vlans: str) -> str:
    tags = ".".join(vlan for vlan in vlans if vlan not in ("", "0"))  # 0 carries only a priority
    return printable(f"{sensor} VLAN {tags}".strip() if tags else sensor)


def segments_of(columns: Mapping[str, pa.Array], out: NDArray[np.uint32]) -> dict[int, str]:
    """Writes each row's segment into `out`, and returns their names."""
    given = {
        name: _distinct(columns[name])
        for name in COLUMNS
        if name in columns and columns[name].null_count < len(out)
    }
    if not given:
        return {}
    combined = np.zeros(len(out), np.int64)
    for texts, places in given.values():
        combined = combined * len(texts) + places
    _, firsts, which = np.unique(combined, return_index=True, return_inverse=True)
    cells = ({name: texts[places[row]] for name, (texts, places) in given.items()} for row in firsts)
    names = [_name(*(cell.get(name, "") for name in COLUMNS)) for cell in cells]
    keys = [zlib.crc32(name.encode()) for name in names]
    out[:] = np.array(keys, np.uint32)[which]
    return {key: name for key, name in zip(keys, names, strict=True) if key}
