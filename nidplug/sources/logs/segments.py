"""The sensor and VLAN that a log gives for each flow. The same address in two of them is two hosts."""

import zlib
from collections.abc import Mapping

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from nidplug.base.arrays import to_numpy
from nidplug.base.text import printable

COLUMNS = ("sensor", "vlan", "inner_vlan")
SENSOR_SPELLINGS = ("systemname", "sensorname")
_LONGEST_NAME = 64


def _name(sensor: str, *vlans: str) -> str:
    tags = ".".join(vlan for vlan in vlans if vlan not in ("", "0"))  # 0 carries only a priority
    return printable(f"{sensor} VLAN {tags}".strip() if tags else sensor)


def segments_of(columns: Mapping[str, pa.Array], out: NDArray[np.uint32]) -> dict[int, str]:
    """Writes each row's segment into `out`, and returns their names."""
    given = {
        name: columns[name] for name in COLUMNS if name in columns and columns[name].null_count < len(out)
    }
    if not given:
        return {}
    texts, codes = {}, {}
    combined = np.zeros(len(out), np.int64)
    for name, column in given.items():
        encoded = column.dictionary_encode(null_encoding="encode")
        values = ("" if value is None else str(value) for value in encoded.dictionary.to_pylist())
        texts[name] = [value.strip()[:_LONGEST_NAME] for value in values]
        if name != "sensor":  # pandas saves a column with gaps as decimals
            texts[name] = [value.removesuffix(".0") for value in texts[name]]
        codes[name] = to_numpy(encoded.indices, np.int32)
        combined = combined * len(texts[name]) + codes[name]
    _, firsts, which = np.unique(combined, return_index=True, return_inverse=True)
    names = [
        _name(*(texts[name][codes[name][row]] if name in given else "" for name in COLUMNS)) for row in firsts
    ]
    keys = [zlib.crc32(name.encode()) for name in names]
    out[:] = np.array(keys, np.uint32)[which]
    return {key: name for key, name in zip(keys, names, strict=True) if key}
