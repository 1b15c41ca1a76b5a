"""Data hidden in DNS or ICMP, and malware that generates the names of its servers."""

from typing import Literal

from nidplug.alerts.classes import CONTROL
from nidplug_training.simulation.quiet import exchanges, names
from nidplug_training.simulation.quiet.exchanges import NXDOMAIN, Query
from nidplug_training.simulation.quiet.logs import BASE62, Logs, Truth

# Zeek lower-cases a query, so base64's letters come twice.
_ALPHABETS = {"hex": names.HEX, "base32": names.BASE32, "base64": BASE62.lower() + "-_"}
_LABEL = 63


def dns_tunnel(
    logs: Logs,
    host: str,
    queries: int = 300,
    gap: float = 0.5,
    encoding: Literal["hex", "base32", "base64"] = "hex",
    qtype: Literal["TXT", "NULL", "A", "CNAME"] = "TXT",
    *,
    name: str | None = None,
    length: int | None = None,
    start: float | None = None,
    one_socket: bool = False,
    both_sides: bool = False,
) -> Truth:
    """Queries with up to `length` characters of data each, under the domain `name`.

    With `one_socket` they make one row of conn.log. With `both_sides` the resolver is seen passing each on.
    """
    domain, alphabet = name or names.rare_domain(logs), _ALPHABETS[encoding]
    length, session = length or logs.whole(30, 180), logs.text(4, alphabet)
    times, asked = logs.beats(start, gap, 0.3, queries), []
    for number, ts in enumerate(times):
        size = length if logs.chance(0.8) else logs.whole(8, length)  # the end of a message, or a poll
        data = f"{session}{number % 65536:04x}{logs.text(size, alphabet)}"
        labels = ".".join(data[at : at + _LABEL] for at in range(0, len(data), _LABEL))
        reply = logs.text(logs.whole(18, 60), alphabet)
        answers = {
            "TXT": f"TXT {len(reply)} {reply}",
            "NULL": "<unknown type=10>",
            "CNAME": f"{reply}.{domain}",
        }
        asked.append(Query(ts, f"{labels}.{domain}", [answers.get(qtype) or logs.outside()], qtype, ttl=0))
    unlogged, servers = 90 if qtype == "NULL" else 0, [logs.resolver(host)]
    for some in [asked] if one_socket else ([query] for query in asked):
        exchanges.lookups(logs, host, some, answer_bytes=unlogged)
    if both_sides:
        servers.append(logs.outside())
        for query in asked:
            passed_on = Query(query.ts + 0.001, query.name, query.answers, qtype, ttl=0)
            exchanges.lookups(logs, servers[0], [passed_on], servers[1], unlogged)
    return logs.truth(CONTROL, "dns_tunnel", host, servers, [domain], times[0], gap)


def generated_names(
    logs: Logs,
    host: str,
    family: Literal["random", "hex", "words"] = "random",
    count: int = 100,
    gap: float = 2.0,
    *,
    start: float | None = None,
) -> Truth:
    """A walk down the day's list. Only the last name is registered."""
    suffixes = [logs.one_of(names.SUFFIXES) for _ in range(logs.whole(1, 4))]
    shortest, spread, parts = logs.whole(8, 16), logs.one_of([0, 4, 8]), logs.whole(2, 3)
    times, tried = logs.beats(start, gap, 0.3, count), []
    for ts in times:
        if family == "words":
            label = names.words(logs, parts)
        else:
            size = logs.whole(shortest, shortest + spread)
            label = logs.text(2 * size, names.HEX) if family == "hex" else logs.text(size)
        tried.append(f"{label}.{logs.one_of(suffixes)}")
        query = (
            Query(ts, tried[-1], [logs.outside()])
            if ts == times[-1]
            else Query(ts, tried[-1], rcode=NXDOMAIN)
        )
        exchanges.lookups(logs, host, [query])
    return logs.truth(CONTROL, "generated_names", host, [logs.resolver(host)], tried, times[0])


def icmp_tunnel(
    logs: Logs,
    host: str,
    packets: int = 600,
    gap: float = 1.0,
    *,
    server: str | None = None,
    start: float | None = None,
) -> Truth:
    """Echoes that carry a session: small polls, and data in either direction."""
    server, poll, full = server or logs.outside(), logs.whole(8, 60), logs.whole(500, 1400)
    times, busy = logs.beats(start, gap, 0.9, packets), logs.between(0.15, 0.8)

    def size() -> int:
        return logs.whole(poll, full) if logs.chance(busy) else poll

    exchanges.pings(logs, host, server, [(ts, size(), size()) for ts in times])
    return logs.truth(CONTROL, "icmp_tunnel", host, [server], [], times[0])
