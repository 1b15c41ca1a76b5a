"""The rows under one header, as a table."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.csv

from nidplug.base.arrays import from_numpy, to_numpy
from nidplug.sources.logs import columns, segments
from nidplug.sources.logs.blocks import MAX_LINE_BYTES, POOL, Block
from nidplug.sources.logs.json_text import lines_of
from nidplug.sources.logs.parser import BadLines

PADDING = b"   "  # IoT-23 sets its label columns apart with this
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_UNSET = ("-", "", "(empty)")


@dataclass
class Dialect:
    names: tuple[str, ...] = ()
    separator: str = "\t"
    unset: str = "-"
    quoted: bool = False
    padded: bool = False

    def _read(self, block: Block, types: Mapping[int, pa.DataType]) -> pa.Table:
        """The columns at these places."""
        data = block.data.replace(PADDING, self.separator.encode()) if self.padded else block.data
        names = list(map(str, range(len(self.names))))
        try:
            table = pyarrow.csv.read_csv(
                pa.BufferReader(data),
                pyarrow.csv.ReadOptions(use_threads=False, block_size=len(data), column_names=names),
                pyarrow.csv.ParseOptions(delimiter=self.separator, quote_char='"' if self.quoted else False),
                pyarrow.csv.ConvertOptions(
                    column_types={names[place]: kind for place, kind in types.items()},
                    include_columns=[names[place] for place in types],
                    null_values=[self.unset, *_UNSET],
                    strings_can_be_null=True,
                    true_values=["T", "true", "True", "TRUE", "1"],
                    false_values=["F", "false", "False", "FALSE", "0"],
                ),
                POOL,
            )
        except pa.ArrowInvalid as error:
            if found := re.search(r"Expected (\d+) columns, got (\d+)", str(error)):
                raise BadLines(f"the row has {found[2]} columns, but the header has {found[1]}") from None
            raise
        if table.num_rows != block.lines:
            raise BadLines("the line holds a carriage return or an unclosed quote")
        return table.combine_chunks(POOL)

    def _is_respelt(self, data: bytes) -> bool:
        """Whether it has what Arrow would take without complaint, and wrongly."""
        if b"+" in data and b"E+" in data:
            return True
        marks = (self.separator.encode(), b'"')
        return (
            self.quoted and b" " in data and any(mark + b" " in data or b" " + mark in data for mark in marks)
        )

    def typed(
        self, block: Block, places: Mapping[str, int], wanted: Mapping[str, pa.DataType]
    ) -> pa.Table | None:
        """The quick way, for values as Zeek spells them. None if any is spelt otherwise."""
        if self._is_respelt(block.data):
            return None
        # As doubles, a port that a spreadsheet saved as 40.000 would pass for 40.
        types = {
            name: pa.int64() if kind == pa.float64() and name not in columns.FRACTIONAL else kind
            for name, kind in wanted.items()
            if name in places
        }
        types |= {name: pa.binary() for name in segments.COLUMNS if name in types}
        time = "".join(block.head.decode(errors="replace").split(self.separator)[places["ts"] :][:1]).strip(
            '"'
        )
        if _ISO_DATE.match(time):  # zeek-cut -u and ZAT write UTC without saying so
            zoned = time.endswith("Z") or re.search(r":\d\d.*[+-]\d\d", time)
            types["ts"] = columns.ISO_TIME if zoned else pa.timestamp("ns")
        try:
            table = self._read(block, {places[name]: kind for name, kind in types.items()})
        except pa.ArrowInvalid:
            return None
        found = {
            name: _as_wanted(name, column.chunk(0)) for name, column in zip(types, table.columns, strict=True)
        }
        return None if found["ts"].null_count else pa.Table.from_arrays(list(found.values()), list(found))

    def texts(self, block: Block, places: Sequence[int]) -> tuple[dict[int, pa.Array], list[int]]:
        """These columns, and the places in the block of their rows. Empty rows and repeated headers are left out."""
        from nidplug.sources.logs.cells import among, matching, trimmed  # slow to import

        kept = ~matching(lines_of(block), rf'^[\x{ord(self.separator):02x}"\s]*$')
        if not kept.any():
            return {}, []
        table = self._read(block, dict.fromkeys(places, pa.binary()))
        kept &= ~among(table.column(0).chunk(0), [self.names[places[0]]])
        rows = np.flatnonzero(kept)
        found: Iterable[pa.Array] = (column.chunk(0).take(from_numpy(rows)) for column in table.columns)
        if self.quoted and self._is_respelt(block.data):
            found = map(trimmed, found)
        return dict(zip(places, found, strict=True)), rows.tolist()


def _as_wanted(name: str, column: pa.Array) -> pa.Array:
    if name in segments.COLUMNS:
        return segments.as_text(column)
    if column.type == pa.int64():
        return columns.with_values(column, to_numpy(column, np.int64).astype(np.float64))
    return column.view(columns.ISO_TIME) if pa.types.is_timestamp(column.type) else column


def with_cells_joined(block: Block) -> tuple[Block, Block]:
    """Splunk puts each value of a list on a line of its own. Returns the rows on their first lines, and an open one."""
    data = np.frombuffer(block.data, np.uint8).copy()
    ends = np.flatnonzero(data == ord("\n"))
    is_inside = np.searchsorted(np.flatnonzero(data == ord('"')), ends) % 2 == 1
    closed = np.flatnonzero(~is_inside)
    size = int(ends[closed[-1]]) + 1 if len(closed) else 0
    whole, rest = block.split(size)
    if len(rest.data) > MAX_LINE_BYTES:  # a quote that nothing closes
        return block.split(len(block.data))
    data[ends[is_inside]] = ord(",")
    blanks = np.repeat(ends[closed], np.diff(closed, prepend=-1) - 1)
    return Block(np.insert(data[:size], blanks, ord("\n")).tobytes(), whole.first_line, whole.lines), rest
