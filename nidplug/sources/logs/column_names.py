"""The one table of what other programs call Zeek's and Suricata's columns, and of the units that they use.

Case and punctuation never matter, nor does a prefix that only says where a record lay, such as `_source.`.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache

from nidplug.events import LOGS
from nidplug.sources.logs import columns, segments
from nidplug.sources.logs.side_logs import SIDE_LOGS, UNLIKE, canonical

CONN, EVE = "conn", "eve"
_SOURCE = "source.ip source.address src_ip src_ip_zeek src_addr client.ip"
_DESTINATION = "destination.ip destination.address dest_ip dst_ip dest_ip_zeek dst_addr server.ip"
_SOURCE_PORT = "source.port src_port src_port_zeek client.port"
_DESTINATION_PORT = "destination.port dest_port dst_port dest_port_zeek server.port"
_TIME = "@timestamp _time time datetime"
_HELLO = {
    "server_name": "tls.client.server_name destination.domain",
    "ja3": "tls.client.ja3 hash.ja3",
    "ja4": "tls.client.ja4 tls.ja4 hash.ja4",
}
# Each column's other names, best first.
_OF_ALL = {
    "ts": f"event.start {_TIME}",
    "uid": "session_id log.id.uid event.id",
    "id.orig_h": f"orig_h {_SOURCE}",
    "id.resp_h": f"resp_h {_DESTINATION}",
    "id.orig_p": f"orig_p {_SOURCE_PORT} icmp.type",
    "id.resp_p": f"resp_p {_DESTINATION_PORT} icmp.code",
    "proto": "network.transport transport protocol",
    "sensor": " ".join(segments.SENSOR_KEYS),
    "vlan": "network.vlan.id",
    "_path": "@stream event.dataset data_stream.dataset sourcetype",
}
_OF_LOG = {
    CONN: {
        "service": "network.protocol network.application",
        "duration": "duration_s duration_ms duration_us duration_ns event.duration",
        "conn_state": "connection.state network.connection.state",
        "history": "network.connection.history",
        "local_orig": "local.originator",
        "local_resp": "local.responder",
        "missed_bytes": "bytes.missed network.missed_bytes",
        "ip_proto": "network.iana_number",
        "orig_bytes": "client.bytes",
        "resp_bytes": "server.bytes",
        "orig_pkts": "source.packets client.packets src_pkts",
        "resp_pkts": "destination.packets server.packets dst_pkts dest_pkts",
        "orig_ip_bytes": "source.ip_bytes client.ip_bytes src_ip_bytes",
        "resp_ip_bytes": "destination.ip_bytes server.ip_bytes dst_ip_bytes dest_ip_bytes",
        "label": "label_tactic",
    },
    "dns": {
        "query": "question.name query.name dns_query",
        "qtype": "query.type",
        "qtype_name": "question.type query.type_name",
        "rcode_name": "response.code_name response_code",
        "answers": "answers.data resolved_ip answers.name",
    },
    "quic": _HELLO,
    "ssl": _HELLO
    | {
        "subject": "tls.server.subject certificate.subject",
        "issuer": "tls.server.issuer certificate.issuer",
        "established": "tls.established",
    },
    "http": {
        "method": "request.method",
        "host": "extracted_host url.domain virtual_host destination.domain",
        "uri": "url.original",
        "user_agent": "user_agent.original",
        "username": "url.username user.name",
        "request_body_len": "request.body.bytes request.body.length",
        "response_body_len": "response.body.bytes response.body.length",
        "status_code": "response.status_code",
    },
    "ssh": {"auth_attempts": "authentication.attempts", "auth_success": "authentication.success"},
    "ftp": {"user": "user.name", "reply_code": "server.reply_code"},
    "ntlm": {"username": "user.name", "domainname": "ntlm.domain"},
    "kerberos": {"error_msg": "error_message"},
}
_OF_EVE = {
    "event_type": "",
    "timestamp": _TIME,
    "src_ip": _SOURCE,
    "dest_ip": _DESTINATION,
    "src_port": _SOURCE_PORT,
    "dest_port": _DESTINATION_PORT,
    "proto": "network.transport",
    "app_proto": "network.protocol",
    "flow.start": "event.start",
    "flow.end": "event.end",
    "flow.pkts_toserver": "source.packets",
    "flow.pkts_toclient": "destination.packets",
    "flow.bytes_toserver": "source.bytes",
    "flow.bytes_toclient": "destination.bytes",
    "dns.rrname": "dns.question.name",
    "dns.rrtype": "dns.question.type",
    "dns.rcode": "dns.response_code",
    "dns.answers.rdata": "dns.answers.data",
    "tls.sni": "tls.client.server_name",
    "http.hostname": "url.domain",
    "http.url": "url.original",
    "http.http_method": "http.request.method",
    "http.http_user_agent": "user_agent.original",
    "http.status": "http.response.status_code",
    "http.length": "http.response.body.bytes",
}
_PLAIN_BYTES = {"orig": "source.bytes src_bytes", "resp": "destination.bytes dst_bytes dest_bytes"}
"""Payload where IP bytes have a column of their own (Corelight, TON_IoT), and else IP bytes (Filebeat)."""
_TICKS = {"durations": 1.0, "durationms": 1e3, "durationus": 1e6, "durationns": 1e9, "eventduration": 1e9}
_PREFIXES = ("_source", "fields", "result", "json", "data", "zeek", "bro", "corelight", "suricata")
_OWN_PREFIXES = {CONN: (CONN, "connection")}
_LOOKS = re.compile(r"open_conn|conn_long")
RAW = (
    *("_raw", "event.original", "message", "_source", "full_log", "log", "line"),
    *("payload", "value", "event", "raw", "rawdata", "rawmsg", "@message", "@rawstring"),
    *("full_message", "short_message", "syslogmessage", "textpayload", "body"),
)
"""Where a whole record may lie as text, best first."""


@dataclass(frozen=True)
class Layout:
    places: Mapping[str, tuple[int, ...]]
    """By the sensor's name for each column, the columns that may hold it, best first."""
    ticks: float | None = None
    """Of the duration in a second, if its name says."""
    lacks_payload: bool = False
    """Whether the export dropped the payload sizes, so that they must be estimated."""
    none_is_benign: bool = False
    """UWF-ZeekData labels a flow with its tactic, or with `none`."""

    def missing(self) -> list[str]:
        """What a log of flows can't do without."""
        return columns.missing([*self.places, *(("orig_bytes", "resp_bytes") if self.lacks_payload else ())])


