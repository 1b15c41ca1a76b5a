"""What the parsers of text logs share: parse whole blocks, and parse a failing one again without its bad lines."""

from abc import ABC, abstractmethod
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from nidplug.errors import InputError
from nidplug.flows import Flows
from nidplug.sources.logs.blocks import Block
from nidplug.sources.logs.columns import FAULT, to_flows, without_faults
from nidplug.sources.logs.durations import Durations
from nidplug.sources.logs.side_logs import SideLog
from nidplug.sources.looks import is_look_log
from nidplug.sources.reading import MOST_NAMED, Reading

if TYPE_CHECKING:
    from nidplug.sources.logs.mapping import Mapper

GIVE_UP_AFTER = 100  # bad rows at the start of a file, with no good one before them or in their block


class BadLines(Exception):
    """Some lines of a block can't be parsed: those at `places`, if that is known. `reason` tells why for each."""

    def __init__(
        self, text: str, places: NDArray[np.intp] | None = None, reason: Callable[[int], str] | None = None
    ) -> None:
        super().__init__(text)
        self.places, self.reason = places, reason or (lambda _: text)

    def within(self, picked: NDArray[np.intp]) -> "BadLines":
        """For a larger block, in which the lines had these places."""
        if self.places is None:
            return self
        return BadLines(str(self), picked[self.places], lambda at: self.reason(int(picked.searchsorted(at))))


def kind_of(head: bytes) -> str | None:
    """The log that starts with this plain text: "conn", "eve", a side log's name, "open_conn", "conn_long" or None."""
    from nidplug.sources.logs import forms  # which needs every parser

    return forms.kind_of(head)


class Parser(ABC):
    keeps_table = False
    """Whether this parser needs the flows' table, even where no details are wanted."""
    gives_up = True
    """Whether it refuses a file that starts with nothing but bad rows."""

    def __init__(self, name: str, reading: Reading) -> None:
        self.name, self.reading = name, reading
        self.flows = self.event_rows = self.bad_rows = self.last_line = 0
        self.log: SideLog | None = None
        """The side log that the rows at hand are of. None for flows."""
        self.beside = False
        """Whether the file lies beside a log of flows, and so needs none of its own."""
        self.of_looks = is_look_log(Path(name))
        """Whether it is named like open_conn or conn_long. In any other log, such rows are passed over."""
        self.scored_lines = 0
        """Rows up to this line are passed over, since an earlier run has scored them."""
        self.durations = Durations(name, reading)

    @cached_property
    def mapper(self) -> "Mapper":
        from nidplug.sources.logs.mapping import Mapper  # slow to import, and a sensor's own log needs none

        return Mapper(self.name, self.reading, self.durations)

    @property
    def sound_rows(self) -> int:
        return self.flows + self.event_rows

    def _count(self, rows: int) -> None:
        if self.log:
            self.event_rows += rows
        else:
            self.flows += rows

    def lines_of(self, block: Block) -> Sequence[int]:
        """Their numbers in the file."""
        return block.numbers

    def are_empty(self, block: Block) -> NDArray[np.bool_]:
        """The lines that are no rows, and no fault either."""
        return block.hold_only()

    def convert(self, table: pa.Table, reject: Callable[[int, str], None]) -> Flows | None:
        if self.log is None:
            flows = to_flows(
                self.durations.in_seconds(table), reject, self.reading.details or self.keeps_table
            )
            if self.of_looks:
                flows.records["interim"] = True
            return flows or None
        from nidplug.sources.logs.zeek_events import side_events  # slow to import

        return side_events(self.log, table, reject)

    @abstractmethod
    def table(self, block: Block) -> tuple[pa.Table, Sequence[int]] | None:
        """The block's conn rows and which of its `numbers` they have, or None if it has none. Raises BadLines."""

    def feed(self, block: Block) -> Iterator[Flows]:
        """The flows of the next block."""
        parts: list[tuple[pa.Table, Sequence[int]]] = []
        for part in self._tables(block):
            if parts and part[0].schema != parts[0][0].schema:
                yield from self._flows(parts)
                parts = []
            parts.append(part)
        yield from self._flows(parts)

    def in_rows(self, block: Block) -> Iterator[Flows]:
        """As `feed`, for a table's unwrapped rows: in their order, with none held back."""
        self.scored_lines = -1  # they count from 0
        batches = Parser.feed(self, block)
        return (batch.bare if batch.table and not self.reading.details else batch for batch in batches)

    def _tables(
        self, block: Block, numbers: Sequence[int] | None = None
    ) -> Iterator[tuple[pa.Table, Sequence[int]]]:
        if not block.data or block.data.isspace():
            return
        numbers = self.lines_of(block) if numbers is None else numbers
        try:
            part = self.table(block)
        except BadLines as error:
            yield from self._tables_despite(error, block, np.asarray(numbers))
            return
        except pa.ArrowInvalid:
            yield from self._tables_despite(BadLines("the row can't be read"), block, np.asarray(numbers))
            return
        if part is not None:
            table, own = part
            self._count(table.num_rows)
            yield (
                table,
                numbers if len(own) == block.lines else [numbers[at - block.first_line] for at in own],
            )

    def _tables_despite(
        self, error: BadLines, block: Block, numbers: NDArray[np.intp]
    ) -> Iterator[tuple[pa.Table, Sequence[int]]]:
        """Of the other lines. If nothing shows which are bad, each half is tried."""
        blank, bad = self.are_empty(block), np.zeros(block.lines, np.bool_)
        if error.places is not None:
            bad[error.places] = True
        elif block.lines == 1:
            bad[0] = True
        first = np.arange(block.lines) < block.lines // 2
        for kept in (~blank & ~bad,) if (blank | bad).any() else (first, ~first):
            yield from self._tables(block.only(kept), numbers[kept].tolist())
        places = np.flatnonzero(bad & ~blank)
        for place, line in zip(places.tolist(), numbers[places].tolist(), strict=True):
            is_named = self.reading.skipped < MOST_NAMED
            self.skip(line, (error.reason(place) if is_named else str(error))[:200])

    def _flows(self, parts: list[tuple[pa.Table, Sequence[int]]]) -> Iterator[Flows]:
        if not parts:
            return
        lines = parts[0][1] if len(parts) == 1 else [line for _, lines in parts for line in lines]
        table = pa.concat_tables([table for table, _ in parts])
        if known := bisect_right(lines, self.scored_lines):
            self.reading.repeated += 0 if self.log else known
            table, lines = table[known:], lines[known:]
        if not lines:
            return

        self.last_line = max(self.last_line, lines[-1])

        def reject(row: int, reason: str) -> None:
            self._count(-1)
            self.skip(lines[row], reason)

        if FAULT in table.column_names:
            table, kept = without_faults(table, reject)
            lines = [lines[row] for row in kept]
        if lines and (batch := self.convert(table, reject)) is not None:
            yield batch

    def skip(self, line: int, reason: str) -> None:
        self.bad_rows += 1
        if line > self.scored_lines:
            self.reading.skip(f"{self.name}:{line}", reason)
        if self.bad_rows >= GIVE_UP_AFTER and not self.sound_rows and self.gives_up:
            wanted = "sound" if self.beside else "a flow"
            raise InputError(f"{self.name}:{line}: gave up, since no row so far is {wanted}")

    def flush(self) -> Iterator[Flows]:
        """Any flows that were held back."""
        yield from ()

    def finish(self) -> Iterator[Flows]:
        """At the end of the file. Refuses one that had rows, but no flows."""
        if self.bad_rows and not self.flows and not self.beside:
            raise InputError(f"{self.name}: none of its rows is a flow")
        return self.flush()
