"""Reads a data set's files into rows."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from numpy.typing import NDArray

from nidplug.base.compression import READ_ERRORS, decompressed
from nidplug.datasets.files import DataFile, open_parquet
from nidplug.datasets.layout import Layout
from nidplug.datasets.rows import Rows
from nidplug.errors import InputError


def _table(file: DataFile) -> pa.Table:
    if file.parquet:
        return open_parquet(file.path).read()
    places = [str(place) for place in range(len(file.names))]
    with file.path.open("rb") as stream:
        return pyarrow.csv.read_csv(
            pa.BufferReader(decompressed(stream).read()),
            pyarrow.csv.ReadOptions(column_names=places, skip_rows=int(file.headed)),
            pyarrow.csv.ParseOptions(
                delimiter=file.separator,
                invalid_row_handler=lambda row: "error" if row.text.strip() else "skip",
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(places, pa.string())),
        )


def _trimmed(column: pa.ChunkedArray) -> pa.Array:
    return pc.utf8_trim_whitespace(column.cast(pa.string()).fill_null("")).combine_chunks()


def _words(column: pa.ChunkedArray, spell: Callable[[str], str] = str) -> NDArray[np.str_]:
    coded = _trimmed(column).dictionary_encode()
    words: NDArray[np.str_] = np.array(list(map(spell, coded.dictionary.to_pylist())), np.str_)
    return np.asarray(words[coded.indices.to_numpy()])


def _numbers(column: pa.ChunkedArray) -> NDArray[np.float64]:
    """A blank is NaN."""
    if not pa.types.is_integer(column.type) and not pa.types.is_floating(column.type):
        column = pc.replace_substring_regex(_trimmed(column), "^-?$", "nan")
    return np.asarray(column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False))


def _labels(found: dict[str, pa.ChunkedArray], layout: Layout) -> NDArray[np.str_]:
    labels = np.full(len(found[layout.features[0]]), "")
    for name in (name for name in layout.labels if name in found):
        labels = np.where(labels == "", _words(found[name], layout.class_of), labels)
    return labels


def _read(file: DataFile) -> Rows:
    layout, columns, name = file.layout, dict[str, NDArray[Any]](), ""
    try:
        found = dict(zip(file.names, _table(file).columns, strict=True))
        for name in (name for name in layout.features if name in found):
            if name in layout.words:
                columns[name] = _words(found[name])
            elif not np.isnan(values := _numbers(found[name])).all() or name in layout.optional:
                columns[name] = values  # a column that is blank throughout is missing, not zero
    except (*READ_ERRORS, pa.ArrowException) as error:
        cause = f"{name and f'in {name}: '}{str(error)[:200]}"
        raise InputError(f"{file.path} is not whole {layout.name} data: {cause}") from error
    labels, numbers = _labels(found, layout), (columns[name] for name in columns if name not in layout.words)
    filled = np.any([labels != "", *(~np.isnan(column) for column in numbers)], axis=0)
    if not filled.any():
        raise InputError(f"{file.path} has no rows")
    rows = Rows(layout, layout.completed(columns), labels)
    return rows if filled.all() else rows[filled]  # a spreadsheet saves its empty rows too


def read_rows(files: Sequence[DataFile]) -> Rows:
    return Rows.joined([_read(file) for file in files])
