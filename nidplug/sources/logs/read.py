"""Reads flows from files, folders and standard input, whatever form each log has."""

import hashlib
import io
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import cast

import numpy as np

from nidplug.base.compression import READ_ERRORS, decompressed
from nidplug.errors import InputError
from nidplug.events import LOGS
from nidplug.flows import Flows
from nidplug.sources.lacking import USEFUL_LOGS
from nidplug.sources.logs.blocks import Block, identity_of, read_blocks
from nidplug.sources.logs.copies import without_copies
from nidplug.sources.logs.delimited import DelimitedParser
from nidplug.sources.logs.json_lines import EVE_KEY, ZEEK_KEY, JsonParser
from nidplug.sources.logs.parser import Parser
from nidplug.sources.logs.sensors import folder_of
from nidplug.sources.logs.stdin import STDIN, StandardInput
from nidplug.sources.looks import is_look_log, with_looks
from nidplug.sources.merge import in_step, regrouped
from nidplug.sources.order import Times, oldest_file_first, oldest_first, times_of
from nidplug.sources.reading import Notes, Reading

Scored = dict[str, int]
"""By the identity of each log, the last line of it that has been scored."""
SAMPLE = Path(__file__).parents[2] / "demo"
# conn.log, conn.09:00:00-10:00:00.log.gz and site.conn.log, but not conn-summary or open_conn.
_FLOW_LOG = re.compile(r"(^|[.-]|^json_streaming_)conn(\.|[-_]+\d|$)", re.IGNORECASE)
_EVE_LOG = re.compile(r"(^|[.-])eve([.-].*)?\.json", re.IGNORECASE)
# Likewise, but ssl.conf and dns.pcap are no logs.
_SIDE_LOG = re.compile(
    rf"(?:^|[.-]|^json_streaming_)({'|'.join(LOGS)})(?=\.|[-_]+\d)(?!.*cap).*\.(log|(nd)?jsonl?|[ct]sv|parquet|gz|zst)\b",
    re.IGNORECASE,
)
_TAGS = re.compile(r" ?\(.*\)")  # Malcolm's conn(site,pcap,1767258000).log
_EVE_KEY, _ZEEK_KEY = re.compile(EVE_KEY.encode()), re.compile(ZEEK_KEY.encode())
_FIRST_ROWS = 100
_ROTATION = re.compile(r"\.(\d{1,3})(\.gz|\.zst)?$")
_CAPTURE = "is a packet capture. Make its conn.log with: zeek -C -r FILE"
_STDIN_NAME = "standard input"
_PARQUET = b"PAR1"
_OTHER_KINDS = {
    (_PARQUET,): "is a Parquet file, which can be scored but not followed",
    (b"\xd4\xc3\xb2\xa1", b"\xa1\xb2\xc3\xd4", b"\x4d\x3c\xb2\xa1", b"\xa1\xb2\x3c\x4d"): _CAPTURE,
    (b"\x0a\x0d\x0d\x0a",): _CAPTURE,
    (b"\xff\xfe", b"\xfe\xff"): "is UTF-16 text. Save it as UTF-8",
    (b"PK\x03\x04",): "is a zip archive or a workbook. Unpack it, or save the sheet as CSV",
    (b"BZh", b"\xfd7zXZ"): "is compressed with bzip2 or xz. Pipe it in: bzcat FILE | nidplug score -",
    (b"[",): "seems to be one JSON array. Write one record a line: jq -c '.[]' FILE",
}


def is_flow_log(path: Path) -> bool:
    name = _TAGS.sub("", path.name)
    return not name.startswith((".", "nidplug")) and bool(_FLOW_LOG.search(name) or _EVE_LOG.search(name))


def side_log_of(path: Path) -> str | None:
    """The kind of side log that a file is named like."""
    found = None if path.name.startswith((".", "nidplug")) else _SIDE_LOG.search(_TAGS.sub("", path.name))
    return found[1].lower() if found and not is_flow_log(path) else None


def by_kind(paths: Iterable[Path]) -> tuple[list[Path], dict[str, list[Path]]]:
    """The logs of flows, and the side logs of each kind."""
    flows: list[Path] = []
    sides: dict[str, list[Path]] = {}
    for path in paths:
        (sides.setdefault(kind, []) if (kind := side_log_of(path)) else flows).append(path)
    return flows, sides


def archive_order(path: Path) -> tuple[object, ...]:
    """Dated names sort by time, logrotate's numbers count down, and the live log comes last."""
    rotation = _ROTATION.search(path.name)
    return (
        path.parent.parts,
        not any(c.isdigit() for c in path.name),
        -int(rotation[1] if rotation else 0),
        path.name,
    )


def flow_logs_in(folder: Path, events: bool = False) -> list[Path]:
    """At any depth, oldest first. Links are followed, as zeekctl's `current` is one, but no file comes twice.

    With `events`, the side logs come too.
    """
    found: dict[str, Path] = {}
    entered = set()
    for parent, folders, names in os.walk(folder, followlinks=True):
        if (real := os.path.realpath(parent)) in entered:
            folders.clear()
            continue
        entered.add(real)
        folders.sort()
        for path in (Path(parent, name) for name in names):
            if (is_flow_log(path) or (events and side_log_of(path))) and path.is_file():
                found.setdefault(os.path.realpath(path) if path.is_symlink() else f"{real}/{path.name}", path)
    return sorted(found.values(), key=archive_order)


def _beside_flows(logs: list[Path]) -> list[Path]:
    """Without the side logs of sensors that have no flows."""
    sensors = {parent: folder_of(log) for parent, log in {log.parent: log for log in logs}.items()}
    with_flows = {sensors[log.parent] for log in logs if is_flow_log(log)}
    return [log for log in logs if sensors[log.parent] in with_flows]


