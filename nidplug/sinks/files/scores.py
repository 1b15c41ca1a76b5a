"""The --scores file: one CSV row for each flow."""

import sys
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

from nidplug.base.arrays import from_numpy, strings
from nidplug.base.files import append_whole, line_break, require_replaceable
from nidplug.base.text import printable
from nidplug.errors import OutputError
from nidplug.flows import Flows
from nidplug.judges.scorer import Verdicts
from nidplug.sinks.files.csv_text import csv_rows, inert

_HEADER = b"uid,score,label\n"


class ScoresFile:
    def __init__(self, path: Path, append: bool = False) -> None:
        try:
            require_replaceable(path, _HEADER, "a scores file")
            self._file = path.open("ab", buffering=0)
        except OSError as error:
            raise OutputError(f"can't write {path}: {error.strerror}") from error
        # Earlier scores go only when there are new ones, so a refused input costs nothing.
        self._stale = not append and path.is_file()
        if not self._file.seekable() or not self._file.tell():
            append_whole(self._file, _HEADER)
        elif append and path.is_file():
            with path.open("rb", buffering=0) as earlier:
                append_whole(self._file, line_break(earlier))

    def _make_room(self) -> None:
        if self._stale:
            self._stale = False
            self._file.truncate(len(_HEADER))

    def write(self, flows: Flows, verdicts: Verdicts, classes: Sequence[str]) -> None:
        self._make_room()
        labels = inert(strings(list(map(printable, classes)))).take(from_numpy(verdicts.classes))
        scores = from_numpy(verdicts.scores.astype(np.float64).round(6))
        table = pa.Table.from_arrays([inert(flows.uids), scores, labels], ["uid", "score", "label"])
        if flows.finished < len(flows):
            table = table.filter(from_numpy(~flows.records["interim"]))
        append_whole(self._file, csv_rows(table))

    def close(self) -> None:
        if sys.exception() is None:
            self._make_room()
        self._file.close()
