"""The engine's half of the protocol in zeek_scripts/link.zeek."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from nidplug.alerts.alert import Alert
from nidplug.base.text import printable
from nidplug.errors import InputError
from nidplug.flows import Flows
from nidplug.link import broker
from nidplug.sources.logs.blocks import Block
from nidplug.sources.logs.delimited import DelimitedParser
from nidplug.sources.logs.link_rows import parse_events
from nidplug.sources.reading import Reading

VERSION = 1
HEARTBEAT_TOPIC, FLOWS_TOPIC, ANSWERS_TOPIC = "nidplug.heartbeat", "nidplug.flows.", "nidplug.answers."
_WITHOUT_EVENTS = [bytes, int, bool, int, int, int, int, bytes, bytes]  # as in 0.1.0's scripts and journals
_SIGNATURES = (_WITHOUT_EVENTS, [*_WITHOUT_EVENTS, bytes, bytes])
_MAX_SESSION_BYTES = 512
_ParseRows = Callable[[bytes, bytes, str, Reading], Iterator[Flows]]


def heartbeat(engine_id: str) -> bytes:
    return broker.encode_event("Nidplug::heartbeat", engine_id, VERSION)


@dataclass(frozen=True)
class Batch:
    session: str
    version: int
    offline: bool
    number: int
    answered: int
    oldest: int
    dropped: int
    columns: bytes
    rows: bytes
    event_columns: bytes = b""
    events: bytes = b""

    @classmethod
    def decode(cls, frames: Sequence[bytes]) -> Self:
        if len(frames) != 4 or frames[2] != broker.FORMAT:
            raise broker.MalformedEvent("it is not four frames in broker-bin-v1")
        return cls.of_event(frames[3])

    @classmethod
    def of_event(cls, event: bytes) -> Self:
        name, arguments = broker.decode_event(event)
        if name != b"Nidplug::batch" or [*map(type, arguments)] not in _SIGNATURES or arguments[1] != VERSION:
            raise broker.MalformedEvent(f"it is not a batch of flows in version {VERSION}")
        session = arguments[0]
        if not isinstance(session, bytes) or len(session) > _MAX_SESSION_BYTES:
            raise broker.MalformedEvent("its session's name is too long")
        return cls(session.decode(errors="replace"), *arguments[1:])  # type: ignore[arg-type]


class _Table(NamedTuple):
    """A batch's flows, or its events."""

    batch: Batch
    header: bytes
    rows: bytes


def _parse_flows(header: bytes, rows: bytes, name: str, reading: Reading) -> Iterator[Flows]:
    parser = DelimitedParser(name, reading)
    parser.read_header("#fields\t" + header.decode(errors="replace"), 0)
    yield from parser.finish()  # refuses the columns of another log
    yield from parser.feed(Block.of(rows, 1))


def _parse_together(tables: Sequence[_Table], parse_rows: _ParseRows, reading: Reading) -> Iterator[Flows]:
    """Of tables that share a header. One parse for all of them keeps a busy link cheap."""
    first = tables[0].batch
    rows = b"".join(table.rows if table.rows.endswith(b"\n") else table.rows + b"\n" for table in tables)
    name = f"Zeek {first.session}, from batch {first.number}"
    try:
        if rows.startswith(b"#") or b"\n#" in rows:  # it would change how the next batch is read
            raise InputError(f"{name}: a header line is among its rows")
        yield from parse_rows(tables[0].header, rows, name, reading)
    except InputError as error:  # before any row, so a sound batch among them is still to be had
        if len(tables) == 1:
            reading.skip("dropped", str(error))
        else:
            yield from (flows for table in tables for flows in _parse_together([table], parse_rows, reading))


def parse(batches: Sequence[Batch], reading: Reading) -> Iterator[Flows]:
    """The events of all the batches, then their flows."""
    events = [_Table(batch, batch.event_columns, batch.events) for batch in batches if batch.events]
    flows = [_Table(batch, batch.columns, batch.rows) for batch in batches if batch.rows]
    for tables, parse_rows in ((events, parse_events), (flows, _parse_flows)):
        for _, alike in itertools.groupby(tables, lambda table: table.header):
            yield from _parse_together(list(alike), parse_rows, reading)


def _port(number: int, proto: str) -> str:
    return f"{number}/{proto.removesuffix('_transport')}"


def _record(number: int, alert: Alert) -> list[Any]:
    """The fields of Nidplug::Alert."""
    notice, sample = alert.as_notice, alert.sample
    first_port = _port(sample.dst_port, sample.proto)
    target = notice.dst or ""
    if notice.dst_port is not None:
        port = _port(notice.dst_port, notice.proto or sample.proto)
        target += "" if port == first_port else f" {port}"
    # Zeek suppresses by subject, or offline by id, and a new server, name or behaviour is no repeat.
    subject = printable(" ".join(filter(None, (notice.subject, notice.behaviour, notice.name))))
    server = "" if alert.is_new else printable(f" to {alert.new_peers[0]}")
    return [
        *(number, notice.id + server, notice.note, printable(notice.label), subject + server),
        *(printable(notice.message), f"{notice.last_ts:.6f}", notice.flows),
        *(notice.src or "", target, notice.dst_port is not None),
        *(sample.uid, sample.src, _port(sample.src_port, sample.proto), sample.dst, first_port),
    ]


class Session:
    """One Zeek process. Takes each of its batches once and in order, and keeps its alerts until it has them."""

    def __init__(
        self, name: str, offline: bool, taken: int = 0, unconfirmed: Sequence[list[Any]] = ()
    ) -> None:
        self.name, self.offline, self.taken, self.dropped = name, offline, taken, 0
        self.heard, self._unconfirmed = False, list(unconfirmed)

    def state(self) -> dict[str, Any]:
        """What a checkpoint keeps, as arguments for a new session."""
        return {"taken": self.taken, "unconfirmed": self._unconfirmed}

    def accept(self, batch: Batch) -> bool:
        """False for a repeat, and for a batch after a lost one: Zeek sends both again."""
        self._unconfirmed = [entry for entry in self._unconfirmed if entry[0] > batch.answered]
        if batch.number != max(self.taken + 1, batch.oldest):
            return False
        self.taken = batch.number
        return True

    def hand_over(self, alerts: Sequence[Alert]) -> None:
        self._unconfirmed += [_record(self.taken, alert) for alert in alerts if alert.is_notice]

    def take_over(self, gone: Self) -> None:
        """The alerts that a node which has gone may never have raised."""
        self._unconfirmed += [[self.taken, *record[1:]] for record in gone._unconfirmed]
        gone._unconfirmed = []

    def answer(self) -> bytes:
        return broker.encode_event("Nidplug::answer", self.taken, self._unconfirmed)
