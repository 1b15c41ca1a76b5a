"""Suricata's dns, tls, quic and http records, brought to the normal form of events."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nidplug.base.arrays import codes_of, from_numpy, strings, to_numpy
from nidplug.base.padded import digests
from nidplug.base.slots import digest
from nidplug.events import EVENT, NO_CODE
from nidplug.flows import Flows, Records
from nidplug.sources.logs import segments
from nidplug.sources.logs.blocks import Block
from nidplug.sources.logs.columns import ISO_TIME
from nidplug.sources.logs.events import Columns, flags, matches, to_events
from nidplug.sources.logs.json_events import PickedParser
from nidplug.sources.logs.json_lines import read_with_optional, split_lines
from nidplug.sources.logs.parser import Parser
from nidplug.sources.logs.side_logs import SIDE_LOGS
from nidplug.sources.logs.zeek_events import with_commas

_ANSWER_SECONDS, _MOST_UNANSWERED = 10.0, 1 << 14
_TEXT, _WORD, _NUMBER = pa.binary(), pa.string(), pa.float64()
_ENDS = {
    "timestamp": ISO_TIME,
    "flow_id": pa.uint64(),
    **dict.fromkeys(("src_ip", "dest_ip", "proto"), _WORD),
    **dict.fromkeys(("src_port", "dest_port", "tx_id"), _NUMBER),
    "vlan": pa.list_(pa.int32()),
}
_QUESTION = {"rrname": _TEXT, "rrtype": _WORD}
_HELLO = {"sni": _TEXT, "ja3": pa.struct({"hash": _TEXT}), "ja4": _TEXT}
_FIELDS = {
    "dns": {
        **_QUESTION,
        "type": _WORD,
        "id": _NUMBER,
        "rcode": _WORD,
        "queries": pa.list_(pa.struct(_QUESTION)),  # version 3
        "answers": pa.list_(pa.struct({"rdata": _TEXT})),
        "grouped": pa.struct(dict.fromkeys(("A", "AAAA"), pa.list_(_TEXT))),
    },
    "tls": _HELLO | dict.fromkeys(("subject", "issuerdn"), _TEXT),
    "quic": _HELLO,
    "http": {
        **dict.fromkeys(("hostname", "url", "http_user_agent"), _TEXT),
        **dict.fromkeys(("http_port", "status", "length"), _NUMBER),
        "http_method": _WORD,
    },
}
_RCODES = (
    "NOERROR",
    "FORMERR",
    "SERVFAIL",
    "NXDOMAIN",
    "NOTIMP",
    "REFUSED",
    "YXDOMAIN",
    "YXRRSET",
    "NXRRSET",
)
_OTHER_RCODE = 15


def _element(lists: pa.ListArray, place: int) -> pa.Array:
    """Unset where a list is shorter."""
    offsets = to_numpy(lists.offsets, np.int32)
    has_one = np.diff(offsets) > place
    if not has_one.any():
        return pa.nulls(len(lists), lists.type.value_type)
    return pc.if_else(
        from_numpy(has_one), lists.values.take(from_numpy(np.where(has_one, offsets[:-1] + place, 0))), None
    )


def segment_columns(vlans: pa.ListArray, host: pa.Array) -> dict[str, pa.Array]:
    tags = enumerate(("vlan", "inner_vlan"))
    return {name: segments.as_text(_element(vlans, depth)) for depth, name in tags} | {"sensor": host}


def _of_each(lists: pa.ListArray, key: str) -> pa.Array:
    """Lists of objects as lists of their values for one key. Objects without it are left out."""
    values = pc.struct_field(lists.values, key)
    kept = np.concatenate([[0], np.cumsum(flags(values.is_valid()))]) if len(values) else np.zeros(1)
    offsets = kept[to_numpy(lists.offsets, np.int32)].astype(np.int32)
    return pa.ListArray.from_arrays(from_numpy(offsets), values.drop_null())


def _rcode(text: str) -> int:
    return _RCODES.index(text) if text in _RCODES else _OTHER_RCODE if text else 0


def _dns(eve: Columns) -> Columns:
    name, verb = (
        pc.coalesce(eve[f"dns.{key}"], _element(_of_each(eve["dns.queries"], key), 0)) for key in _QUESTION
    )
    is_answer = matches(eve["dns.type"], "^(answer|response)$")
    answers = with_commas(_of_each(eve["dns.answers"], "rdata"))
    grouped = pc.coalesce(*(with_commas(eve[f"dns.grouped.{kind}"]) for kind in ("A", "AAAA")))
    return {
        "name": name,
        "verb": verb,
        "code": from_numpy(np.where(is_answer, codes_of(eve["dns.rcode"], _rcode), np.nan)),
        "answers": pc.if_else(eve["dns.answers"].is_valid(), answers, grouped),
        "depth": eve["dns.id"],  # only until the answer is paired with its query
    }


def _hello(eve: Columns, key: str) -> Columns:
    return {"name": eve[f"{key}.sni"], "fingerprint": pc.coalesce(eve[f"{key}.ja4"], eve[f"{key}.ja3.hash"])}


def _tls(eve: Columns) -> Columns:
    issuer = eve["tls.issuerdn"]
    return {**_hello(eve, "tls"), "agent": issuer, "untrusted": pc.equal(eve["tls.subject"], issuer)}


def _http(eve: Columns) -> Columns:
    host, port = eve["http.hostname"], eve["http.http_port"].cast(pa.int64(), safe=False).cast(_WORD)
    with_port = pc.binary_join_element_wise(host, port.cast(_TEXT), strings([":"]).cast(_TEXT)[0])
    # Without `extended`, there is no method. Only CONNECT has a host and port for its URI.
    connects = from_numpy(matches(eve["http.url"], r"^[^/]+:\d+$"))
    return {
        "name": pc.coalesce(with_port, host),
        "verb": pc.if_else(connects, strings(["CONNECT"])[0], eve["http.http_method"]),
        "uri": eve["http.url"],
        "code": eve["http.status"],
        "received": eve["http.length"],
        "agent": eve["http.http_user_agent"],
        "depth": from_numpy(to_numpy(eve["tx_id"], np.float64) + 1),
    }


_NORMAL_FORMS: dict[str, Callable[[Columns], Columns]] = {
    "dns": _dns,
    "tls": _tls,
    "quic": lambda eve: _hello(eve, "quic"),
    "http": _http,
}


def _ends(eve: Columns) -> Columns:
    """The client comes first, though some versions give an answer in the direction of its packet."""
    src_port, dst_port = (to_numpy(eve[name], np.float64) for name in ("src_port", "dest_port"))
    turn = from_numpy((src_port < 1024) & (dst_port >= 1024) & (dst_port != 5353))
    found = {"ts": eve["timestamp"], "uid": eve["flow_id"].cast(_WORD), "proto": eve["proto"]}
    for letter, key in (("h", "ip"), ("p", "port")):
        src, dst = eve[f"src_{key}"], eve[f"dest_{key}"]
        found[f"id.orig_{letter}"] = pc.if_else(turn, dst, src)
        found[f"id.resp_{letter}"] = pc.if_else(turn, src, dst)
    return found


class _RecordParser(PickedParser):
    def __init__(self, owner: Parser, kind: str) -> None:
        super().__init__(owner.name, owner.reading, SIDE_LOGS["ssl" if kind == "tls" else kind])
        self.kind = kind

    def table(self, block: Block) -> tuple[pa.Table, Sequence[int]]:
        fields = _ENDS | {self.kind: pa.struct(_FIELDS[self.kind])}
        table, optional = read_with_optional(self, block, fields, {"host": _TEXT})
        return table.flatten().flatten().append_column("host", optional["host"]), block.numbers

    def convert(self, table: pa.Table, reject: Callable[[int, str], None]) -> Flows | None:
        assert self.log is not None
        eve = {name: pa.concat_arrays(table[name].chunks) for name in table.column_names}
        given = {**_ends(eve), **segment_columns(eve["vlan"], eve["host"]), **_NORMAL_FORMS[self.kind](eve)}
        found = to_events(given | {"log": strings([self.log.name])}, reject)
        if self.kind != "quic" or found is None or found.events is None:
            return found
        # There is a record for each packet of a handshake, and only the client's hello names the server.
        hellos = found.events[found.events["name_bytes"] > 0]
        return Flows.of_events(hellos, found.segments) if len(hellos) else None


class EveEvents:
    """Takes the records that make events out of an EVE parser's blocks.

    A lookup is two records. Its answer makes the event, and its query only if no answer comes.
    """

    def __init__(self, owner: Parser) -> None:
        self._owner, self._parsers = owner, [_RecordParser(owner, kind) for kind in _FIELDS]
        self._queries = np.zeros(0, EVENT)
        self._segments: dict[int, str] = {}

    def take(self, block: Block) -> tuple[list[Flows], Block]:
        events: list[Flows] = []
        for parser in self._parsers:
            picked, numbers, block = split_lines(block, rf'"event_type"\s*:\s*"{parser.kind}"')
            for batch in parser.feed_for(self._owner, picked, numbers):
                events += self._paired(batch) if parser.kind == "dns" else [batch]
        return events, block

    def _paired(self, batch: Flows) -> Iterator[Flows]:
        assert batch.events is not None
        self._segments = {**(self._segments if len(self._queries) else {}), **batch.segments}
        rows = np.concatenate([self._queries, batch.events], dtype=EVENT)
        keys, times = (
            digest(digests(rows["uid"].copy()), rows["depth"], rows["whole_name"]),
            rows["flow"]["ts"],
        )
        is_answer = rows["code"] != NO_CODE
        unanswered = ~is_answer & ~np.isin(keys, keys[is_answer])
        waits = unanswered & (np.abs(times[-1] - times) < _ANSWER_SECONDS)
        waits[np.flatnonzero(waits)[:-_MOST_UNANSWERED]] = False
        self._queries = rows.take(np.flatnonzero(waits))
        return self._lookups(rows.take(np.flatnonzero(is_answer | (unanswered & ~waits))))

    def _lookups(self, rows: Records) -> Iterator[Flows]:
        rows["depth"] = 0
        if len(rows):
            yield Flows.of_events(rows, self._segments)

    def flush(self, before: float = np.inf) -> Iterator[Flows]:
        """The queries that still wait for their answers, of those that are overdue at this time."""
        overdue = self._queries["flow"]["ts"] + _ANSWER_SECONDS < before
        rows, self._queries = self._queries[overdue], self._queries[~overdue]
        return self._lookups(rows)
