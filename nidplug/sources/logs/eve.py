"""Suricata's EVE flow records, brought to the meaning of Zeek's conn rows so that one model serves both."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from nidplug.base.arrays import codes_of, from_numpy, strings, to_numpy
from nidplug.flows import ICMP, ICMP6, PROTOCOLS, STATES, TCP, UDP, UNKNOWN_TRANSPORT, Flows, joined
from nidplug.sources.logs.blocks import Block
from nidplug.sources.logs.columns import ISO_TIME, with_values
from nidplug.sources.logs.eve_counts import drew_only_errors, link_bytes
from nidplug.sources.logs.eve_events import EveEvents, segment_columns
from nidplug.sources.logs.json_lines import (
    ZEEK_KEY,
    EventPicker,
    JsonParser,
    labels_in,
    read_with_optional,
    select_lines,
)
from nidplug.sources.logs.parser import BadLines
from nidplug.sources.logs.payloads import payload_sizes
from nidplug.sources.order import is_newest_first
from nidplug.sources.reading import Reading

SORT_SECONDS, SORT_FLOWS = 30, 1 << 16
"""Suricata writes in its flow table's order. Flows are sorted within each half minute of writing, up to this many."""

_COUNTS = tuple(f"{unit}_{way}" for unit in ("pkts", "bytes") for way in ("toserver", "toclient"))
_FIELDS = {
    "timestamp": ISO_TIME,
    "flow_id": pa.uint64(),
    **dict.fromkeys(("src_ip", "dest_ip", "proto", "app_proto"), pa.string()),
    **dict.fromkeys(("src_port", "dest_port", "icmp_type", "icmp_code"), pa.float64()),
    "vlan": pa.list_(pa.int32()),
    "flow": pa.struct(
        {**dict.fromkeys(_COUNTS, pa.float64()), "start": ISO_TIME, "end": ISO_TIME, "state": pa.string()}
    ),
    "tcp": pa.struct(dict.fromkeys(("tcp_flags_ts", "tcp_flags_tc"), pa.string())),
}
# A record that has lost its type is known by its counts. Alerts have them too.
_FLOW = r'"event_type"\s*:\s*"flow"|[{,]\s*"pkts_toserver"\s*:'
_OTHER_TYPE = r'"event_type"\s*:\s*"(?i:[^f "]|f[^l]|flow[_a-z])'
_FIN, _SYN, _RST, _PSH = 1, 2, 4, 8
_PROTOCOLS = {
    "tcp": TCP,
    "udp": UDP,
    "icmp": ICMP,
    "ipv6-icmp": ICMP6,
    "igmp": 2,
    "gre": 47,
    "esp": 50,
    "sctp": 132,
}
_SERVICES = {"failed": None, "": None, "tls": "ssl", "http2": "http"}
_REPLIES = {8: 0, 0: 8, 13: 14, 14: 13, 128: 129, 129: 128, 133: 134, 134: 133, 135: 136, 136: 135}


def _tcp_state(client: int, server: int, answered: bool) -> str:
    """From the flags that each side ever sent."""
    if not answered:
        return (
            "RSTOS0"
            if client & _SYN and client & _RST
            else "SH"
            if client & _FIN
            else "S0"
            if client & _SYN
            else "OTH"
        )
    if client & _FIN and server & _FIN:
        return "SF"
    if not server & _SYN:
        return "REJ" if client & _SYN and server & _RST else "S0" if client & _SYN and not server else "OTH"
    endings = ((server & _RST, "RSTR"), (client & _RST, "RSTO"), (client & _FIN, "S2"), (server & _FIN, "S3"))
    return next((state for sent, state in endings if sent), "S1")


_TCP_STATES = np.array(
    [STATES.index(_tcp_state(*flags)) for flags in itertools.product(range(8), range(8), (False, True))]
).reshape(8, 8, 2)


def _flags(text: str) -> int:
    try:
        return int(text or "0", 16) & 255
    except ValueError:
        return -1


def _check_flags(texts: pa.Array) -> None:
    if len(bad := np.flatnonzero(codes_of(texts, _flags) < 0)):
        raise BadLines("", bad, lambda at: f"the TCP flags are {texts[at].as_py()[:20]!r}, not hexadecimal")


