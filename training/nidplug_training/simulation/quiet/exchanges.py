"""The rows that Zeek writes for one exchange of each kind."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from http import HTTPStatus

from nidplug.flows import ICMP, TCP, UDP
from nidplug_training.simulation.quiet.logs import Logs, Row

BROWSER = "Mozilla/5.0 (Windows NT 10.0; Win64; x64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/126.0 Safari/537.36"
QTYPES = {"A": 1, "CNAME": 5, "NULL": 10, "PTR": 12, "MX": 15, "TXT": 16, "AAAA": 28}
NOERROR, NXDOMAIN = 0, 3
_SEGMENT, _CLIENT_HANDSHAKE, _SERVER_HANDSHAKE = 1448, 420, 2300
_HISTORIES = {"SF": "ShADadFf", "RSTO": "ShADadR", "RSTR": "ShADadr"}


@dataclass(frozen=True)
class Query:
    ts: float
    name: str
    answers: Sequence[str] = ()
    qtype: str = "A"
    rcode: int = NOERROR
    ttl: float = 60.0


@dataclass(frozen=True)
class Request:
    """`up` and `down` are the sizes of the two bodies."""

    ts: float
    host: str
    uri: str = "/"
    method: str = "GET"
    up: float = 0
    down: float = 0
    status: int = 200
    agent: str = BROWSER
    more: Row = field(default_factory=dict)
    """Other columns of http.log, such as `username`."""


def _conn(logs: Logs, ends: Row, wait: float, header: int, row: Row) -> None:
    header += 20 if ":" in ends["id.orig_h"] else 0
    for side in ("orig", "resp"):
        row[f"{side}_bytes"] = round(row[f"{side}_bytes"])
        row[f"{side}_ip_bytes"] = row[f"{side}_bytes"] + header * row[f"{side}_pkts"]
        row[f"local_{side}"] = logs.local_flag(ends[f"id.{side}_h"])
    row["missed_bytes"], row["duration"] = 0, float(row["duration"])
    written = ends["ts"] + row["duration"] + wait
    if row["orig_pkts"] + row["resp_pkts"] == 1:
        row["duration"] = row["orig_bytes"] = row["resp_bytes"] = None
    logs.add("conn", written, ends | row)


def tcp(
    logs: Logs,
    ends: Row,
    up: float,
    down: float,
    duration: float,
    service: str | None = None,
    turns: int = 1,
    state: str = "SF",
) -> None:
    sent, received = (max(math.ceil(size / _SEGMENT), turns) if size else 0 for size in (up, down))
    row = {
        "proto": "tcp",
        "ip_proto": TCP,
        "service": service,
        "conn_state": state,
        "history": _HISTORIES[state],
    }
    row |= {"duration": duration, "orig_bytes": up, "orig_pkts": 4 + sent + received // 2}
    _conn(logs, ends, 5, 52, row | {"resp_bytes": down, "resp_pkts": 2 + received + sent // 2})


def udp(
    logs: Logs,
    ends: Row,
    up: float,
    down: float,
    duration: float,
    service: str | None = None,
    packets: int = 1,
) -> None:
    """`up` and `down` are totals. Nothing answers where `down` is 0."""
    row = {"proto": "udp", "ip_proto": UDP, "service": service, "duration": duration, "orig_pkts": packets}
    row |= {"conn_state": "SF" if down else "S0", "history": "Dd" if down else "D", "orig_bytes": up}
    row |= {"resp_bytes": down, "resp_pkts": packets if down else 0}
    _conn(logs, ends, 10 if service == "dns" else 60, 28, row)


def pings(logs: Logs, source: str, destination: str, echoes: Sequence[tuple[float, int, int]]) -> None:
    """Each echo is a time and the payloads of request and reply. Zeek ends a flow after a silent minute."""
    first = 0
    for after in range(1, len(echoes) + 1):
        if after < len(echoes) and echoes[after][0] - echoes[after - 1][0] < 60:
            continue
        times, up, down = zip(*echoes[first:after], strict=True)
        ends = logs.ends(times[0], source, destination, 0) | {"id.orig_p": 8}
        row: Row = {"proto": "icmp", "ip_proto": ICMP, "conn_state": "OTH", "orig_pkts": len(times)}
        row |= {"duration": times[-1] - times[0] + logs.near(0.02, 0.3), "resp_pkts": len(times)}
        _conn(logs, ends, 60, 28, row | {"orig_bytes": sum(up), "resp_bytes": sum(down)})
        first = after


def answer(logs: Logs, ends: Row, query: Query, rtt: float) -> None:
    """A row of dns.log alone."""
    row = ends | {
        "ts": float(query.ts),
        "proto": "udp",
        "trans_id": logs.whole(0, 65535),
        "query": query.name,
    }
    row |= {
        "qclass": 1,
        "qclass_name": "C_INTERNET",
        "qtype": QTYPES[query.qtype],
        "qtype_name": query.qtype,
    }
    row |= {"rcode": query.rcode, "rcode_name": "NXDOMAIN" if query.rcode else "NOERROR", "Z": 0}
    row |= {"AA": False, "TC": False, "RD": True, "RA": bool(query.answers), "rejected": False}
    row |= {"opcode": 0, "opcode_name": "query"}
    if query.answers:
        row |= {
            "rtt": rtt,
            "answers": list(query.answers),
            "TTLs": [float(query.ttl)] * len(query.answers),
        }
    logs.add("dns", query.ts + rtt, row)


def lookups(
    logs: Logs, host: str, queries: Sequence[Query], server: str | None = None, answer_bytes: int = 0
) -> None:
    """Queries from one socket, so one row of conn.log. `answer_bytes` is what a reply holds but the log omits."""
    ends, up, down, rtt = logs.ends(queries[0].ts, host, server or logs.resolver(host), 53), 0, 0, 0.0
    for query in queries:
        rtt, size = logs.near(0.03, 0.6), 18 + len(query.name)
        records = (16 if query.qtype == "A" else 12 + len(text) for text in query.answers)
        up, down = up + size, down + size + (sum(records) or 70) + answer_bytes
        answer(logs, ends, query, rtt)
    udp(logs, ends, up, down, queries[-1].ts - queries[0].ts + rtt, "dns", len(queries))


def resolve(logs: Logs, ts: float, host: str, name: str, address: str, ttl: float = 300.0) -> None:
    """The lookup just before a connection at `ts`, unless the host still knows the answer."""
    if logs.sees_lookups(host) and logs.cached_until.get((host, name), -math.inf) < ts:
        logs.cached_until[host, name] = ts + ttl
        lookups(logs, host, [Query(ts - 0.06, name, [address], ttl=ttl)])


def handshake(logs: Logs, ends: Row, name: str | None) -> None:
    """A row of ssl.log alone."""
    row = ends | {"ts": ends["ts"] + 0.02, "server_name": name, "version": "TLSv13"}
    row |= {"cipher": "TLS_AES_128_GCM_SHA256", "curve": "x25519", "resumed": False}
    logs.add("ssl", ends["ts"] + 0.07, row | {"established": True, "ssl_history": "CsiI"})


def tls(
    logs: Logs, ends: Row, name: str | None, up: float, down: float, duration: float, service: str = "ssl"
) -> None:
    """`up` and `down` come on top of the handshake. `name` is the SNI."""
    handshake(logs, ends, name)
    tcp(logs, ends, up + _CLIENT_HANDSHAKE, down + _SERVER_HANDSHAKE, duration, service, turns=3)


def _request(logs: Logs, ends: Row, depth: int, request: Request) -> None:
    row = ends | {
        "ts": request.ts + 0.02,
        "trans_depth": depth,
        "method": request.method,
        "host": request.host,
    }
    row |= {"uri": request.uri, "version": "1.1", "user_agent": request.agent, "tags": []}
    row |= {"request_body_len": round(request.up), "response_body_len": round(request.down)}
    row |= {"status_code": request.status, "status_msg": HTTPStatus(request.status).phrase}
    logs.add("http", request.ts + 0.06, row | request.more)


def http(logs: Logs, ends: Row, requests: Sequence[Request], cookie_bytes: float = 0) -> None:
    """Requests in one connection."""
    for depth, request in enumerate(requests, 1):
        _request(logs, ends, depth, request)
    up = sum(90 + len(r.host) + len(r.uri) + len(r.agent) + cookie_bytes + r.up for r in requests)
    duration = requests[-1].ts - ends["ts"] + logs.near(0.12, 0.4) + requests[-1].up / 2e6
    tcp(logs, ends, up, sum(160 + request.down for request in requests), duration, "http", len(requests))


def tls_by_proxy(logs: Logs, ends: Row, name: str, up: float, down: float, duration: float) -> None:
    """`ends` are the client and its proxy."""
    more = {"status_msg": "Connection established", "proxied": ["PROXY-CONNECTION -> Keep-Alive"]}
    _request(logs, ends, 1, Request(ends["ts"], name, f"{name}:443", "CONNECT", more=more))
    tls(logs, ends, name, up + 190, down + 39, duration, "http,ssl")


def visit(
    logs: Logs, ts: float, host: str, name: str, server: str, up: float, down: float, duration: float = 0.4
) -> None:
    """A lookup if one is due, then HTTPS."""
    resolve(logs, ts, host, name, server)
    tls(logs, logs.ends(ts, host, server, 443), name, up, down, logs.near(duration, 0.4))
