"""Zeek's TSV logs, and the same columns as CSV or with another separator."""

import csv
import re
from collections.abc import Iterator, Sequence

import pyarrow as pa
import pyarrow.csv

from nidplug.errors import InputError
from nidplug.flows import Flows
from nidplug.sources.logs import columns, segments, side_logs
from nidplug.sources.logs.blocks import POOL, Block
from nidplug.sources.logs.parser import BadLines, Parser
from nidplug.sources.logs.side_logs import SideLog
from nidplug.sources.looks import LOOK_LOGS
from nidplug.sources.reading import Reading

_SEPARATORS = "\t,|;"
_MOST_TITLE_LINES = 20
_LONGEST_HEADER = 100_000
_PADDING = b"   "  # IoT-23 sets its label columns apart with this
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_UNSET = ("-", "", "(empty)")


class DelimitedParser(Parser):
    """Reads by the latest header, so logs of any Zeek version may be joined with `cat`."""

    def __init__(self, name: str, reading: Reading) -> None:
        super().__init__(name, reading)
        self._names: list[str] = []
        self._separator, self._unset, self._path = "\t", "-", ""
        self._quoted = self._padded = self._foreign = self._ever_conn = self._ever_side = False
        self._refusal = ""
        self.header: list[str] = []
        """The lines that a new parser needs, to go on from here."""

    def feed(self, block: Block) -> Iterator[Flows]:
        data, at, line = block.data, 0, block.first_line
        while at < len(data):
            if not self._names or data.startswith(b"#", at):
                end = data.index(b"\n", at) + 1
                self.read_header(data[at : end - 1].decode(errors="replace"), line)
                at, line = end, line + 1
                continue
            # The search for one byte is several times quicker, and nearly always the only one.
            end = (data.find(b"#", at) >= 0 and data.find(b"\n#", at) + 1) or len(data)
            rows = block if end - at == len(data) else Block.of(data[at:end], line)
            if self._foreign:
                self.reading.other_records += rows.lines
            else:
                yield from super().feed(rows)
            at, line = end, line + rows.lines

    def read_header(self, text: str, line: int) -> None:
        keyword = re.match(r'"?#(\w*)', text)
        key, value = (keyword[1], text[keyword.end() + 1 :]) if keyword else ("", "")
        if key in ("separator", "unset_field", "path", "fields") or (keyword is None and "orig" in text):
            self.header = [*self.header[-7:], text]
        if key == "separator":
            self._unset, self._path = "-", ""
            if spelt := re.match(r"\\x(?!0[0aAdD])([0-7][0-9a-fA-F])|(?!\\x)[!-~]", value):
                self._separator = chr(int(spelt[1], 16)) if spelt[1] else spelt[0]
        elif key == "unset_field":
            self._unset = value.strip(_SEPARATORS)
        elif key == "path":
            self._path = value.strip(_SEPARATORS)
        elif key == "fields":
            self._separator = (text.lstrip('"') + "\t")[len("#fields")]
            if not self._separator.isascii() or self._separator in '\0\r"':
                raise InputError(f"{self.name}:{line}: {self._separator!r} can't separate columns")
            self._padded = _PADDING.decode() in value
            self._quoted = self._separator in ",;"
            self._set_names(value.replace(_PADDING.decode(), self._separator).split(self._separator), line)
        elif (
            keyword and self._names and text.count(self._separator) >= len(self._names) - 1 and key != "types"
        ):
            self.skip(line, "the row starts with #, as a spreadsheet's error does")
        elif keyword is None or (not self._names and "orig" in text):
            separator = max(_SEPARATORS, key=text.count)
            names = next(
                csv.reader([text.lstrip("#").replace("\r", " ")[:_LONGEST_HEADER]], delimiter=separator), []
            )
            if sum(columns.canonical(name) in columns.TYPES for name in names) >= 3:
                self._separator, self._quoted, self._padded = separator, True, False
                self._set_names(names, line)
            elif line > _MOST_TITLE_LINES or re.match(r"\d{9}", text):
                raise InputError(self._headerless(line))

    def _headerless(self, line: int) -> str:
        return (
            f"{self.name}:{line}: there is no header that names the columns. "
            "Give the log with its #fields line (zeek-cut keeps it with -c), or a CSV with a header row"
        )

    def _side_log(self, names: list[str]) -> SideLog | None:
        return side_logs.side_log(names, self._path) if self.reading.events else None

    def _set_side_names(self, names: list[str], line: int) -> None:
        """A header that is no use costs only its own rows, since flows may follow in the stream."""
        if (log := self._side_log(names)) is None:
            return
        self._ever_side = True
        if lacking := log.missing(names):
            self.skip(line, f"the header of this {log.name} log lacks {', '.join(lacking)}")
        else:
            self._names, self.log, self._foreign = names, log, False

    def _set_names(self, names: list[str], line: int) -> None:
        self._names, self.log = [columns.canonical(name) for name in names], None
        lacking = columns.missing(self._names)
        self._foreign = "conn_state" in lacking and "orig_pkts" in lacking and self._path != "conn"
        self._foreign |= self._path in LOOK_LOGS and not self.of_looks
        if self._foreign:
            kind = f"Zeek's {self._path} log" if self._path else "another kind of table"
            self._refusal = f"{self.name}:{line}: this seems to be {kind}; nidplug reads conn logs"
            self._set_side_names(list(map(side_logs.canonical, names)), line)
            return
        if lacking:
            raise InputError(f"{self.name}:{line}: the header lacks {', '.join(lacking)}")
        # Of two columns that both name the sensor, the first will do.
        single = (name for name in (*columns.TYPES, *columns.LABELS) if name not in segments.COLUMNS)
        if twice := [name for name in single if self._names.count(name) > 1]:
            raise InputError(f"{self.name}:{line}: the header names {', '.join(twice)} more than once")
        self._ever_conn = True

    def table(self, block: Block) -> tuple[pa.Table, Sequence[int]] | None:
        separator = self._separator
        data = block.data.replace(_PADDING, separator.encode()) if self._padded else block.data
        first = block.head.decode(errors="replace")
        if block.lines == 1 and not first.strip(f'{separator}" '):
            return None  # a spreadsheet's empty row
        wanted = self.log.types if self.log else columns.TYPES
        types = {name: wanted[name] for name in self._names if name in wanted}
        if self.reading.details and not self.log:
            types |= {name: columns.DETAILS[name] for name in self._names if name in columns.DETAILS}
        places = [name for name in segments.COLUMNS if name in types]
        types |= dict.fromkeys(places, pa.binary())
        cells = first.split(separator)
        time = "".join(cells[self._names.index("ts") :][:1]).strip('" ')
        if block.lines == 1 and columns.canonical(time) == "ts":
            return None  # the header again, in joined files
        if re.fullmatch(r"[\d.,]+E\+\d+", time):
            raise BadLines(f"ts is {time}: a spreadsheet rounded the times, so export the log again")
        zoned = time.endswith("Z") or bool(re.search(r":\d\d.*[+-]\d\d", time))
        if _ISO_DATE.match(time):
            types["ts"] = columns.ISO_TIME if zoned else pa.timestamp("ns")
        try:
            table = pyarrow.csv.read_csv(
                pa.BufferReader(data),
                pyarrow.csv.ReadOptions(use_threads=False, block_size=len(data), column_names=self._names),
                pyarrow.csv.ParseOptions(delimiter=separator, quote_char='"' if self._quoted else False),
                pyarrow.csv.ConvertOptions(
                    column_types=types,
                    include_columns=list(types),
                    null_values=[self._unset, *_UNSET],
                    strings_can_be_null=True,
                    true_values=["T", "true", "True", "TRUE", "1"],
                    false_values=["F", "false", "False", "FALSE", "0"],
                    decimal_point="," if separator == ";" and "," in time else ".",
                ),
                POOL,
            )
        except pa.ArrowInvalid as error:
            raise BadLines(self._explain(str(error))) from None
        if table.num_rows != block.lines:
            raise BadLines("the line holds a carriage return or an unclosed quote")
        if table["ts"].type == pa.timestamp("ns"):  # zeek-cut -u and ZAT write UTC without saying so
            table = table.set_column(list(types).index("ts"), "ts", table["ts"].cast(columns.ISO_TIME))
        for name in places:
            table = table.set_column(list(types).index(name), name, segments.as_text(table[name]))
        if table["uid"].null_count and block.lines > 1:
            raise BadLines  # narrows down to the line, which may be an empty row
        return table, self.lines_of(block)

    def _explain(self, message: str) -> str:
        if found := re.search(r"Expected (\d+) columns, got (\d+)", message):
            return f"the row has {found[2]} columns, but the header has {found[1]}"
        if found := re.search(r"column #(\d+).*error to (.*)", message, re.DOTALL):
            return f"{self._names[int(found[1])]} is not {found[2].replace('double', 'a number', 1)}"
        return message

    def finish(self) -> Iterator[Flows]:
        if not self._ever_conn and not (self.beside and self._ever_side):
            raise InputError(self._refusal or self._headerless(1))
        return super().finish()
