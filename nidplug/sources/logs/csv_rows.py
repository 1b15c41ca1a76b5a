"""The rows under one header, as a table."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from nidplug.base.arrays import from_numpy, string_buffers, to_numpy
from nidplug.sources.logs import columns, grid, segments
from nidplug.sources.logs.blocks import MAX_LINE_BYTES, Block
from nidplug.sources.logs.grid import Grid
from nidplug.sources.logs.parser import BadLines

PADDING = b"   "  # IoT-23 sets its label columns apart with this
_MOST_ROW_LINES = 1000
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")


@dataclass
class Dialect:
    names: tuple[str, ...] = ()
    separator: str = "\t"
    unset: str = "-"
    quoted: bool = False
    padded: bool = False

    def are_empty(self, block: Block) -> NDArray[np.bool_]:
        return block.hold_only(self.separator.encode() + b'"')

    def with_cells_joined(self, block: Block) -> tuple[Block, Block]:
        """Puts a row with line breaks in its cells on its first line, with commas for them: Splunk's lists have them.

        Returns the rows, and the lines of a last one that is still open. A stray quote costs only its own line.
        """
        if not self.quoted or b'"' not in block.data:
            return block, Block(b"", 0, 0)
        data, starts = np.frombuffer(block.data, np.uint8), block.starts
        odd = np.flatnonzero(np.logical_xor.reduceat(data == ord('"'), starts[:-1])).tolist()
        edge = re.escape(self.separator.encode())
        cell = rb'(?:"(?:[^"]++|"")*+"|[^"\n%b]*+)' % edge
        whole_row = re.compile(rb"%b(?:%b%b)*+\r?\n" % (cell, edge, cell))
        is_inside, size, closed = np.zeros(block.lines, np.bool_), len(data), -1
        for first, last in pairwise(odd):
            if first > closed and whole_row.fullmatch(block.data, starts[first], starts[last + 1]):
                is_inside[first:last], closed = True, last
        if odd and odd[-1] > closed and block.lines - odd[-1] < _MOST_ROW_LINES:
            size = starts[odd[-1]] if size - starts[odd[-1]] < MAX_LINE_BYTES else size
        whole, rest = block.split(size) if size < len(data) else (block, Block(b"", 0, 0))
        if closed < 0:
            return whole, rest
        data, ends, is_inside = data[:size].copy(), starts[1 : whole.lines + 1] - 1, is_inside[: whole.lines]
        data[ends[is_inside]], kept = ord(","), np.flatnonzero(~is_inside)
        blanks = np.repeat(ends[kept], np.diff(kept, prepend=-1) - 1)  # so that the lines keep their numbers
        return Block(np.insert(data, blanks, ord("\n")).tobytes(), whole.first_line, whole.lines), rest

    def cut(self, block: Block) -> Grid:
        """Raises BadLines for those that don't fit the header."""
        data = block.data.replace(PADDING, self.separator.encode()) if self.padded else block.data
        data = data.replace(b"\r\n", b"\n") if b"\r" in data else data  # some programs double the CR
        if self.unset not in ("-", "", "(empty)"):
            edge, word = (re.escape(text.encode()) for text in (self.separator, self.unset))
            data = re.sub(rb"(?<![^%b\n])%b(?![^%b\n])" % (edge, word, edge), b"-", data)
        cells, width = Grid(data, block.lines, self.separator, self.quoted), len(self.names)

        def reason(place: int) -> str:
            if cells.unclosed[place]:
                return "the line holds an unclosed quote"
            return f"the row has {cells.widths[place]} columns, but the header has {width}"

        if (bad := cells.unclosed | (cells.widths != width)).any():
            raise BadLines("the row doesn't fit the header", np.flatnonzero(bad), reason)
        return cells

    def _is_spaced(self, data: bytes) -> bool:
        marks = (self.separator.encode(), b'"')
        return (
            self.quoted and b" " in data and any(mark + b" " in data or b" " + mark in data for mark in marks)
        )

    def typed(
        self, block: Block, cells: Grid, places: Mapping[str, int], wanted: Mapping[str, pa.DataType]
    ) -> pa.Table | None:
        """The quick way, for values as Zeek spells them. None if any is spelt otherwise."""
        if self._is_spaced(block.data):
            return None
        names = [name for name in wanted if name in places]
        read = cells.columns([(places[name], _spelling(name, wanted[name])) for name in names])
        found = dict(zip(names, read, strict=True))
        try:
            for name, column in found.items():
                if column is None:
                    found[name] = _cast(name, cells.columns([(places[name], grid.TEXT)])[0], wanted[name])
                elif name in segments.COLUMNS:
                    found[name] = segments.as_text(column)
                elif wanted[name] == pa.string():
                    is_ascii = string_buffers(column)[1].max(initial=0) < 128
                    found[name] = column.view(pa.string()) if is_ascii else column.cast(pa.string())
        except ValueError:
            return None
        table = pa.Table.from_arrays(list(found.values()), names)
        return None if table["ts"].null_count else table

    def texts(
        self, block: Block, cells: Grid, places: Sequence[int]
    ) -> tuple[dict[int, pa.Array], list[int]]:
        """These columns, and the places in the block of their rows. Empty rows and repeated headers are left out."""
        from nidplug.sources.logs.cells import among, trimmed  # slow to import

        if not len(rows := np.flatnonzero(~self.are_empty(block))):
            return {}, []
        cells.keep(rows)
        found: list[pa.Array] = cells.columns([(place, grid.TEXT) for place in places])
        if (repeated := among(found[0], [self.names[places[0]]])).any():
            rows, found = rows[~repeated], [column.filter(from_numpy(~repeated)) for column in found]
        if self._is_spaced(block.data):
            found = list(map(trimmed, found))
        return dict(zip(places, found, strict=True)), rows.tolist()


def _spelling(name: str, kind: pa.DataType) -> int:
    if kind == pa.float64():  # as a decimal, a port that a spreadsheet saved as 40.000 would pass for 40
        return grid.DECIMAL if name in columns.FRACTIONAL else grid.WHOLE
    return grid.FLAG if kind == pa.bool_() else grid.TEXT


def _cast(name: str, texts: pa.Array, kind: pa.DataType) -> pa.Array:
    """For what other programs print plainly: signs, exponents, `true`, ISO times. Else raises ValueError."""
    texts = texts.cast(pa.string())
    if b"E+" in string_buffers(texts)[1].tobytes():
        raise ValueError("a spreadsheet has rounded it")
    if name == "ts" and _ISO_DATE.match(time := texts[0].as_py() or ""):
        # zeek-cut -u and ZAT write UTC without saying so.
        zoned = time.endswith("Z") or re.search(r":\d\d.*[+-]\d\d", time)
        return texts.cast(columns.ISO_TIME if zoned else pa.timestamp("ns")).view(columns.ISO_TIME)
    if _spelling(name, kind) == grid.WHOLE:
        whole = texts.cast(pa.int64())
        return columns.with_values(whole, to_numpy(whole, np.int64).astype(np.float64))
    return texts.cast(kind)
