"""Between Arrow and numpy. Arrow's own conversions would spend a third of a second importing pandas."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

_CACHE_LINE = 16  # in floats


def _bits(buffer: pa.Buffer, array: pa.Array) -> NDArray[np.bool_]:
    bits = np.unpackbits(np.frombuffer(buffer, np.uint8), count=array.offset + len(array), bitorder="little")
    return bits[array.offset :].view(np.bool_)


def to_numpy(array: pa.Array, dtype: type[Any], null: float = 0) -> NDArray[Any]:
    valid, data = array.buffers()
    if dtype is np.bool_:
        values: NDArray[Any] = _bits(data, array).view(np.int8)
    else:
        values = np.frombuffer(data, dtype, array.offset + len(array))[array.offset :]
    return np.where(_bits(valid, array), values, null) if array.null_count else values


def from_numpy(values: NDArray[Any]) -> pa.Array:
    """Of numbers or booleans."""
    data = (
        np.packbits(values, bitorder="little") if values.dtype == np.bool_ else np.ascontiguousarray(values)
    )
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [None, pa.py_buffer(data)])


def strings(texts: Sequence[str]) -> pa.StringArray:
    encoded = [text.encode() for text in texts]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
    return pa.StringArray.from_buffers(len(texts), pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded)))


def string_buffers(texts: pa.StringArray) -> tuple[NDArray[np.int32], NDArray[np.uint8]]:
    """A string column's offsets and bytes, uncopied, for a kernel."""
    _, offsets, data = texts.buffers()
    views = (
        np.frombuffer(offsets, np.int32, len(texts) + 1, texts.offset * 4),
        np.frombuffer(data or b"", np.uint8),
    )
    for view in views:
        view.flags.writeable = False  # else numba compiles once for each kind of buffer
    return views


def codes_of(texts: pa.StringArray, code: Callable[[str], int]) -> NDArray[np.int16]:
    """Calls `code` once for each distinct text."""
    encoded = texts.dictionary_encode(null_encoding="encode")
    codes = np.array([code((text or "").strip()) for text in encoded.dictionary.to_pylist()], np.int16)
    found: NDArray[np.int16] = codes[to_numpy(encoded.indices, np.int32)]
    return found


def end_to_end(parts: Sequence[NDArray[Any]]) -> NDArray[Any]:
    """Joins records of one type. numpy would copy them a field at a time, which is ten times slower."""
    whole = np.concatenate([np.ascontiguousarray(part).view(np.uint8) for part in parts])
    return whole.view(parts[0].dtype)


def staggered(rows: int, columns: int) -> NDArray[np.float32]:
    """Room for at least so many. A row is an odd number of cache lines, or a column would all compete for one."""
    return np.empty((rows, (columns // _CACHE_LINE + 1 | 1) * _CACHE_LINE), np.float32)


def apart(records: NDArray[Any], name: str) -> NDArray[Any]:
    """A copy of one field, in one piece. numpy would copy it a part at a time."""
    kind, offset = records.dtype.fields[name][:2]  # type: ignore[index]
    return np.frombuffer(records.getfield(f"V{kind.itemsize}", offset).copy().data, kind)
