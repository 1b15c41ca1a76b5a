"""Zeek's JSON logs, alone or mixed with other logs in one stream."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, Protocol

import numpy as np
import pyarrow as pa

from nidplug.base.arrays import strings, to_numpy
from nidplug.errors import InputError
from nidplug.flows import Flows
from nidplug.sources.logs import columns, foreign, segments, side_logs
from nidplug.sources.logs.blocks import POOL, Block
from nidplug.sources.logs.column_names import CONN, are_zeeks_own
from nidplug.sources.logs.json_text import BARE, are_wrapped, first_record, joined, lines_of
from nidplug.sources.logs.parser import BadLines, Parser
from nidplug.sources.looks import LOOK_LOGS
from nidplug.sources.merge import inserted, joined_logs, places_among
from nidplug.sources.reading import Reading

_CONN_MARKS = r'"(conn_state|orig_ip_bytes)"\s*:|"(_path|@stream)"\s*:\s*"conn"'
_OTHER_PATH = rf'"(_path|@stream)"\s*:\s*"({"|".join(LOOK_LOGS)})"'
# As keys: in a value, which anyone can put there by a DNS query, the quotes would be escaped.
EVE_KEY, ZEEK_KEY = r'[{,]\s*"(event_type|pkts_toserver)"\s*:', r'[{,]\s*"(ts|conn_state|_path)"\s*:'
# Zeek leaves out what is unset, but never these. Without them every flow would look unanswered.
_ALWAYS_COUNTED = ("orig_pkts", "orig_ip_bytes", "resp_pkts", "resp_ip_bytes")
_SEGMENT_KEYS = dict.fromkeys(segments.SENSOR_KEYS, pa.binary()) | dict.fromkeys(
    ("vlan", "inner_vlan"), pa.float64()
)
_BARE = re.compile(BARE.encode())
_OBJECT = r"^\s*(\{.*\})?\s*$"


def read_json(block: Block, fields: dict[str, pa.DataType]) -> pa.Table:
    import pyarrow.json  # a TSV log needs none

    table = pyarrow.json.read_json(
        pa.BufferReader(block.data),
        pyarrow.json.ReadOptions(use_threads=False, block_size=len(block.data) + 1),
        pyarrow.json.ParseOptions(explicit_schema=pa.schema(fields), unexpected_field_behavior="ignore"),
        POOL,
    )
    if table.num_rows != block.lines:
        raise BadLines("a line must hold exactly one JSON object")
    table.validate(full=True)  # Arrow's JSON reader lets broken UTF-8 through
    return table


def read_with_optional(
    parser: Parser, block: Block, fields: dict[str, pa.DataType], optional: dict[str, pa.DataType]
) -> tuple[pa.Table, dict[str, pa.Array]]:
    """EVE's fields, and the `optional` ones as text."""
    with suppress(BadLines, pa.ArrowInvalid):
        table = read_json(block, fields | optional)
        if not table["src_ip"].null_count:
            return table.select(list(fields)), {key: segments.as_text(table[key]) for key in optional}
    from nidplug.sources.logs.json_mapped import mapped_eve  # slow to import

    return mapped_eve(parser, block, fields, tuple(optional))


def read_text(block: Block, key: str) -> pa.Array:
    """One of EVE's keys that is seldom needed."""
    from nidplug.sources.logs.json_mapped import mapped_text  # slow to import

    return mapped_text(block, key)


def _read_plainly(block: Block, first: dict[str, Any], types: dict[str, pa.DataType]) -> pa.Table:
    """The first record shows the spelling and the types."""
    spelt = {side_logs.canonical(key): key for key in first if key.isascii()}
    if isinstance(first.get("ts"), str):
        types = types | {"ts": columns.ISO_TIME}
    if "answers" in types and not isinstance(first.get("answers"), str):
        types = types | {"answers": pa.list_(pa.binary())}
    table = read_json(block, {spelt.get(name, name): kind for name, kind in types.items()} | _SEGMENT_KEYS)
    places = {key: segments.as_text(table[key]) for key in _SEGMENT_KEYS}
    table = table.drop_columns(list(_SEGMENT_KEYS)).rename_columns(list(types))
    sensors = [places.pop(key) for key in segments.SENSOR_KEYS]
    places["sensor"] = min(sensors, key=lambda column: column.null_count)
    for name, column in places.items():
        table = table.append_column(name, column)
    return table


