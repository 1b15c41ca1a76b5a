"""Zeek's TSV logs, and any table of them as CSV or with another separator."""

import csv
import re
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from itertools import chain

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from nidplug.errors import InputError
from nidplug.flows import Flows
from nidplug.sources.logs import column_names, columns, foreign, segments
from nidplug.sources.logs.blocks import Block
from nidplug.sources.logs.column_names import CONN, Layout, layout_of
from nidplug.sources.logs.csv_rows import PADDING, Dialect
from nidplug.sources.logs.parser import Parser
from nidplug.sources.logs.side_logs import SIDE_LOGS, SideLog
from nidplug.sources.looks import LOOK_LOGS
from nidplug.sources.reading import Reading

_SEPARATORS = "\t,|;"
_MOST_TITLE_LINES = 20
_LONGEST_HEADER = 100_000
_HEADER = re.compile(rb"\n#(separator|unset_field|path|fields)\b")
_COMMENT = re.compile(rb"\n#[^\n]*")
_KEYWORD = re.compile(r'"?#(\w*)')
_NO_ROWS = Block(b"", 0, 0)


def _is_header(names: Sequence[str]) -> bool:
    known = layout_of(tuple(names)).places.keys() & columns.TYPES.keys()
    return (
        len(known) >= 3
        or any(name.strip().lower() in ("_raw", "event.original") for name in names)
        or (bool(known) and column_names.holds_records(tuple(names)))
        or any(not log.missing(layout_of(tuple(names), log.name).places) for log in SIDE_LOGS.values())
    )


