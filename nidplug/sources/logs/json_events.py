"""The records of Zeek's side logs in JSON, alone or in a stream that mixes logs."""

from collections.abc import Iterable, Iterator, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from nidplug.flows import Flows
from nidplug.sources.logs.blocks import Block
from nidplug.sources.logs.json_lines import read_columns, split_lines
from nidplug.sources.logs.json_text import lines_of
from nidplug.sources.logs.parser import Parser
from nidplug.sources.logs.side_logs import SIDE_LOGS, UNLIKE, SideLog
from nidplug.sources.reading import Reading

_TAG = r'"(_path|@stream)"\s*:\s*"'


def _any_key(keys: Sequence[str]) -> str:
    return rf'[{{,]\s*"({"|".join(keys)})"\s*:'


def _tagged(logs: Iterable[str]) -> str:
    return f'{_TAG}(json_streaming_)?({"|".join(logs)})"'


_OF_ANY = f"{_tagged(SIDE_LOGS)}|{_any_key([mark for log in SIDE_LOGS.values() for mark in log.marks])}"


class PickedParser(Parser):
    """Parses the lines that are picked out of another parser's blocks."""

    gives_up = False  # the other lines may be sound

    def __init__(self, name: str, reading: Reading, log: SideLog) -> None:
        super().__init__(name, reading)
        self.log = log
        self._numbers: Sequence[int] = range(1 << 62)

    def lines_of(self, block: Block) -> Sequence[int]:
        return self._numbers[block.first_line : block.first_line + block.lines]

    def feed_for(self, owner: Parser, block: Block, numbers: Sequence[int]) -> Iterator[Flows]:
        self._numbers, self.scored_lines, self.event_rows = numbers, owner.scored_lines, 0
        yield from self.feed(block)
        owner.event_rows += self.event_rows
        owner.last_line = max(owner.last_line, self.last_line)


class SideParser(PickedParser):
    def table(self, block: Block) -> tuple[pa.Table, Sequence[int]]:
        assert self.log is not None
        return read_columns(self, block, self.log.types), block.numbers


class JsonEvents:
    """Takes the records that make events out of a parser's blocks."""

    def __init__(self, owner: Parser) -> None:
        self._owner = owner
        self._parsers = [SideParser(owner.name, owner.reading, log) for log in SIDE_LOGS.values()]

    def take(self, block: Block) -> tuple[list[Flows], Block]:
        """Their events, and the block with those lines left blank."""
        events: list[Flows] = []
        # One search spares a conn log with bad lines one for each side log.
        if not self._owner.event_rows and not pc.match_substring_regex(lines_of(block), _OF_ANY).true_count:
            return events, block
        # A log of one kind is then searched only once.
        for parser in sorted(self._parsers, key=lambda parser: not parser.last_line):
            assert parser.log is not None
            picked, numbers, block = split_lines(
                block, _tagged([parser.log.name]), _any_key(parser.log.marks), f"{_TAG}|{_any_key(UNLIKE)}"
            )
            events += parser.feed_for(self._owner, picked, numbers)
            if len(block.data) == block.lines:
                break
        return events, block