def read_columns(parser: Parser, block: Block, types: dict[str, pa.DataType]) -> pa.Table:
    """The columns of `types` under Zeek's names. Records as Zeek writes them take the quick way."""
    first: dict[str, Any] = {}
    with suppress(BadLines):  # all that are bad are found at once, below
        first = first_record(block)
    log = parser.log.name if parser.log else CONN
    needed = ("ts", "id.orig_h", *(() if parser.log else _ALWAYS_COUNTED))
    if are_zeeks_own(tuple(first), log):
        with suppress(BadLines, pa.ArrowInvalid):
            plain = {name: kind for name, kind in types.items() if name not in segments.COLUMNS}
            table = _read_plainly(block, first, plain)
            # The first record may lack a duration that the others name in their own way.
            is_renamed = (
                not parser.log and table["duration"].null_count == len(table) and b"uration" in block.data
            )
            if not is_renamed and not any(table[name].null_count for name in needed):
                return table
    from nidplug.sources.logs.json_mapped import mapped_zeek  # slow to import

    return mapped_zeek(parser, block, types, log, needed[2:])


def labels_in(parser: Parser, block: Block) -> dict[str, pa.Array]:
    """Those that any of its lines has, as text."""
    if b"label" not in block.data.lower():
        return {}
    from nidplug.sources.logs.json_mapped import mapped_labels  # slow to import

    return mapped_labels(parser, block)


def _picked(block: Block, lines: pa.Array, keep: pa.Array) -> tuple[Block, list[int]]:
    numbers = np.flatnonzero(to_numpy(keep, np.bool_)) + block.first_line
    return Block(joined(lines.filter(keep)), 0, len(numbers)), numbers.tolist()


def _parted(block: Block, lines: pa.Array, chosen: pa.Array) -> tuple[Block, Block]:
    """The block with only the chosen lines, and with only the others. The rest are blank, so numbers hold."""
    import pyarrow.compute as pc

    blank = strings(["\n"]).cast(pa.binary())[0]
    some, others = (joined(pc.if_else(chosen, *pair)) for pair in ((lines, blank), (blank, lines)))
    return Block(some, block.first_line, block.lines), Block(others, block.first_line, block.lines)


def split_lines(
    block: Block, sure: str, likely: str = "", unless: str = ""
) -> tuple[Block, list[int], Block]:
    """The lines that match `sure`, or `likely` but not `unless`; their numbers; and the block with them blank."""
    import pyarrow.compute as pc

    lines = lines_of(block)
    keep = pc.match_substring_regex(lines, f"{sure}|{likely}" if likely else sure)
    if not keep.true_count:
        return Block(b"", 0, 0), [], block
    if likely and (doubted := pc.match_substring_regex(lines, unless)).true_count:
        keep = pc.if_else(doubted, pc.match_substring_regex(lines, sure), keep)
    rest = pc.if_else(keep, strings(["\n"]).cast(pa.binary())[0], lines)
    return *_picked(block, lines, keep), Block(joined(rest), block.first_line, block.lines)


def select_lines(block: Block, wanted: str, unwanted: str | None = None) -> tuple[Block, list[int], int]:
    """The lines that match `wanted`, their numbers, and the count of other records."""
    import pyarrow.compute as pc  # slow to import, and only mixed streams need it

    lines = lines_of(block)
    keep = pc.match_substring_regex(lines, wanted)
    if unwanted:
        keep = pc.and_not(keep, pc.match_substring_regex(lines, unwanted))
    others = lines.filter(pc.invert(keep))
    if pc.match_substring_regex(others, _OBJECT).false_count:
        is_sound = to_numpy(pc.or_(keep, pc.match_substring_regex(lines, _OBJECT)), np.bool_)
        raise BadLines("not a whole JSON object", np.flatnonzero(is_sound == 0))
    return *_picked(block, lines, keep), pc.match_substring(others, "{").true_count


class EventPicker(Protocol):
    def take(self, block: Block) -> tuple[list[Flows], Block]:
        """The events in a block, and the block with their lines left blank."""