class DelimitedParser(Parser):
    """Reads by the latest header, so logs of any Zeek version may be joined with `cat`."""

    def __init__(self, name: str, reading: Reading) -> None:
        super().__init__(name, reading)
        self._dialect, self._layout, self._path = Dialect(), Layout({}), ""
        self._is_own = self._foreign = self._ever_conn = self._ever_side = False
        self._refusal = ""
        self.header: list[str] = []
        """The lines that a new parser needs, to go on from here."""
        self.kind: str | None = None
        """The log that the latest header is of."""
        self.holds_records = False
        """Whether its rows wrap records, are Suricata's, or may be of several logs. Those are read as JSON is."""
        self._records: Parser | None = None
        self._open_row = _NO_ROWS

    def feed(self, block: Block) -> Iterator[Flows]:
        data, at, line = block.data, 0, block.first_line
        while at < len(data):
            if not self._dialect.names or data.startswith(b"#", at):
                yield from self._feed_open_row()
                end = data.index(b"\n", at) + 1
                self.read_header(data[at : end - 1].decode(errors="replace"), line)
                at, line = end, line + 1
                continue
            # The search for one byte is several times quicker, and nearly always the only one.
            header = _HEADER.search(data, at) if (has_hash := data.find(b"#", at) >= 0) else None
            end = header.start() + 1 if header else len(data)
            rows = block if end - at == len(data) else Block.of(data[at:end], line)
            yield from self._feed_commented(rows) if has_hash else self._feed_rows(rows)
            at, line = end, line + rows.lines

    def _feed_commented(self, block: Block) -> Iterator[Flows]:
        """Lines that start with # are left blank, so that the rows between them are still parsed as one."""
        comments = np.flatnonzero(np.frombuffer(block.data, np.uint8)[block.starts[:-1]] == ord("#")).tolist()
        rows = block
        if comments:
            rows = Block.of(_COMMENT.sub(b"\n", block.data).rstrip(b"\n") + b"\n", block.first_line)
        yield from self._feed_rows(rows, bisect_left(comments, rows.lines))
        for place in comments:
            self.read_header(block.line(place)[:-1].decode(errors="replace"), block.first_line + place)

    def _feed_rows(self, rows: Block, comments: int = 0) -> Iterator[Flows]:
        if self.holds_records:
            yield from self._feed_records(self._whole_rows(rows))
        elif self._foreign:
            self.reading.other_records += rows.lines - comments
        else:
            yield from super().feed(self._whole_rows(rows))

    def _whole_rows(self, rows: Block) -> Block:
        """A row that the next block may finish waits for it."""
        if (start := self._open_row).lines:
            rows = Block(start.data + rows.data, start.first_line, start.lines + rows.lines)
        rows, self._open_row = self._dialect.with_cells_joined(rows)
        return rows

    def _feed_open_row(self) -> Iterator[Flows]:
        """Nothing closed its quote, so each of its lines is a row."""
        rows, self._open_row = self._open_row, _NO_ROWS
        if rows.lines:
            yield from self._feed_records(rows) if self.holds_records else super().feed(rows)

    def as_records(self, rows: Block) -> Block:
        """As JSON lines."""
        from nidplug.sources.logs.unwrap import as_json  # slow to import

        if not (parts := list(self._tables(rows))):
            return _NO_ROWS
        table = pa.concat_tables([table for table, _ in parts])
        return as_json(table, [line for _, lines in parts for line in lines])

    def _feed_records(self, rows: Block) -> Iterator[Flows]:
        from nidplug.sources.logs.forms import json_parser_for  # which needs this parser

        if (block := self.as_records(rows)).lines:
            inner = self._records = self._records or json_parser_for(block, self.name, self.reading)
            inner.scored_lines, inner.beside = self.scored_lines, self.beside
            yield from inner.feed(block)
            self.flows, self.event_rows, self.last_line = inner.flows, inner.event_rows, inner.last_line

    def read_headers(self, lines: Sequence[bytes]) -> Block:
        """Of a file's first lines. Returns those that follow the header."""
        for number, line in enumerate(lines):
            if self._dialect.names:
                return self._whole_rows(Block.of(b"\n".join(lines[number:]) + b"\n", number + 1))
            self.read_header(line.decode(errors="replace"), number + 1)
        return _NO_ROWS

    def read_header(self, text: str, line: int) -> None:
        keyword, dialect = _KEYWORD.match(text), self._dialect
        key, value = (keyword[1], text[keyword.end() + 1 :]) if keyword else ("", "")
        if key in ("separator", "unset_field", "path", "fields"):
            self.header = [*self.header[-7:], text]
        if key == "separator":
            dialect.unset, self._path = "-", ""
            if spelt := re.match(r"\\x(?!0[0aAdD])([0-7][0-9a-fA-F])|(?!\\x)[!-~]", value):
                dialect.separator = chr(int(spelt[1], 16)) if spelt[1] else spelt[0]
        elif key == "unset_field":
            dialect.unset = value.strip(_SEPARATORS)
        elif key == "path":
            self._path = value.strip(f"{_SEPARATORS} ")
        elif key == "fields":
            self._read_fields((text.lstrip('"') + "\t")[len("#fields")], value, line)
        elif (
            keyword
            and dialect.names
            and text.count(dialect.separator) >= len(dialect.names) - 1
            and key != "types"
        ):
            self.skip(line, "the row starts with #, as a spreadsheet's error does")
        elif keyword is None or (not dialect.names and "orig" in text):
            self._read_title(text, line)

    def _read_fields(self, separator: str, value: str, line: int) -> None:
        if not separator.isascii() or separator in '\0\r"':
            raise InputError(f"{self.name}:{line}: {separator!r} can't separate columns")
        dialect = self._dialect
        dialect.separator, dialect.padded, dialect.quoted = (
            separator,
            PADDING.decode() in value,
            separator in ",;",
        )
        self._set_names(value.replace(PADDING.decode(), separator).split(separator), line)

    def _read_title(self, text: str, line: int) -> None:
        """A line that is no comment, above the rows: a header row, or a title."""
        separator, bare = (
            max(_SEPARATORS, key=text.count),
            text.lstrip("#").replace("\r", " ")[:_LONGEST_HEADER],
        )
        names = next(csv.reader([bare], delimiter=separator, skipinitialspace=True), [])
        if (what := foreign.table_named(names)) and layout_of(tuple(names)).missing():
            raise InputError(f"{self.name}:{line}: {what}")
        if _is_header(names):
            self._dialect = Dialect(separator=separator, quoted=True)
            self.header = [*self.header[-7:], text]
            self._set_names(names, line, may_hold_records=True)
        elif reason := foreign.in_wrapper(text.encode()):
            raise InputError(f"{self.name}:{line}: {reason}")
        elif "{" not in text and not layout_of(tuple(bare.split())).missing():
            raise InputError(f"{self.name}:{line}: {foreign.SPACED}")
        elif line > _MOST_TITLE_LINES or re.match(r"\d{9}", text):
            raise InputError(f"{self.name}:{line}: {foreign.HEADERLESS}")

    def _side_log(self, names: list[str]) -> SideLog | None:
        if not self.reading.events:
            return None
        path = self._path.removeprefix("json_streaming_")
        return SIDE_LOGS.get(path or column_names.side_log_of(tuple(names)) or "")

    def _set_side_names(self, line: int) -> None:
        """A header that is no use costs only its own rows, since flows may follow in the stream."""
        names = self._dialect.names
        if (log := self._side_log(list(names))) is None:
            return
        self._ever_side, self._layout, self.kind = True, layout_of(names, log.name, tuple(log.own)), log.name
        if lacking := log.missing(self._layout.places):
            self.skip(line, f"the header of this {log.name} log lacks {', '.join(lacking)}")
        else:
            self.log, self._foreign = log, False
            # Outside Zeek's own form, a list of answers has many spellings.
            self._is_own = column_names.are_zeeks_own(names, log.name) and not self._dialect.quoted

    def _set_names(self, given: list[str], line: int, may_hold_records: bool = False) -> None:
        names = self._dialect.names = tuple(given)
        self._layout, self.log, self._is_own = layout_of(names), None, column_names.are_zeeks_own(names)
        self.holds_records = may_hold_records and (
            column_names.holds_records(names) or "_path" in self._layout.places
        )
        lacking = self._layout.missing()
        self._foreign = "conn_state" in lacking and "orig_pkts" in lacking and self._path != CONN
        self.kind = self._path if self._path in LOOK_LOGS else None if self._foreign else CONN
        self._foreign |= self._path in LOOK_LOGS and not self.of_looks
        if self._dialect.separator == " " and self._dialect.padded:
            raise InputError(f"{self.name}:{line}: {foreign.SPACED}")
        if self.holds_records and (self._foreign or column_names.holds_records(names)):
            return
        if self._foreign:
            kind = f"Zeek's {self._path} log" if self._path else "another kind of table"
            self._refusal = f"{self.name}:{line}: this seems to be {kind}; nidplug reads conn logs"
            self._refusal += "" if self._path else f", and it lacks {', '.join(lacking)}"
            self._set_side_names(line)
            return
        if lacking:
            raise InputError(f"{self.name}:{line}: the header lacks {', '.join(lacking)}")
        # Of two columns that both name the sensor, the first will do.
        single = (name for name in (*columns.TYPES, *columns.LABELS) if name not in segments.COLUMNS)
        own = list(map(columns.canonical, names))
        if twice := [name for name in single if own.count(name) > 1]:
            raise InputError(f"{self.name}:{line}: the header names {', '.join(twice)} more than once")
        if "service" not in self._layout.places:
            self.reading.warn("service", f"{self.name} {foreign.NO_SERVICE}")
        self._ever_conn = True

    def table(self, block: Block) -> tuple[pa.Table, Sequence[int]] | None:
        lines, places, cells = block.numbers, self._layout.places, self._dialect.cut(block)
        wanted = (
            self.log.types if self.log else columns.TYPES | (columns.DETAILS if self.reading.details else {})
        )
        if self._is_own and not self.holds_records:
            firsts = {name: found[0] for name, found in places.items()}
            if (table := self._dialect.typed(block, cells, firsts, wanted)) is not None:
                return table, lines
        names = self._dialect.names
        used = (
            range(len(names))
            if self.holds_records
            else sorted({at for name in wanted for at in places.get(name, ())})
        )
        texts, rows = self._dialect.texts(block, cells, used)
        if not rows:
            return None
        if self.holds_records:
            table = pa.Table.from_arrays(list(texts.values()), list(names))
        else:
            table = self.mapper.table(texts.__getitem__, self._layout, wanted, len(rows))
        return table, lines if len(rows) == len(lines) else [lines[row] for row in rows]

    def are_empty(self, block: Block) -> NDArray[np.bool_]:
        return self._dialect.are_empty(block)

    def convert(self, table: pa.Table, reject: Callable[[int, str], None]) -> Flows | None:
        if self._dialect.quoted and self.sound_rows <= len(table) and foreign.are_sheet_days(table["ts"]):
            raise InputError(f"{self.name}: {foreign.SHEET_DAYS}")
        return super().convert(table, reject)

    def flush(self) -> Iterator[Flows]:
        yield from self._feed_open_row()
        yield from self._records.flush() if self._records else ()

    def finish(self) -> Iterator[Flows]:
        last = list(self._feed_open_row())
        if self._records:
            return chain(last, self._records.finish())
        if not self._ever_conn and not self.holds_records and not (self.beside and self._ever_side):
            raise InputError(self._refusal or f"{self.name}:1: {foreign.HEADERLESS}")
        return chain(last, super().finish())
