"""Ordinary software that looks like a quiet attack. Each actor takes the logs and a host, and runs throughout."""

from collections.abc import Callable

from nidplug.model import BENIGN
from nidplug_training.simulation.quiet import exchanges, logins, names
from nidplug_training.simulation.quiet.exchanges import NXDOMAIN, Query, Request
from nidplug_training.simulation.quiet.logs import Logs, Truth

_UPDATES = ("ctldl.windowsupdate.com", "update.googleapis.com", "aus5.mozilla.org", "swscan.apple.com")
_TELEMETRY = (
    "v10.events.data.microsoft.com",
    "incoming.telemetry.mozilla.org",
    "api.segment.io",
    "slack.com",
)
_STORAGE = ("content.dropboxapi.com", "www.googleapis.com", "api.onedrive.com", "upload.box.com")


def _moment(logs: Logs) -> float:
    return logs.start + logs.near(logs.span * 0.4, 1)


def _ask(logs: Logs, host: str, behaviour: str, queries: list[Query], domain: str | None = None) -> Truth:
    for query in queries:
        exchanges.lookups(logs, host, [query])
    return logs.truth(BENIGN, behaviour, host, [logs.resolver(host)], [domain], queries[0].ts)


def _poll(logs: Logs, host: str, name: str, period: float, jitter: float, size_jitter: float) -> Truth:
    servers, up, down = [logs.outside() for _ in range(3)], logs.between(300, 4000), logs.between(300, 4000)
    times, server = logs.beats(None, period, jitter), servers[0]
    for ts in times:
        if logs.cached_until.get((host, name), 0) < ts:
            server = logs.one_of(servers)
        exchanges.visit(
            logs, ts, host, name, server, logs.near(up, size_jitter), logs.near(down, size_jitter)
        )
    return logs.truth(BENIGN, "beacon", host, servers, [name], times[0], period, jitter)


def updater(logs: Logs, host: str) -> Truth:
    return _poll(logs, host, logs.one_of(_UPDATES), logs.one_of([300, 900, 1800, 3600]), 0.01, 0.01)


def telemetry(logs: Logs, host: str) -> Truth:
    return _poll(
        logs, host, logs.one_of(_TELEMETRY), logs.one_of([60, 120, 300]), logs.one_of([0.01, 0.3]), 0.6
    )


def monitoring_polls(logs: Logs, host: str) -> Truth:
    """A timer, not a sleep: it never drifts."""
    server, period = logs.neighbour(host), logs.one_of([30, 60, 300])
    for ts in logs.beats(None, period, 0):
        request = Request(
            ts + logs.near(0.01, 1), server, "/metrics", down=logs.near(9000, 0.02), agent="Prometheus/2.53"
        )
        exchanges.http(logs, logs.ends(request.ts, host, server, 9100), [request])
    return logs.truth(BENIGN, "beacon", host, [server], [], logs.start, period, 0)


def monitoring_pings(logs: Logs, host: str) -> Truth:
    server, size = logs.one_of([logs.neighbour(host), logs.outside()]), logs.one_of([32, 56, 56, 1400])
    exchanges.pings(
        logs, host, server, [(ts, size, size) for ts in logs.beats(None, logs.one_of([5, 30, 120]), 0.001)]
    )
    return logs.truth(BENIGN, "icmp_tunnel", host, [server], [], logs.start)


def antivirus_lookups(logs: Logs, host: str) -> Truth:
    """The digest of each file that it meets."""
    domain, qtype = logs.one_of([("avqs.mcafee.com", "A"), ("s.sophosxl.net", "TXT"), ("e5.sk", "TXT")])
    queries = []
    for ts in logs.beats(_moment(logs), logs.between(1, 40), 0.95, 400):
        answer = "127.129.0.128" if qtype == "A" else f"TXT 24 {logs.text(24, names.BASE32)}"
        digest = f"{logs.text(52, names.BASE32)}.{logs.text(26, names.BASE32)}"
        queries.append(Query(ts, f"{digest}.{domain}", [answer], qtype))
    return _ask(logs, host, "dns_tunnel", queries, domain)


def blocklist_lookups(logs: Logs, host: str) -> Truth:
    """A mail server asks about each sender, and few are listed."""
    domain = logs.one_of(["zen.spamhaus.org", "bl.spamcop.net", "b.barracudacentral.org"])
    queries = [
        Query(ts, name, ["127.0.0.2"]) if logs.chance(0.1) else Query(ts, name, rcode=NXDOMAIN)
        for ts in logs.beats(_moment(logs), logs.between(2, 60), 0.95, 400)
        for name in [f"{_reversed(logs.outside())}.{domain}"]
    ]
    return _ask(logs, host, "dns_tunnel", queries, domain)


def _reversed(address: str) -> str:
    return ".".join(reversed(address.split(".")))


def cdn_names(logs: Logs, host: str) -> Truth:
    domain = logs.one_of(
        ["safeframe.googlesyndication.com", "googlevideo.com", "clo.footprintdns.com", "cloudfront.net"]
    )
    servers, times = [], logs.beats(_moment(logs), logs.between(2, 60), 0.95, 200)
    for ts in times:
        servers.append(logs.outside())
        label = "d" + logs.text(13, names.BASE36) if domain == "cloudfront.net" else logs.text(32, names.HEX)
        exchanges.visit(logs, ts, host, f"{label}.{domain}", servers[-1], 900, logs.between(500, 500_000))
    return logs.truth(BENIGN, "dns_tunnel", host, servers, [domain], times[0])


