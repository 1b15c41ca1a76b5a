"""Implants that call home: a check-in, a sleep with jitter, and now and then a task and its result."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from nidplug.alerts.classes import CONTROL
from nidplug_training.simulation.quiet import exchanges, names
from nidplug_training.simulation.quiet.exchanges import Query, Request
from nidplug_training.simulation.quiet.logs import Logs, Truth

Carrier = Literal["tls", "http", "long_http", "dns", "tcp", "udp"]
Naming = Literal["rare", "none", "shared", "forged"]
Rotation = Literal["in_turn", "random", "one_after_another"]
_URIS = ("/jquery-3.3.1.min.js", "/api/v1/status", "/news.php", "/pixel.gif", "/updates", "/")
_ONLY_IN_REQUESTS = ("method", "host", "uri", "user_agent")


@dataclass(frozen=True)
class _CheckIn:
    ts: float
    server: str
    name: str | None
    up: float
    down: float


def beacon(
    logs: Logs,
    host: str,
    period: float = 60,
    jitter: float = 0.1,
    over: Carrier = "tls",
    *,
    naming: Naming = "rare",
    name: str | None = None,
    server: str | None = None,
    port: int | None = None,
    start: float | None = None,
    count: int | None = None,
    size_jitter: float | None = None,
    tasks: float = 0.0,
    servers: int = 1,
    rotation: Rotation = "in_turn",
    rotate_names: bool = False,
    proxy: str | None = None,
    one_sided: bool = False,
    pause: tuple[float, float] | None = None,
    change: tuple[float, float] | None = None,
) -> Truth:
    """Calls from `start` until the logs end, or `count` times.

    Gaps lie within `jitter` of the period on either side, and sizes within `size_jitter`, by default the same.
    `tasks` is the share of check-ins that fetch a task. An inside `server` makes it lateral. Several `servers`
    share one name, unless `rotate_names`. A `one_sided` tap sees only the replies. `pause` is the seconds after
    the start and the length of a long sleep; `change` is the seconds after the start and a new period.
    """
    start = logs.start + logs.near(min(period, logs.span) / 2, 1) if start is None else start
    times = list(_times(logs, start, period, jitter, pause, change))[:count]
    addresses = [server or logs.outside(), *(logs.outside() for _ in range(servers - 1))]
    called = [name or _name(logs, naming, over)]
    called += [_name(logs, naming, over) if rotate_names else called[0] for _ in range(servers - 1)]
    size_jitter = jitter if size_jitter is None else size_jitter
    up, down = logs.between(80, 1200), logs.between(40, 3000)
    check_ins, result = [], 0.0
    for number, ts in enumerate(times):
        turns = {"in_turn": number % servers, "one_after_another": number * servers // len(times)}
        which = turns.get(rotation, logs.whole(0, servers - 1))
        task = logs.between(200, 200_000) if logs.chance(tasks) else 0
        sizes = logs.near(up, size_jitter) + result, logs.near(down, size_jitter) + task
        check_ins.append(_CheckIn(ts, addresses[which], called[which], *sizes))
        result = logs.between(200, 100_000) if task else 0

    before = {log: len(rows) for log, rows in logs.rows.items()}
    if over == "dns":
        addresses = [logs.resolver(host)]
        _ask(logs, host, check_ins)
    else:
        usual = {"tls": 443, "http": 80, "long_http": 80}.get(over) or logs.one_of(
            [4444, 8443, 1337, 9001, 5555]
        )
        _call(logs, host, check_ins, over, 3128 if proxy else port or usual, naming != "forged", proxy)
    if one_sided:
        _keep_replies(logs, before)
    return logs.truth(CONTROL, "beacon", host, [proxy] if proxy else addresses, called, start, period, jitter)


def _times(
    logs: Logs,
    start: float,
    period: float,
    jitter: float,
    pause: tuple[float, float] | None,
    change: tuple[float, float] | None,
) -> Iterator[float]:
    now, latency = float(start), logs.between(0.02, 0.4)
    while now < logs.end:
        yield now
        now += logs.near(change[1] if change and now - start >= change[0] else period, jitter)
        now += logs.near(latency, 0.5)  # the sleep begins when the exchange ends
        if pause and now - start >= pause[0]:
            now, pause = now + pause[1], None


def _name(logs: Logs, naming: Naming, over: Carrier) -> str | None:
    if over == "dns":
        return names.rare_domain(logs)
    if naming == "forged":
        return logs.one_of(names.FAMOUS)
    return (
        None if naming == "none" else names.shared_name(logs) if naming == "shared" else names.rare_name(logs)
    )


def _ask(logs: Logs, host: str, check_ins: list[_CheckIn]) -> None:
    """An idle DNS implant asks for its own id, perhaps with a nonce that gets it past caches."""
    implant, nonce = logs.text(8, names.HEX), logs.one_of([0, 4])
    for check_in in check_ins:
        name = f"{logs.text(nonce, names.HEX)}{implant}.{check_in.name}"
        exchanges.lookups(logs, host, [Query(check_in.ts, name, ["0.0.0.0"], ttl=1)])


def _call(
    logs: Logs,
    host: str,
    check_ins: list[_CheckIn],
    over: Carrier,
    port: int,
    looks_up: bool,
    proxy: str | None,
) -> None:
    uri, posts, duration = logs.one_of(_URIS), logs.chance(0.4), logs.between(0.08, 1.5)
    ttl = logs.one_of([60, 300, 3600]) if len({check_in.server for check_in in check_ins}) == 1 else 1

    def request(check_in: _CheckIn) -> Request:
        target, posting = check_in.name or check_in.server, posts or check_in.up > 2000
        path = f"http://{target}{uri}" if proxy else uri
        method, body = ("POST", check_in.up) if posting else ("GET", 0)
        return Request(check_in.ts, target, path, method, body, check_in.down)

    for check_in in check_ins[: 1 if over == "long_http" else None]:
        if check_in.name and looks_up and not proxy:
            exchanges.resolve(logs, check_in.ts, host, check_in.name, check_in.server, ttl)
        ends = logs.ends(check_in.ts, host, proxy or check_in.server, port)
        amounts = check_in.up, check_in.down, logs.near(duration, 0.3)
        if over == "long_http":
            exchanges.http(logs, ends, [request(each) for each in check_ins])
        elif over == "http":
            sent = request(check_in)
            exchanges.http(logs, ends, [sent], cookie_bytes=check_in.up - sent.up)
        elif over == "tls" and proxy:
            exchanges.tls_by_proxy(logs, ends, check_in.name or check_in.server, *amounts)
        elif over == "tls":
            exchanges.tls(logs, ends, check_in.name, *amounts)
        elif over == "tcp":
            exchanges.tcp(logs, ends, *amounts)
        else:
            exchanges.udp(logs, ends, *amounts)


def _keep_replies(logs: Logs, before: dict[str, int]) -> None:
    """Makes the rows added since `before` those of a tap that misses what the host sends."""
    for log, rows in logs.rows.items():
        for _, row in rows[before.get(log, 0) :]:
            if log == "conn":
                replies = "".join(filter(str.islower, row["history"]))
                row |= {"orig_bytes": 0, "orig_pkts": 0, "orig_ip_bytes": 0, "service": None}
                row |= {"conn_state": "SHR", "history": "^" + replies}
            elif log == "http":
                row |= dict.fromkeys(_ONLY_IN_REQUESTS) | {"request_body_len": 0}
            elif log == "ssl":
                row |= {"server_name": None, "established": False, "ssl_history": "si"}
            elif log == "dns":
                row |= dict.fromkeys(("rtt", "qclass", "qclass_name", "qtype", "qtype_name")) | {"RD": False}