def find_logs(inputs: Iterable[Path], events: bool = False) -> list[Path]:
    """The files to read, in order. In a folder, the conn logs at any depth, and with `events` those beside them."""
    found: list[Path] = []
    for path in inputs:
        if path != STDIN and path.is_dir():
            if not (logs := _beside_flows(flow_logs_in(path, events))):
                raise InputError(
                    f"{path}: no file in this folder is named like a conn log or eve.json; name the files"
                )
            found += logs
        elif path == STDIN or path.exists():
            found.append(path)
        else:
            raise InputError(f"{path}: no such file or folder")
    return found


def parser_for(block: Block, name: str, reading: Reading) -> Parser:
    """The parser for a log that starts with this block."""
    start = block.data[:4096].lstrip()
    if b"\r" in start.partition(b"\n")[0]:
        raise InputError(f"{name}:1: its lines end in a bare carriage return. Save it with LF or CRLF")
    # The second line counts too: `tail -c` and rotation leave half a line at the top.
    if start.startswith(b"{") or start.partition(b"\n")[2].startswith(b'{"'):
        first = re.search(rb"^\{.*", block.data, re.MULTILINE) or [b""]
        if _EVE_KEY.search(first[0]) and not _ZEEK_KEY.search(first[0]):
            from nidplug.sources.logs.eve import EveParser  # slow to import

            return EveParser(name, reading)
        return JsonParser(name, reading)
    return DelimitedParser(name, reading)


def refuse_other_kinds(stream: io.BufferedReader, name: str, but: bytes | None = None) -> None:
    try:
        # After copytruncate, a writer that doesn't append leaves zeros before its text.
        while (start := stream.peek(512)).startswith(b"\0"):
            stream.read(len(start) - len(start.lstrip(b"\0")))
    except READ_ERRORS as error:
        raise InputError(f"{name}: can't be decompressed: {error}") from error
    if but and start.startswith(but):
        return
    for magics, advice in _OTHER_KINDS.items():
        if start.startswith(magics):
            raise InputError(f"{name} {advice}")
    if b"\0" in start[:512]:
        raise InputError(f"{name} is binary data (a tar archive, perhaps), not a conn log")


def read_log(
    path: Path, reading: Reading, scored: Scored | None = None, beside: bool = False
) -> Iterator[Flows]:
    """A log that lies `beside` one of flows may hold only events."""
    name = _STDIN_NAME if path == STDIN else str(path)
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
    refuse_other_kinds(stream, name, but=_PARQUET)
    if stream.peek(4).startswith(_PARQUET):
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
        yield from parser.finish()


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


def _in_order(paths: list[Path], reading: Reading) -> list[Path]:
    """Logs of one kind, each once. Those of several sensors share no clock, and stay as they were given."""
    paths = without_copies(paths, first_ends, reading)
    if STDIN in paths or len({folder_of(log) for log in {log.parent: log for log in paths}.values()}) > 1:
        return paths
    return oldest_file_first(paths, first_ends, reading)


def _read_forwards(
    path: Path, reading: Reading, scored: Scored | None, beside: bool = False
) -> Iterator[Flows]:
    name = _STDIN_NAME if path == STDIN else str(path)
    return oldest_first(read_log(path, reading, scored, beside), name, reading)


def _read_side(paths: list[Path], reading: Reading, scored: Scored | None) -> Iterator[Flows]:
    for path in paths:
        try:
            yield from _read_forwards(path, reading, scored, beside=True)
        except InputError as error:
            reading.skip("skipped", str(error))


def read_logs(paths: list[Path], reading: Reading, scored: Scored | None = None) -> Iterator[Flows]:
    """One stream from many logs. One unusable file among good ones is named and skipped.

    What is in `scored` is passed over, and it is brought up to date. With `reading.events`, files that are named
    like side logs are merged in by time.
    """
    if not reading.events:
        yield from _read_flows(paths, reading, scored)
        return
    flows, kinds = by_kind(paths)
    if not flows:  # whatever their names, these were given to be scored
        flows, kinds = paths, {}
    batches = _read_flows(flows, reading, scored)
    if STDIN in flows:
        batches = regrouped(batches, _STDIN_NAME)
    lacking, any_flows = USEFUL_LOGS.keys() - kinds.keys(), False
    sides = [_read_side(_in_order(own, reading), reading, scored) for own in kinds.values()]
    for batch in in_step(batches, sides):
        any_flows |= len(batch) > 0
        if batch.events is not None:
            lacking.discard(LOGS[batch.events["log"][0]])
        yield batch
    if any_flows:
        reading.lacking |= lacking


def _read_flows(paths: list[Path], reading: Reading, scored: Scored | None) -> Iterator[Flows]:
    finals = _in_order([path for path in paths if not is_look_log(path)], reading)
    batches = _read_in_turn(finals, reading, scored)
    if not (looks := list(filter(is_look_log, paths))):
        return batches
    read_looks = _read_side if finals else _read_in_turn
    return with_looks(batches, read_looks(looks, reading, scored), reading)


def _read_in_turn(paths: list[Path], reading: Reading, scored: Scored | None) -> Iterator[Flows]:
    refusals: list[InputError] = []
    read_any = False
    for path in paths:
        try:
            for batch in _read_forwards(path, reading, scored):
                read_any |= len(batch) > 0
                yield batch
        except InputError as error:
            refusals.append(error)
            if len(refusals) == len(paths) and not read_any:
                raise
            reading.skip("skipped", str(error))
