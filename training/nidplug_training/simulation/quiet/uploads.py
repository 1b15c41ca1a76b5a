"""Stolen data on its way out."""

from typing import Literal

from nidplug.alerts.classes import EXFILTRATION
from nidplug_training.simulation.quiet import exchanges
from nidplug_training.simulation.quiet.exchanges import Request
from nidplug_training.simulation.quiet.logs import Logs, Truth


def upload(
    logs: Logs,
    host: str,
    megabytes: float = 28,
    flows: int = 1,
    over: Literal["tls", "http", "tcp"] = "tcp",
    *,
    name: str | None = None,
    server: str | None = None,
    port: int | None = None,
    gap: float = 20.0,
    start: float | None = None,
) -> Truth:
    """To a bare address, unless it has a `name`. The parts go one after another, `gap` seconds apart."""
    server, part = server or logs.outside(), megabytes * 1e6 / flows
    port, duration = port or {"tls": 443, "http": 80, "tcp": 8080}[over], part / logs.between(3e5, 5e6)
    times = logs.beats(logs.start + logs.span / 2 if start is None else start, duration + gap, 0.2, flows)
    for ts in times:
        if name:
            exchanges.resolve(logs, ts, host, name, server)
        ends = logs.ends(ts, host, server, port)
        if over == "http":
            exchanges.http(
                logs, ends, [Request(ts, name or server, "/upload", "POST", part, 20, agent="curl/8.4.0")]
            )
        elif over == "tls":
            exchanges.tls(logs, ends, name, part, 300, duration)
        else:
            exchanges.tcp(logs, ends, part, 0, duration)
    return logs.truth(EXFILTRATION, "upload", host, [server], [name], times[0])
