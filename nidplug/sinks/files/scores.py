"""The --scores file: one CSV row for each flow."""

import errno
import logging
import os
import stat
import sys
from collections.abc import Callable, Sequence
from io import FileIO
from pathlib import Path

import numpy as np
import pyarrow as pa

from nidplug.base.arrays import from_numpy, strings
from nidplug.base.digits import address_texts, time_texts
from nidplug.base.files import append_whole, is_still_at, line_break, require_replaceable
from nidplug.base.text import printable
from nidplug.errors import OutputError
from nidplug.flows import Flows
from nidplug.judges.scorer import Verdicts
from nidplug.settings import STDOUT
from nidplug.sinks.files.csv_text import csv_rows, inert

log = logging.getLogger(__name__)

_WIDE = b"uid,score,label,ts,src,src_port,dst,dst_port\n"
_NARROW = b"uid,score,label\n"
"""For a data set's rows, which name no hosts. Release 0.1.0 wrote it for all."""


def _rows(header: bytes, flows: Flows, verdicts: Verdicts, classes: Sequence[str]) -> pa.Buffer:
    records = flows.records
    columns = [
        inert(flows.uids),
        from_numpy(verdicts.scores.astype(np.float64).round(6)),
        inert(strings(list(map(printable, classes)))).take(from_numpy(verdicts.classes)),
    ]
    if header == _WIDE:
        columns.append(time_texts(records["ts"]))
        for end in ("src", "dst"):
            columns += [address_texts(records[end]), from_numpy(records[f"{end}_port"])]
    table = pa.Table.from_arrays(columns, header.decode().strip().split(","))
    return csv_rows(table.filter(from_numpy(~records["interim"])) if flows.finished < len(flows) else table)


def _open(path: Path, header: bytes, append: bool) -> tuple[FileIO, bytes]:
    """Ready for a row, and the header that its rows must fit."""
    require_replaceable(path, _WIDE + b"|" + _NARROW, "a scores file")
    file = path.open("ab", buffering=0)
    try:
        if not file.seekable() or not file.tell():
            append_whole(file, header)
        elif append and path.is_file():
            with path.open("rb", buffering=0) as earlier:
                append_whole(file, line_break(earlier))
                if earlier.read(len(_NARROW)) == _NARROW:
                    log.warning(
                        "%s keeps its three columns: move it away to get the time and addresses", path
                    )
                    header = _NARROW
    except OSError:
        file.close()
        raise
    return file, header


class ScoresFile:
    def __init__(self, path: Path, append: bool = False, has_hosts: bool = True) -> None:
        self._path, self._append, self._wanted = path, append, _WIDE if has_hosts else _NARROW
        try:
            self._file, self._header = _open(path, self._wanted, append)
        except OSError as error:
            raise OutputError(f"can't write {path}: {error.strerror}") from error
        # Earlier scores go only when there are new ones, so a refused input costs nothing.
        self._has_earlier_scores = not append and path.is_file()

    def _drop_earlier_scores(self) -> None:
        if self._has_earlier_scores:
            self._has_earlier_scores = False
            self._file.truncate(0)
            append_whole(self._file, self._header)

    def _reopen_if_rotated(self) -> None:
        opened, rotated = os.fstat(self._file.fileno()), self._file
        if stat.S_ISREG(opened.st_mode) and not (opened.st_size and is_still_at(self._path, opened)):
            try:
                self._file, self._header = _open(self._path, self._wanted, append=True)
            except OutputError as error:  # a write fails in one way only, which a service outlasts
                raise FileExistsError(errno.EEXIST, str(error)) from error
            rotated.close()

    def write(self, flows: Flows, verdicts: Verdicts, classes: Sequence[str]) -> None:
        self._drop_earlier_scores()
        if self._append:
            self._reopen_if_rotated()
        append_whole(self._file, _rows(self._header, flows, verdicts, classes))

    def close(self) -> None:
        if sys.exception() is None:
            self._drop_earlier_scores()
        self._file.close()


class PrintedScores:
    """On standard output. When its reader has gone, it calls `stop`, or without one raises BrokenPipeError."""

    def __init__(self, has_hosts: bool, stop: Callable[[], None] | None) -> None:
        if sys.stdout is None:
            raise OutputError("can't write the scores: standard output is closed")
        self._header, self._stop = _WIDE if has_hosts else _NARROW, stop
        self._print(self._header)

    def _print(self, data: bytes | pa.Buffer) -> None:
        try:
            left = memoryview(data).cast("B")
            while left:  # under PYTHONUNBUFFERED, a signal cuts a write short
                left = left[sys.stdout.buffer.write(left) :]
            sys.stdout.buffer.flush()
        except BrokenPipeError:
            if self._stop is None:
                raise
            with Path(os.devnull).open("wb") as nowhere:  # or Python fails to flush at exit
                os.dup2(nowhere.fileno(), sys.stdout.fileno())
            self._stop()

    def write(self, flows: Flows, verdicts: Verdicts, classes: Sequence[str]) -> None:
        self._print(_rows(self._header, flows, verdicts, classes))

    def close(self) -> None:
        """Nothing waits."""


Scores = ScoresFile | PrintedScores


def open_scores(path: Path, has_hosts: bool = True, stop: Callable[[], None] | None = None) -> Scores:
    """A service gives what stops it, and adds to an earlier file."""
    return PrintedScores(has_hosts, stop) if path == STDOUT else ScoresFile(path, stop is not None, has_hosts)
