"""Reads one file, or standard input, whatever its form."""

import hashlib
import io
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import cast

import numpy as np

from nidplug.base.compression import decompressed
from nidplug.errors import InputError
from nidplug.flows import Flows
from nidplug.sources.logs.blocks import identity_of, read_blocks
from nidplug.sources.logs.file_kinds import side_log_of
from nidplug.sources.logs.forms import parser_for
from nidplug.sources.logs.other_kinds import PARQUET, refuse_other_kinds
from nidplug.sources.logs.parser import Parser
from nidplug.sources.logs.stdin import STDIN, StandardInput
from nidplug.sources.logs.writers import is_thread
from nidplug.sources.order import Times, times_of
from nidplug.sources.reading import Notes, Reading

Scored = dict[str, int]
"""By the identity of each log, the last line of it that has been scored."""
_FIRST_ROWS = 100
STDIN_NAME = "standard input"


def is_threads_log(parser: Parser) -> bool:
    """Whether it reads one of the files of Suricata's threads, most of which write no flows."""
    if not is_thread(Path(parser.name)):
        return False
    from nidplug.sources.logs.eve import EveParser  # slow to import

    return isinstance(parser, EveParser)


def read_log(
    path: Path, reading: Reading, scored: Scored | None = None, beside: bool = False
) -> Iterator[Flows]:
    """A log that lies `beside` one of flows may hold only events."""
    name = STDIN_NAME if path == STDIN else str(path)
    try:
        opened = io.BufferedReader(StandardInput()) if path == STDIN else path.open("rb")
    except OSError as error:
        raise InputError(f"{name}: {error.strerror}") from error
    with opened as raw:
        before = 0
        for flows in _read_stream(cast(io.BufferedReader, raw), name, reading, scored, beside):
            if raw.seekable():
                reading.bytes_read, before = reading.bytes_read + raw.tell() - before, raw.tell()
            yield flows


def _read_stream(
    raw: io.BufferedReader, name: str, reading: Reading, scored: Scored | None, beside: bool
) -> Iterator[Flows]:
    stream = decompressed(raw)
    refuse_other_kinds(stream, name, but=PARQUET)
    if stream.peek(4).startswith(PARQUET):
        yield from _read_table(stream, name, reading, scored, beside)
        return
    parser, identity = None, None
    for block in read_blocks(stream, name, reading):
        if block.data and not block.data.isspace():
            if parser is None:
                parser = parser_for(block, name, reading)
                parser.beside = beside
                if scored is not None and (identity := identity_of(block.data)):
                    parser.scored_lines = scored.get(identity, 0)
            yield from parser.feed(block)
            if scored is not None and identity:
                scored[identity] = max(parser.scored_lines, parser.last_line)
    if parser:
        yield from parser.flush() if is_threads_log(parser) else parser.finish()


def _read_table(
    stream: io.BufferedReader, name: str, reading: Reading, scored: Scored | None, beside: bool
) -> Iterator[Flows]:
    from nidplug.sources.logs.tables import read_parquet  # slow to import

    if scored is not None and stream.seekable():  # Parquet doesn't grow, so all of it is its identity
        identity = hashlib.file_digest(stream, "sha256").hexdigest()[:24]
        if identity in scored:
            reading.repeated += scored[identity]
            return
        for flows in read_parquet(stream, name, reading, beside):
            scored[identity] = scored.get(identity, 0) + len(flows)
            yield flows
    else:
        yield from read_parquet(stream, name, reading, beside)


def first_ends(path: Path) -> Times:
    """When a file's first rows ended. None of a pipe, which can be read only once."""
    batches: list[Flows] = []
    if path != STDIN and path.is_file():
        beside = bool(side_log_of(path))
        with suppress(InputError):  # it is named when it is read
            for batch in read_log(path, Notes(events=beside, sampling=True), beside=beside):
                batches.append(batch)
                if times_of(batches).shape[1] >= _FIRST_ROWS:
                    break
    return np.array(times_of(batches)[1, :_FIRST_ROWS])