def reverse_lookups(logs: Logs, host: str) -> Truth:
    queries, sixes = [], logs.chance(0.5)
    for ts in logs.beats(_moment(logs), logs.between(0.2, 20), 0.95, 400):
        name = (
            f"{'.'.join(logs.text(32, names.HEX))}.ip6" if sixes else f"{_reversed(logs.outside())}.in-addr"
        )
        answers = [names.rare_name(logs)] if logs.chance(0.4) else []
        queries.append(Query(ts, f"{name}.arpa", answers, "PTR", 0 if answers else NXDOMAIN))
    return _ask(logs, host, "dns_tunnel", queries, "arpa")


def chrome_probes(logs: Logs, host: str) -> Truth:
    """Three random labels at each start and change of network, to learn whether the resolver invents answers."""
    suffix = logs.one_of(["", ".lan", "." + names.rare_domain(logs)])
    queries = [
        Query(ts + 0.002 * probe, logs.text(logs.whole(7, 15)) + suffix, rcode=NXDOMAIN)
        for ts in logs.beats(None, logs.between(200, 2000), 0.9)
        for probe in range(3)
    ]
    return _ask(logs, host, "generated_names", queries)


def search_suffixes(logs: Logs, host: str) -> Truth:
    """Each name is first tried under the site's own domains."""
    domain, queries = names.rare_domain(logs), []
    for ts in logs.beats(_moment(logs), logs.between(2, 60), 0.95, 150):
        name = names.rare_name(logs)
        queries += [Query(ts, f"{name}.corp.{domain}", rcode=NXDOMAIN)]
        queries += [
            Query(ts + 0.05, f"{name}.{domain}", rcode=NXDOMAIN),
            Query(ts + 0.1, name, [logs.outside()]),
        ]
    return _ask(logs, host, "generated_names", queries, domain)


def sync_client(logs: Logs, host: str) -> Truth:
    name, server = logs.one_of(_STORAGE), logs.outside()
    for ts in logs.beats(None, 300, 0.5):
        up = logs.between(1e5, 6e7) if logs.chance(0.1) else logs.near(900, 0.2)
        exchanges.visit(logs, ts, host, name, server, up, 1500, 0.4 + up / 2e6)
    return logs.truth(BENIGN, "upload", host, [server], [name], logs.start)


def backup(logs: Logs, host: str) -> Truth:
    """To a file server of the site's own, or to a well-known service."""
    start, size = _moment(logs), logs.between(2e8, 3e9)
    if logs.chance(0.5):
        server, name = logs.neighbour(host), None
        exchanges.tcp(logs, logs.ends(start, host, server, 445), size, size / 500, size / 3e7, "smb")
    else:
        server, name = logs.outside(), logs.one_of(_STORAGE)
        for ts in logs.beats(start, size / 20 / 5e6, 0.1, 20):
            exchanges.visit(logs, ts, host, name, server, size / 20, 900, size / 20 / 6e6)
    return logs.truth(BENIGN, "upload", host, [server], [name], start)


def expired_password(logs: Logs, host: str) -> Truth:
    """A service that tries its one old password on a timer."""
    server, user, period = logs.neighbour(host), "svc_" + names.words(logs, 1), logs.one_of([60, 300, 900])
    services: list[logins.Service] = ["ntlm", "kerberos", "basic", "ftp", "ssh"]
    service = logs.one_of(services)
    for ts in logs.beats(None, period, 0.005):
        logins.login(logs, ts, host, server, service, user, accepted=False)
    return logs.truth(BENIGN, "guessing", host, [server], [], logs.start, period)


def crawler(logs: Logs, host: str) -> Truth:
    server, name, requests = logs.neighbour(host), names.rare_name(logs), []
    for ts in logs.beats(_moment(logs), logs.between(0.2, 3), 0.5, 500):
        status, size = (404, 270) if logs.chance(0.12) else (200, logs.between(2000, 90_000))
        requests.append(
            Request(ts, name, f"/{names.words(logs, 2, '/')}", down=size, status=status, agent="Wget/1.21")
        )
    logins.browse(logs, host, server, requests, 100)
    return logs.truth(BENIGN, "web_scan", host, [server], [name], requests[0].ts)


def broken_links(logs: Logs, host: str) -> Truth:
    """A page whose pictures have moved, loaded a few times."""
    server, name, start = logs.outside(), names.rare_name(logs), _moment(logs)
    pictures = [f"/images/{names.words(logs, 2, '-')}.png" for _ in range(logs.whole(10, 40))]
    for ts in logs.beats(start, 200, 0.9, 5):
        exchanges.resolve(logs, ts, host, name, server)
        requests = [Request(ts, name, down=24_000)]
        for number, path in enumerate(pictures, 1):
            requests.append(
                Request(
                    ts + 0.03 * number, name, path, down=270, status=404, more={"referrer": f"http://{name}/"}
                )
            )
        logins.browse(logs, host, server, requests, 8)
    return logs.truth(BENIGN, "web_scan", host, [server], [name], start)


LOOKALIKES: tuple[Callable[[Logs, str], Truth], ...] = (
    *(
        updater,
        telemetry,
        monitoring_polls,
        monitoring_pings,
        antivirus_lookups,
        blocklist_lookups,
        cdn_names,
    ),
    *(
        reverse_lookups,
        chrome_probes,
        search_suffixes,
        sync_client,
        backup,
        expired_password,
        crawler,
        broken_links,
    ),
)
