"""Parses a log whose bytes come in pieces of any size, from a growing file or a socket."""

import time
from collections.abc import Iterator
from typing import Any

from nidplug.errors import InputError
from nidplug.flows import Flows
from nidplug.sources.logs.blocks import Block, Lines
from nidplug.sources.logs.delimited import DelimitedParser
from nidplug.sources.logs.eve import EveParser
from nidplug.sources.logs.forms import parser_for
from nidplug.sources.logs.one_log import is_threads_log
from nidplug.sources.logs.parser import Parser
from nidplug.sources.order import is_newest_first, times_of
from nidplug.sources.reading import Reading

IDLE_SECONDS = 3.0
"""After so long without a byte, flows that wait to be sorted should be flushed."""
PATIENCE = 5000  # EVE records without a flow among them, before saying so


class Feed:
    def __init__(self, name: str, reading: Reading, beside: bool = False) -> None:
        """A log that lies `beside` one of flows may hold only events."""
        self.name, self._reading, self._beside = name, reading, beside
        self.lines = Lines(name, reading)
        self.fed_at = time.monotonic()
        self._parser: Parser | None = None
        self._header: list[str] = []
        self.refused = self._told = self._begun = False
        self.barren = 0
        """Lines before the first flow."""

    def take(self, data: bytes) -> Iterator[Flows]:
        self.fed_at = time.monotonic()
        if self.refused:
            return
        try:
            for at in range(0, len(data), 1 << 16):
                self.lines.add(data[at : at + (1 << 16)])
            yield from self._parse(self.lines.take())
        except InputError as error:
            self.refused = True
            self._reading.skip("no longer reading", str(error))

    def _parse(self, block: Block) -> Iterator[Flows]:
        if not block.data.strip():
            return
        if self._parser is None:
            self._parser = parser_for(block, self.name, self._reading)
            self._parser.beside = self._beside
            if isinstance(self._parser, DelimitedParser):
                for line in self._header:
                    self._parser.read_header(line, 1)
        for batch in self._parser.feed(block):
            if not self._begun and is_newest_first(times_of([batch])):
                advice = "a followed log can't be turned round, so its alerts may be wrong. Use `score`"
                self._reading.warn("order", f"{self.name} is newest first: {advice}")
            self._begun = True
            yield batch
        if not self._parser.flows and not self._told:
            self.barren += block.lines
            patience = PATIENCE if isinstance(self._parser, EveParser) else 20
            if self.barren >= patience and not is_threads_log(self._parser):
                self._told = True
                try:
                    yield from self._parser.finish()
                except InputError as error:
                    self._reading.skip("no flows so far", str(error))

    @property
    def has_flows(self) -> bool:
        return bool(self._parser and self._parser.flows)

    def flush(self) -> Iterator[Flows]:
        """The flows that wait to be sorted."""
        yield from self._parser.flush() if self._parser else ()

    def close(self) -> Iterator[Flows]:
        """Nothing more will come, so a last line with no newline is whole, or never will be."""
        if self.lines.tail:
            yield from self.take(b"\n")
        yield from self.flush()

    @property
    def header(self) -> list[str]:
        return self._parser.header if isinstance(self._parser, DelimitedParser) else self._header

    def succeed(self, before: "Feed") -> None:
        """After copytruncate the writer goes on where it was: in mid-line, and with no new header."""
        self._header, self.lines.tail, before.lines.tail = before.header, before.lines.tail, b""

    def state(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "line": self.lines.number,
            "tail": self.lines.tail.hex(),
            "header": self.header,
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.lines.number, self.lines.tail = int(state["line"]), bytes.fromhex(state["tail"])
        self._header = list(map(str, state["header"]))