def _protocol(text: str) -> int:
    return min(int(text[:3]), 255) if text.isdecimal() else _PROTOCOLS.get(text.lower(), UNKNOWN_TRANSPORT)


def _face_the_server(eve: dict[str, pa.Array]) -> None:
    """Where it missed the SYN, Suricata takes the first speaker for the client. Zeek goes by the ports."""
    src_port, dst_port, answers = (
        to_numpy(eve[name], np.float64) for name in ("src_port", "dest_port", "flow.pkts_toclient")
    )
    backwards = (src_port > 0) & (src_port < 1024) & (dst_port >= 1024) & (answers > 0)
    if backwards.any():
        turn = from_numpy(backwards & (codes_of(eve["tcp.tcp_flags_ts"], _flags) & _SYN == 0))
        sides = (("src_ip", "dest_ip"), ("src_port", "dest_port"), ("tcp.tcp_flags_ts", "tcp.tcp_flags_tc"))
        for one, other in (
            *sides,
            *((f"flow.{unit}_toserver", f"flow.{unit}_toclient") for unit in ("pkts", "bytes")),
        ):
            eve[one], eve[other] = (
                pc.if_else(turn, eve[other], eve[one]),
                pc.if_else(turn, eve[one], eve[other]),
            )


def _as_conn(eve: dict[str, pa.Array], layered: NDArray[Any]) -> dict[str, pa.Array]:
    """`layered` is the bytes of each frame below IP."""

    def numbers(name: str, null: float = np.nan) -> NDArray[np.float64]:
        return to_numpy(eve[name], np.float64, null)

    start, end = (to_numpy(eve[f"flow.{name}"], np.int64, -1000) // 1000 for name in ("start", "end"))
    proto = codes_of(eve["proto"], _protocol)
    tcp, icmp = proto == TCP, (proto == ICMP) | (proto == ICMP6)
    client, server = (codes_of(eve[f"tcp.tcp_flags_{way}"], _flags) for way in ("ts", "tc"))
    packets = [numbers(f"flow.pkts_{way}") for way in ("toserver", "toclient")]
    sizes = [
        numbers(f"flow.bytes_{way}") - layered * n
        for way, n in zip(("toserver", "toclient"), packets, strict=True)
    ]
    # A TCP flow is new until its handshake ends, so there the server must have sent no flag either.
    bounced = (proto == UDP) | (tcp & (client & _SYN > 0) & (server == 0))
    bounced &= drew_only_errors(eve, [size / np.fmax(n, 1) for size, n in zip(sizes, packets, strict=True)])
    packets[1], sizes[1] = np.where(bounced, 0, packets[1]), np.where(bounced, 0, sizes[1])
    end = np.where(bounced & (packets[0] == 1), start, end)
    answered = packets[1] > 0
    other = np.where(proto == UDP, np.where(answered, STATES.index("SF"), STATES.index("S0")), 0)
    kind, code = numbers("icmp_type", 0), numbers("icmp_code", 0)
    for request, reply in _REPLIES.items():
        code = np.where(kind == request, reply, code)
    unported = np.where(tcp | (proto == UDP), np.nan, 0)
    found = {
        "duration": np.where(end < 0, np.nan, np.maximum(end - start, 0) / 1e6),
        "id.orig_p": np.where(icmp, kind, np.fmax(numbers("src_port"), unported)),
        "id.resp_p": np.where(icmp, code, np.fmax(numbers("dest_port"), unported)),
        "ip_proto": proto.astype(np.float64),
    }

    pushed, seen = [flags & _PSH > 0 for flags in (client, server)], [client > 0, server > 0]
    payloads = payload_sizes(tcp, eve["src_ip"], packets, sizes, pushed, seen)  # EVE has none
    for side, count, size, payload in zip(("orig", "resp"), packets, sizes, payloads, strict=True):
        found |= {f"{side}_pkts": count, f"{side}_ip_bytes": size, f"{side}_bytes": payload}

    spoken = eve["app_proto"].dictionary_encode(null_encoding="encode")
    services = [_SERVICES.get(name or "", name) or "-" for name in spoken.dictionary.to_pylist()]
    states = np.where(tcp, _TCP_STATES[client & 7, server & 7, answered.view(np.uint8)], other)
    return {name: from_numpy(values) for name, values in found.items()} | {
        "ts": with_values(eve["flow.start"], start / 1e6),
        "uid": eve["flow_id"].cast(pa.string()),
        "id.orig_h": eve["src_ip"],
        "id.resp_h": eve["dest_ip"],
        "proto": strings([PROTOCOLS.get(number, "unknown_transport") for number in range(256)]).take(
            from_numpy(proto)
        ),
        "service": strings(services).take(spoken.indices),
        "conn_state": strings(STATES).take(from_numpy(states)),
    }


class EveParser(JsonParser):
    without_flows = (
        "this EVE log has no flow records. In suricata.yaml, add `- flow` to the `types` of `eve-log`, "
        "and restart Suricata"
    )

    keeps_table = True  # it carries the time of writing
    _flow_mark = b'"event_type":"flow"'
    _guest_mark = b'orig_h"'

    def __init__(self, name: str, reading: Reading) -> None:
        super().__init__(name, reading)
        self.durations.are_seconds = True
        self._held: list[Flows] = []
        self._period = -1
        self._backwards = False
        """Then each half minute is sorted downwards too, and the reader turns the whole log round."""

    def _new_guest(self) -> JsonParser:
        return JsonParser(self.name, self.reading)

    def _are_guests(self, lines: pa.Array) -> pa.Array:
        return pc.and_not(
            pc.match_substring_regex(lines, ZEEK_KEY), pc.match_substring(lines, '"event_type"')
        )

    def _new_picker(self) -> EventPicker:
        return EveEvents(self)

    def _select(self, block: Block) -> tuple[Block, Sequence[int], int]:
        return select_lines(block, _FLOW, _OTHER_TYPE)

    def _read(self, block: Block) -> pa.Table:
        read, optional = read_with_optional(self, block, _FIELDS, {"host": pa.binary()})  # its sensor-name
        read = read.flatten()
        eve = {name: pa.concat_arrays(read[name].chunks) for name in read.column_names}
        for way in ("ts", "tc"):
            _check_flags(eve[f"tcp.tcp_flags_{way}"])
        _face_the_server(eve)
        columns = _as_conn(eve, link_bytes(eve, block))
        columns |= {"timestamp": eve["timestamp"]} | (labels_in(self, block) if self.reading.details else {})
        columns |= segment_columns(eve["vlan"], optional["host"])
        return pa.Table.from_arrays(list(columns.values()), list(columns))

    def _feed_own(self, block: Block) -> Iterator[Flows]:
        for flows in super()._feed_own(block):
            if flows.table is None:  # events, which needn't wait
                yield flows
                continue
            written = to_numpy(pa.concat_arrays(flows.table["timestamp"].chunks), np.int64)
            periods = written // (SORT_SECONDS * 10**9)
            if self._period < 0:
                self._backwards = is_newest_first(np.tile(written / 1e9, (2, 1)))
            flows = (
                replace(flows, table=flows.table.drop_columns("timestamp"))
                if self.reading.details
                else flows.bare
            )
            # A step back by one period is only threads that write side by side.
            edges = [0, *(np.flatnonzero(np.diff(periods)) + 1).tolist(), len(flows)]
            for start, stop in itertools.pairwise(edges):
                if periods[start] - self._period not in (0, 0 if self._backwards else -1):
                    yield from self._held_flows()
                    self._period = int(periods[start])
                while start < stop:
                    room = SORT_FLOWS - sum(map(len, self._held))
                    self._held.append(flows.cut(start, start := min(start + room, stop)))
                    if len(self._held[-1]) == room:
                        yield from self._held_flows()

    def flush(self) -> Iterator[Flows]:
        yield from self._unanswered(np.inf)
        yield from self._held_flows()

    def _unanswered(self, now: float) -> Iterator[Flows]:
        if isinstance(self._picker, EveEvents):
            yield from self._picker.flush(now)

    def _held_flows(self) -> Iterator[Flows]:
        if self._held:
            flows, self._held = joined(self._held), []
            records = flows.records
            yield from self._unanswered((self._period + 1) * SORT_SECONDS)
            order = np.lexsort(
                (records["src_port"], records["dst_port"], records["ts"] + records["duration"])
            )
            yield flows.take(order[::-1].copy() if self._backwards else order)
