"""The --scores file: one CSV row for each flow."""

import errno
import os
import stat
import sys
from collections.abc import Sequence
from io import FileIO
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

from nidplug.base.arrays import from_numpy, strings
from nidplug.base.files import append_whole, is_still_at, line_break, require_replaceable
from nidplug.base.text import printable
from nidplug.errors import OutputError
from nidplug.flows import Flows
from nidplug.judges.scorer import Verdicts
from nidplug.sinks.files.csv_text import csv_rows, inert

_HEADER = b"uid,score,label\n"


def _open(path: Path, append: bool) -> FileIO:
    """With its header, and ready for a row."""
    require_replaceable(path, _HEADER, "a scores file")
    file = path.open("ab", buffering=0)
    try:
        if not file.seekable() or not file.tell():
            append_whole(file, _HEADER)
        elif append and path.is_file():
            with path.open("rb", buffering=0) as earlier:
                append_whole(file, line_break(earlier))
    except OSError:
        file.close()
        raise
    return file


class ScoresFile:
    def __init__(self, path: Path, append: bool = False) -> None:
        try:
            self._path, self._append, self._file = path, append, _open(path, append)
        except OSError as error:
            raise OutputError(f"can't write {path}: {error.strerror}") from error
        # Earlier scores go only when there are new ones, so a refused input costs nothing.
        self._has_earlier_scores = not append and path.is_file()

    def _drop_earlier_scores(self) -> None:
        if self._has_earlier_scores:
            self._has_earlier_scores = False
            self._file.truncate(len(_HEADER))

    def _reopen_if_rotated(self) -> None:
        opened = os.fstat(self._file.fileno())
        if stat.S_ISREG(opened.st_mode) and not (opened.st_size and is_still_at(self._path, opened)):
            try:
                self._file, rotated = _open(self._path, append=True), self._file
            except OutputError as error:  # a write fails in one way only, which a service outlasts
                raise FileExistsError(errno.EEXIST, str(error)) from error
            rotated.close()

    def write(self, flows: Flows, verdicts: Verdicts, classes: Sequence[str]) -> None:
        self._drop_earlier_scores()
        if self._append:
            self._reopen_if_rotated()
        labels = inert(strings(list(map(printable, classes)))).take(from_numpy(verdicts.classes))
        scores = from_numpy(verdicts.scores.astype(np.float64).round(6))
        table = pa.Table.from_arrays([inert(flows.uids), scores, labels], ["uid", "score", "label"])
        if flows.finished < len(flows):
            table = table.filter(from_numpy(~flows.records["interim"]))
        append_whole(self._file, csv_rows(table))

    def close(self) -> None:
        if sys.exception() is None:
            self._drop_earlier_scores()
        self._file.close()
