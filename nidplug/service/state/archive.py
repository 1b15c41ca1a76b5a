"""The checkpoint's file: a zip of each table's rows in use, and notes in JSON."""

import json
import os
import zipfile
import zlib
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from nidplug.base.stored import Rows

DAMAGE = (ValueError, LookupError, TypeError, EOFError, OSError, RuntimeError, zipfile.BadZipFile, zlib.error)
_PIECE_BYTES = 1 << 20


def _add(archive: zipfile.ZipFile, name: str, table: NDArray[Any], rows: NDArray[Any] | None = None) -> None:
    """As `np.savez` would add these rows, but a piece at a time: a copy of full tables takes 100 MB."""
    with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
        if rows is None:
            np.lib.format.write_array(member, table, allow_pickle=False)
            return
        header = np.lib.format.header_data_from_array_1_0(table) | {"shape": (len(rows), *table.shape[1:])}
        np.lib.format.write_array_header_1_0(member, header)
        step = max(_PIECE_BYTES // max(table[:1].nbytes, 1), 1)
        for start in range(0, len(rows), step):
            member.write(table.take(rows[start : start + step], axis=0).tobytes())


def _rows_in_use(table: NDArray[Any]) -> NDArray[np.int32]:
    if not len(table):
        return np.zeros(0, np.int32)
    words = (
        np.ascontiguousarray(table)
        .reshape(len(table), -1)
        .view(np.uint8 if table.itemsize % 2 else np.uint16)
    )
    return np.flatnonzero(table if table.dtype.kind == "i" and table.ndim == 1 else words.max(axis=1)).astype(
        np.int32
    )


def write_archive(path: Path, about: Mapping[str, Any], tables: Mapping[str, NDArray[Any] | Rows]) -> None:
    """Whole or not at all."""
    scratch = path.with_name(f".{path.name}.tmp")
    try:
        scratch.touch(0o600)  # it tells who talked to whom
        with scratch.open("wb") as file:
            with zipfile.ZipFile(file, "w") as archive:
                _add(archive, "about", np.frombuffer(json.dumps(about).encode(), np.uint8))
                for name, table in tables.items():
                    if isinstance(table, Rows):
                        _add(archive, f"{name}.rows", table.places)
                        _add(archive, f"{name}.values", table.values)
                    else:
                        _add(archive, f"{name}.rows", rows := _rows_in_use(table))
                        _add(archive, f"{name}.values", table, rows)
            file.flush()
            os.fsync(file.fileno())
        scratch.replace(path)
    except OSError:
        with suppress(OSError):  # as on a disk gone read-only
            scratch.unlink()
        raise


def read_archive(file: BinaryIO) -> tuple[dict[str, Any], dict[str, Rows]]:
    """Raises one of DAMAGE."""
    with np.load(file, allow_pickle=False) as stored:
        names = {member.rpartition(".")[0] for member in stored.files if member != "about"}
        tables = {name: Rows(stored[f"{name}.rows"], stored[f"{name}.values"]) for name in names}
        return json.loads(stored["about"].tobytes()), tables