class JsonParser(Parser):
    without_flows = (
        "none of its JSON records has a conn_state, so it seems to be another of Zeek's logs; "
        "nidplug reads conn logs"
    )
    _flow_mark = b'"conn_state":'
    _guest_mark = b'"event_type"'
    """Without it, a block has no record of the other sensor."""

    def __init__(self, name: str, reading: Reading) -> None:
        super().__init__(name, reading)
        self._others = 0
        self._picker: EventPicker | None = None
        self._guest: JsonParser | None = None
        """Parses the other sensor's records, in a stream that has both Zeek's and Suricata's."""
        self._counted: tuple[Block | None, int] = None, 0
        """The last block, and its flow marks: counting them twice would slow a plain conn log."""
        self._start = b""
        self._added_lines = 0
        """By searches' answers, whose hits each count as a line."""

    def _new_picker(self) -> EventPicker:
        from nidplug.sources.logs.json_events import JsonEvents  # slow to import

        return JsonEvents(self)

    def _new_guest(self) -> "JsonParser":
        from nidplug.sources.logs.eve import EveParser  # slow to import

        return EveParser(self.name, self.reading)

    def _are_guests(self, lines: pa.Array) -> pa.Array:
        import pyarrow.compute as pc

        return pc.and_not(pc.match_substring_regex(lines, EVE_KEY), pc.match_substring_regex(lines, ZEEK_KEY))

    def feed(self, block: Block) -> Iterator[Flows]:
        if self._added_lines:
            block = replace(block, first_line=block.first_line + self._added_lines)
        self._counted = block, block.data.count(self._flow_mark)
        if is_export := self._may_be_wrapped(block):
            from nidplug.sources.logs.unwrap import unwrapped  # slow to import

            lines_before, block = block.lines, unwrapped(block)
            self._added_lines += block.lines - lines_before
            self._counted = block, block.data.count(self._flow_mark)
        if self._counted[1] != block.lines and (is_export or self._guest_mark in block.data):
            lines = lines_of(block)
            if (are_guests := self._are_guests(lines)).true_count:
                return self._feed_both(*_parted(block, lines, are_guests))
        return self._feed_own(block)

    def _may_be_wrapped(self, block: Block) -> bool:
        if not block.data or (
            self._counted[1] == block.lines and _BARE.match(block.head) and b'"_raw"' not in block.head
        ):
            return False
        return bool(are_wrapped(lines_of(block)).any())

    def _feed_both(self, guests: Block, own: Block) -> Iterator[Flows]:
        """Their flows are merged by time, so none may be held back."""
        guest = self._guest = self._guest or self._new_guest()
        guest.scored_lines, guest.gives_up, guest.flows, guest.event_rows = self.scored_lines, False, 0, 0
        theirs = [*guest._feed_own(guests), *guest._held_flows()]
        self.flows, self.event_rows = self.flows + guest.flows, self.event_rows + guest.event_rows
        self.last_line = max(self.last_line, guest.last_line)
        ours = [*self._feed_own(own), *self._held_flows()]
        yield from (batch for batch in (*ours, *theirs) if batch.events is not None)
        ours, theirs = list(filter(len, ours)), list(filter(len, theirs))
        if ours and theirs and not self.reading.details:  # their tables differ
            flows, others = joined_logs(ours), joined_logs(theirs)
            yield inserted(flows, others, np.maximum.accumulate(places_among(flows, others)))
        else:
            yield from ours + theirs

    def _held_flows(self) -> Iterator[Flows]:
        yield from ()

    def flush(self) -> Iterator[Flows]:
        yield from self._guest.flush() if self._guest else ()

    def _feed_own(self, block: Block) -> Iterator[Flows]:
        counted, marks = self._counted
        if self.reading.events and (block is not counted or marks != block.lines):
            self._picker = self._picker or self._new_picker()
            events, block = self._picker.take(block)
            yield from events
        yield from super().feed(block)

    def _select(self, block: Block) -> tuple[Block, Sequence[int], int]:
        tagged = b'"_path"' in block.head or b'"@stream"' in block.head
        counted, marks = self._counted
        if tagged or (marks if block is counted else block.data.count(self._flow_mark)) != block.lines:
            return select_lines(block, _CONN_MARKS, None if self.of_looks else _OTHER_PATH)
        return block, block.numbers, 0

    def table(self, block: Block) -> tuple[pa.Table, Sequence[int]] | None:
        self._start = self._start or block.data[:4096]
        picked, lines, others = self._select(block)
        try:
            table = self._read(picked) if picked.lines else None
        except BadLines as error:
            raise error.within(np.asarray(lines) - block.first_line) from None
        self._others += others
        self.reading.other_records += others
        return None if table is None else (table, lines)

    def _read(self, block: Block) -> pa.Table:
        details = columns.DETAILS if self.reading.details else {}
        types = {name: kind for name, kind in (columns.TYPES | details).items() if name not in columns.LABELS}
        table = read_columns(self, block, types)
        if self.reading.details:
            labels = labels_in(self, block)
            for name in columns.LABELS:
                table = table.append_column(name, labels.get(name, pa.nulls(len(table), pa.string())))
        return table

    def finish(self) -> Iterator[Flows]:
        wanted = self.sound_rows if self.beside else self.flows
        if (self._others or self.event_rows) and not wanted and not self.bad_rows:
            raise InputError(f"{self.name}: {foreign.in_wrapper(self._start) or self.without_flows}")
        return super().finish()
