"""Every kind of attack, with its settings drawn at random. Each actor takes the logs and a host."""

from collections.abc import Callable
from functools import partial
from typing import Any

from nidplug_training.simulation.quiet import logins, names, tunnels, uploads
from nidplug_training.simulation.quiet.beacons import beacon
from nidplug_training.simulation.quiet.logs import Logs, Truth

_CARRIERS = ("tls", "tls", "http")


def _start(logs: Logs) -> float:
    """Within the first third."""
    return logs.start + logs.near(logs.span / 6, 1)


def _beacon(logs: Logs, host: str, **chosen: Any) -> Truth:
    drawn: dict[str, Any] = {
        "period": logs.between(5, 7200),
        "over": logs.one_of(_CARRIERS),
        "start": _start(logs),
    }
    drawn |= {
        "jitter": logs.near(0.25, 1),
        "size_jitter": logs.near(0.25, 1),
        "tasks": logs.one_of([0, 0, 0.03]),
    }
    return beacon(logs, host, **drawn | chosen)


def _raw(logs: Logs, host: str, **chosen: Any) -> Truth:
    return _beacon(
        logs, host, over=logs.one_of(["tcp", "udp"]), naming=logs.one_of(["none", "rare"]), **chosen
    )


def _in_one_connection(logs: Logs, host: str) -> Truth:
    """No server keeps an idle connection for long."""
    return _beacon(logs, host, over="long_http", period=logs.between(5, 120))


def _by_proxy(logs: Logs, host: str, **chosen: Any) -> Truth:
    return _beacon(logs, host, proxy=logs.neighbour(host), **chosen)


def _inside(logs: Logs, host: str, **chosen: Any) -> Truth:
    return _beacon(
        logs,
        host,
        server=logs.neighbour(host),
        naming="none",
        over=logs.one_of([*_CARRIERS, "tcp"]),
        **chosen,
    )


def _rotating(logs: Logs, host: str, **chosen: Any) -> Truth:
    rotation = logs.one_of(["in_turn", "random", "one_after_another"])
    return _beacon(logs, host, servers=logs.whole(2, 6), rotation=rotation, **chosen)


def _restless(logs: Logs, host: str, **chosen: Any) -> Truth:
    pause = logs.between(0.05, 0.3) * logs.span, logs.between(0.02, 0.2) * logs.span
    return _beacon(
        logs, host, pause=pause, change=(logs.between(0.1, 0.5) * logs.span, logs.between(10, 1800)), **chosen
    )


def _dns_tunnel(logs: Logs, host: str, slow: bool) -> Truth:
    queries, gap = (
        (logs.whole(200, 1000), 60.0) if slow else (int(logs.between(100, 3000)), logs.between(0.05, 3))
    )
    drawn: dict[str, Any] = {"encoding": logs.one_of(["hex", "base32", "base64"]), "start": _start(logs)}
    drawn |= {
        "qtype": logs.one_of(["TXT", "NULL", "A", "CNAME"]),
        "one_socket": not slow and logs.chance(0.4),
    }
    both_sides = logs.chance(0.3) and logs.sees_lookups(host) and logs.is_inside(logs.resolver(host))
    return tunnels.dns_tunnel(logs, host, queries, gap, both_sides=both_sides, **drawn)


def _generated(logs: Logs, host: str, families: list[Any]) -> Truth:
    count, gap = int(logs.between(40, 1000)), logs.between(0.1, 30)
    return tunnels.generated_names(logs, host, logs.one_of(families), count, gap, start=_start(logs))


def _icmp_tunnel(logs: Logs, host: str) -> Truth:
    return tunnels.icmp_tunnel(
        logs, host, int(logs.between(200, 5000)), logs.between(0.1, 5), start=_start(logs)
    )


def _upload(logs: Logs, host: str, most_flows: int) -> Truth:
    drawn: dict[str, Any] = {
        "over": logs.one_of(["tls", "http", "tcp"]),
        "port": logs.one_of([None, 8080, 2222]),
    }
    drawn |= {"name": logs.one_of([None, names.rare_name(logs)]), "start": _start(logs) + logs.span / 3}
    flows = logs.whole(1 + most_flows // 10, most_flows)
    return uploads.upload(logs, host, logs.between(20, 1000), flows, gap=logs.between(1, 60), **drawn)


def _guessing(logs: Logs, host: str, services: list[logins.Service]) -> Truth:
    attempts, gap, accounts = int(logs.between(30, 500)), logs.between(0.5, 60), logs.whole(1, 3)
    return logins.guessing(
        logs, host, logs.one_of(services), attempts, gap, accounts=accounts, start=_start(logs)
    )


def _spraying(logs: Logs, host: str) -> Truth:
    services: list[logins.Service] = ["kerberos", "kerberos", "ntlm", "ntlm", "basic", "ftp"]
    accounts, gap = int(logs.between(20, 300)), logs.between(0.2, 60)
    return logins.spraying(logs, host, logs.one_of(services), accounts, gap, start=_start(logs))


def _web_scan(logs: Logs, host: str) -> Truth:
    requests, gap, reuse = int(logs.between(150, 3000)), logs.between(0.02, 3), logs.one_of([1, 20, 100])
    return logins.web_scan(logs, host, requests, gap, per_connection=reuse, start=_start(logs))


ATTACKS: dict[str, Callable[..., Truth]] = {
    "TLS beacon": partial(_beacon, over="tls"),
    "TLS beacon without SNI": partial(_beacon, over="tls", naming="none"),
    "beacon under a shared parent": partial(_beacon, naming="shared"),
    "beacon with a forged name": partial(_beacon, naming="forged"),
    "HTTP beacon": partial(_beacon, over="http"),
    "DNS beacon": partial(_beacon, over="dns"),
    "raw TCP or UDP beacon": _raw,
    "beacon in one connection": _in_one_connection,
    "beacon through a proxy": _by_proxy,
    "beacon to an inside server": _inside,
    "beacon to rotating addresses": partial(_rotating, naming="none"),
    "beacon to one name's addresses": _rotating,
    "beacon to rotating names": partial(_rotating, rotate_names=True),
    "beacon on a one-sided tap": partial(_beacon, one_sided=True),
    "beacon that sleeps and changes": _restless,
    "DNS tunnel": partial(_dns_tunnel, slow=False),
    "DNS tunnel, a query a minute": partial(_dns_tunnel, slow=True),
    "generated names": partial(_generated, families=["random", "hex"]),
    "generated names of words": partial(_generated, families=["words"]),
    "ICMP tunnel": _icmp_tunnel,
    "upload in one flow": partial(_upload, most_flows=1),
    "upload in many flows": partial(_upload, most_flows=100),
    "SSH or FTP guessing": partial(_guessing, services=["ssh", "ftp"]),
    "NTLM or Kerberos guessing": partial(_guessing, services=["ntlm", "kerberos"]),
    "web guessing": partial(_guessing, services=["basic", "form"]),
    "spraying": _spraying,
    "web scan": _web_scan,
}