def _keys(name: str, log: str) -> Iterator[str]:
    """Its letters and digits, and again without each prefix."""
    parts = name.strip().lower().removesuffix(".keyword").split(".")
    prefixes = (*_PREFIXES, *_OWN_PREFIXES.get(log, (log,)))
    for at, part in enumerate(parts):
        yield columns.key_of("".join(parts[at:]))
        if part not in prefixes:
            break


def _table_of(log: str, more: tuple[str, ...]) -> dict[str, str]:
    if log == EVE:
        return dict.fromkeys(more, "") | _OF_EVE
    side = SIDE_LOGS.get(log)
    own = (*side.own, *side.marks) if side else (*columns.TYPES, *columns.DETAILS)
    return dict.fromkeys((*own, *more), "") | _OF_ALL | _OF_LOG.get(log, {})


@lru_cache(256)
def layout_of(names: tuple[str, ...], log: str = CONN, more: tuple[str, ...] = ()) -> Layout:
    """Where the columns of this log are, among these. `more` are wanted too, by their own names."""
    by_key: dict[str, list[int]] = {}
    for place in sorted(range(len(names)), key=lambda place: names[place].count(".")):
        for key in _keys(names[place], log):
            by_key.setdefault(key, []).append(place)
    if "sourcetype" in by_key:  # Splunk's `host` is the machine that sent the log
        by_key.pop("host", None)

    def find(spellings: str) -> tuple[int, ...]:
        found = (place for name in spellings.split() for place in by_key.get(columns.key_of(name), ()))
        return tuple(dict.fromkeys(found))

    table = _table_of(log, more)
    places = {name: found for name, others in table.items() if (found := find(f"{name} {others}"))}
    if log != CONN:
        return Layout(places)
    lacks_payload = False
    for side, spellings in _PLAIN_BYTES.items():
        if found := find(spellings):
            is_payload = f"{side}_ip_bytes" in places
            places.setdefault(f"{side}_bytes" if is_payload else f"{side}_ip_bytes", found)
            lacks_payload |= f"{side}_bytes" not in places
    if "srcipbytes" in by_key and find("type"):  # TON_IoT's kind of attack
        places.setdefault("detailed_label", find("type"))
    ticks = None
    if find("duration"):
        places["duration"] = find("duration")
    elif key := next((key for key in _TICKS if key in by_key), ""):
        # Security Onion keeps Zeek's seconds under the name that ECS gives to nanoseconds.
        ticks = 1.0 if key == "eventduration" and find("client.ip_bytes") else _TICKS[key]
        places["duration"] = tuple(by_key[key])
    return Layout(places, ticks, lacks_payload, "labeltactic" in by_key)


def are_zeeks_own(names: tuple[str, ...], log: str = CONN) -> bool:
    """Whether these are a record's columns as Zeek names them, but for case and punctuation."""
    layout = layout_of(names, log)
    own = (canonical(names[places[0]]) == name for name, places in layout.places.items() if name != "_path")
    return "id.orig_h" in layout.places and all(own)


def log_named(tag: str) -> str:
    """The log that `zeek.connection`, `bro:dns:json` or `corelight_ssl` names. Empty if none that is read."""
    if look := _LOOKS.search(tag):
        return look[0]
    words = re.split("[^a-z]+", tag.lower().replace("connection", CONN))
    return next((word for word in words if word in (CONN, *LOGS)), "")


def holds_records(names: tuple[str, ...]) -> bool:
    """Whether a table's rows may be wrapped records, or Suricata's."""
    is_eve = "event_type" in layout_of(names, EVE).places and "conn_state" not in layout_of(names).places
    return is_eve or any(name.strip().lower().removeprefix("_source.") in RAW for name in names)


def side_log_of(names: tuple[str, ...]) -> str | None:
    """The side log that has these columns."""
    if "conn_state" in layout_of(names).places or {*UNLIKE} & {*names}:
        return None
    marked = (log for log in SIDE_LOGS.values() if layout_of(names, log.name).places.keys() & log.marks)
    return next((log.name for log in marked), None)
