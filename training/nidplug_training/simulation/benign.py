"""Ordinary traffic, above all the kinds that look like attacks."""

import numpy as np

from nidplug.features.per_flow import APPLICATION_PORTS, LOGIN_PORTS, UPKEEP_PORTS
from nidplug.flows import DNS, HTTP, LOGIN, OTHER_SERVICE, TLS, UNIDENTIFIED, Records
from nidplug_training.simulation import shapes
from nidplug_training.simulation.dice import Numbers
from nidplug_training.simulation.scene import Actor, Scene
from nidplug_training.simulation.shapes import STATE


def _web(s: Scene, calls: Records) -> Records:
    count = len(calls)
    sizes = s.around(count, s.between(400, 3000), 0.9), s.around(count, s.between(800, 30_000), 1.8)
    records = s.talk(calls, *sizes, s.around(count, s.between(0.1, 40), 1.6), TLS)
    records["service"][calls["dst_port"] != 443] = HTTP
    unused = s.coins(count, s.one_of([0, 0.05, 0.25]))  # browsers open spare connections
    records[unused] = s.talk(calls, 0, 0, s.around(count, 5, 1), UNIDENTIFIED, 1)[unused]
    quic = s.coins(count, s.one_of([0, 0, 0.3])) & (calls["dst_port"] == 443)
    answer = 900 if s.chance(0.8) else 0
    packets = 3 + s.around(count, 8, 1.2)
    records[quic] = shapes.datagrams(calls, 600, answer, records["duration"], s.one_of([0, TLS]), packets)[
        quic
    ]
    return records


def _lookups(s: Scene, calls: Records, lost: float) -> Records:
    count = len(calls)
    sizes = s.around(count, 110, 0.6)
    answer = np.where(s.coins(count, lost), 0, sizes)
    packets = s.one_of([1, 1, 2]) + np.where(answer == 0, s.one_of([0, 1, 3]), 0)
    return shapes.datagrams(calls, s.around(count, 40, 0.2), answer, s.around(count, 0.02, 1.5), DNS, packets)


def browsing(s: Scene) -> None:
    """A desktop, or many behind a NAT gateway or proxy; at times with no way out."""
    gateway, host = s.chance(0.2), s.actor()
    count = int(s.between(1000, 15_000) if gateway else s.between(15, 1500))
    sites = s.outside(max(count // int(s.between(2, 12)), 3))
    if s.chance(0.5):  # content networks hand out neighbouring addresses
        sites[1::3] = s.neighbours(len(sites[1::3]))
    times = (
        s.paced(count, s.between(0.002, 0.5), 1)
        if gateway
        else s.bursty(count, s.between(1, 300), s.between(2, 40))
    )
    visits = np.repeat(s.favouring(np.arange(len(sites)), count), s.rng.geometric(s.between(0.25, 1), count))[
        :count
    ]
    ports = np.where(s.coins(len(sites), s.rng.random()), 443, 80)[visits]
    calls = s.calls(times, host, sites[visits], ports)
    s.add(s.sometimes_failing(_web(s, calls), s.one_of([0, 0, 0.01, 0.05, 0.3, 1])), examples=100)
    if s.chance(0.7):
        asked = times[s.coins(count, s.between(0.3, 1))] - 0.05
        s.add(_lookups(s, s.calls(asked, host, s.inside(1), 53), s.one_of([0, 0.01, 0.05, 1])), examples=40)


def busy_server(s: Scene) -> None:
    """A web, DNS, mail, file or database server with many clients; at times it goes down."""
    count, server = int(s.between(200, 15_000)), s.actor()
    clients = s.outside(max(int(count / s.between(1.5, 100)), 2))
    times = s.paced(count, 1 / s.between(0.05, 3000), 1)
    port = s.one_of(
        [80, 443, 443, 53, 53, 123, s.one_of(APPLICATION_PORTS), s.one_of(LOGIN_PORTS), s.odd_port()]
    )
    calls = s.calls(times, s.favouring(clients, count), server, port)
    if port == 53:
        records = _lookups(s, calls, s.one_of([0, 0.02, 0.1]))
    elif port == 123:
        calls["src_port"][s.coins(count, 0.5)] = 123
        records = shapes.datagrams(calls, 48, 48, 1e-4, OTHER_SERVICE)
    elif port in (80, 443):
        records = _web(s, calls)
    else:
        sizes = s.around(count, s.between(100, 20_000), 1.2), s.around(count, s.between(200, 50_000), 1.5)
        service = s.one_of([UNIDENTIFIED, TLS, LOGIN if port in LOGIN_PORTS else OTHER_SERVICE])
        records = s.talk(calls, *sizes, s.around(count, s.between(0.01, 100), 1.5), service)
    if port not in (53, 123) and s.chance(0.3) and count / np.ptp(times) < 100:
        down = slice(int(count * s.rng.uniform(0.3, 0.8)), None)
        records = np.concatenate([records[: down.start], s.fail(calls[down])], dtype=records.dtype)
    s.add(records, examples=120)


def resolver(s: Scene) -> None:
    count = int(s.between(30, 10_000))
    servers = s.favouring(s.outside(max(int(count / s.between(1.5, 20)), 4)), count)
    calls = s.calls(s.bursty(count, s.between(0.02, 20), s.between(1, 10)), s.actor(), servers, 53)
    s.add(_lookups(s, calls, s.one_of([0.01, 0.05, 0.2])))


def mail_out(s: Scene) -> None:
    count = int(s.between(20, 3000))
    servers = s.favouring(s.outside(max(count // 3, 3)), count)
    calls = s.calls(s.bursty(count, s.between(0.5, 200), s.between(1, 20)), s.actor(), servers, 25)
    records = s.talk(
        calls, s.around(count, 20_000, 1.8), s.around(count, 2000, 0.6), s.around(count, 2, 1), TLS, 8
    )
    s.add(s.sometimes_failing(records, s.one_of([0, 0.03, 0.15])))


def _usual_service(s: Scene) -> tuple[int, int]:
    return s.one_of(
        [(443, TLS)] * 4
        + [(80, HTTP)] * 2
        + [(s.one_of(APPLICATION_PORTS), kind) for kind in (0, TLS, HTTP, OTHER_SERVICE)]
    )


def _checks(s: Scene, calls: Records, service: int, spread: float) -> Records:
    count, up = len(calls), s.between(500, 6000) if service == TLS else s.between(20, 2000)
    sizes = s.around(count, up, spread), s.around(count, s.between(100, 30_000), spread)
    return s.talk(calls, *sizes, s.around(count, s.between(0.005, 120), s.between(0.02, 1)), service)


def updater(s: Scene) -> None:
    """Update checks, telemetry, mail fetches and cron jobs: periodic, to a usual port."""
    count, (port, service) = int(s.between(8, 500)), _usual_service(s)
    period, jitter = s.between(16, 4000), s.one_of([0.001, 0.02, 0.2, 1])
    if s.chance(0.2):
        port, service, period = s.one_of(LOGIN_PORTS), s.one_of([LOGIN, LOGIN, TLS, 0]), s.between(55, 4000)
        jitter = jitter if period > 280 else s.between(0.001, 0.03)
    servers = s.favouring(s.outside(s.one_of([1, 1, 2, 6])), count)
    calls = s.calls(s.paced(count, period, jitter), s.actor(), servers, port)
    s.add(s.sometimes_failing(_checks(s, calls, service, s.between(0.001, 0.6)), s.one_of([0, 0, 0.05, 0.5])))


def chatty_client(s: Scene) -> None:
    """An API or database client, a video player or a crawler: quick, but uneven in size or in time."""
    count, (port, service) = int(s.between(10, 3000)), _usual_service(s)
    if s.chance(0.2):
        port, service = s.one_of(
            [(s.one_of(LOGIN_PORTS), s.one_of([0, LOGIN])), (s.odd_port(), s.one_of([HTTP, TLS]))]
        )
    gap, steady = s.between(0.01, 20), s.chance(0.35) and port in (80, 443, *APPLICATION_PORTS)
    times = (
        s.paced(count, gap, s.one_of([0.05, 0.3])) if steady else s.bursty(count, gap * 5, s.between(1.5, 12))
    )
    even = not steady and port in (80, 443, *APPLICATION_PORTS) and s.chance(0.5)
    calls = s.calls(times, s.actor(), s.outside(1), port)
    records = _checks(s, calls, service, s.between(0.003, 0.3) if even else s.between(0.5, 2))
    records["service"][s.coins(count, s.one_of([0, 0, 0, 0.1, 0.5, 1]))] = (
        UNIDENTIFIED  # lost packets hide it
    )
    s.add(records)


def domain_member(s: Scene) -> None:
    """Windows at work: bursts of like-sized Kerberos, LDAP, RPC and SMB sessions with a few servers."""
    count, host, servers = int(s.between(20, 1500)), s.actor(), s.inside(s.one_of([1, 2, 4]))
    times = s.bursty(count, s.between(20, 900), s.between(2, 12))
    kinds = [
        (88, OTHER_SERVICE),
        (389, 0),
        (135, OTHER_SERVICE),
        (445, LOGIN),
        (5985, HTTP),
        (49667, OTHER_SERVICE),
    ]
    drawn = s.favouring(s.rng.permutation(len(kinds)), count)
    for kind in np.unique(drawn):
        port, service = kinds[kind]
        calls = s.calls(times[drawn == kind], host, s.favouring(servers, int((drawn == kind).sum())), port)
        s.add(_checks(s, calls, service, s.between(0.1, 1)), examples=15)


def monitoring(s: Scene) -> None:
    """Polls of many hosts, round after round. Most of them answer."""
    hosts, rounds, period = s.inside(int(s.between(3, 200))), int(s.between(3, 40)), s.between(5, 600)
    if s.chance(0.5):
        hosts = s.neighbours(len(hosts))
    offsets = np.sort(s.rng.uniform(0, period * s.one_of([0.01, 0.2, 1]), len(hosts)))
    times = (s.paced(rounds, period, 0.002)[:, None] + offsets).ravel()
    up = np.tile(s.coins(len(hosts), s.rng.uniform(0.8, 1)), rounds)
    calls, kind = s.calls(times, s.actor(), np.tile(hosts, (rounds, 1)), 161), s.rng.random()
    if kind < 0.25:
        s.add(shapes.icmp(calls, 8, 56, up, s.between(1e-3, 5), s.one_of([1, 3, 5])))
    elif kind < 0.5:
        s.add(shapes.datagrams(calls, 50, 90 * up, s.between(1e-3, 2), OTHER_SERVICE, s.between(1, 60)))
    else:
        calls["dst_port"], service = (
            (s.odd_port(), s.one_of([0, HTTP, TLS])) if s.chance(0.3) else _usual_service(s)
        )
        polls = (
            _checks(s, calls, service, s.between(0.01, 0.5))
            if s.chance(0.7)
            else s.talk(calls, 0, 0, 1e-3, 0, 1)
        )
        s.add(np.concatenate([polls[up], s.fail(calls[~up])], dtype=calls.dtype))


def agents(s: Scene) -> None:
    """Many hosts that report to one collector, by TCP or by UDP that is never answered."""
    hosts, rounds = s.inside(int(s.between(6, 400))), int(s.between(3, 40))
    period = s.between(max(5, len(hosts) / 10), 600)
    times = (s.paced(rounds, period, 0.002)[:, None] + s.rng.uniform(0, period, len(hosts))).ravel()
    port, service = (s.odd_port(), s.one_of([0, HTTP, TLS])) if s.chance(0.4) else _usual_service(s)
    calls = s.calls(times, np.tile(hosts, (rounds, 1)), s.inside(1), port)
    if s.chance(0.35):
        calls["dst_port"] = s.one_of([514, 2055, 162, 8125, s.odd_port()])
        packets = np.ceil(s.around(len(calls), s.between(1, 300), 1))
        s.add(
            shapes.datagrams(
                calls, s.around(len(calls), 200, 0.6), 0, packets * 0.1, s.one_of([0, 5]), packets
            )
        )
    else:
        s.add(_checks(s, calls, service, s.between(0.01, 0.8)))


def upkeep(s: Scene) -> None:
    """NTP, DHCP, STUN, VPN keep-alives and a resolver, answered or not."""
    count, port = int(s.between(8, 800)), s.one_of([123, 123, 53, 53, s.one_of(UPKEEP_PORTS)])
    servers = s.outside(s.one_of([1, 1, 2, 4, 12]))
    times = s.paced(count, s.between(1, 1000), s.one_of([0.005, 0.1, 1]))
    calls = s.calls(times, s.actor(), np.resize(servers, (count, 2)), port)
    lost = s.one_of([0, 0, 0.1, 0.6, 1])
    if port == 53:
        s.add(_lookups(s, calls, lost), examples=30)
        return
    if s.chance(0.4):
        calls["src_port"] = port
    size = 48 if port == 123 else s.between(20, 400)
    answer, service = np.where(s.coins(count, lost), 0, size), s.one_of([UNIDENTIFIED, OTHER_SERVICE])
    s.add(
        shapes.datagrams(calls, size, answer, s.between(0.005, 5), service, s.one_of([1, 1, 2, 8])),
        examples=30,
    )


def discovery(s: Scene) -> None:
    """Broadcasts, and the unicast answers that arrive at ever new ports."""
    count, host = int(s.between(10, 1500)), s.actor()
    port = s.one_of([137, 138, 1900, 5353, 5355, 67, 3702, s.odd_port(), s.odd_port()])
    times = s.paced(count, s.between(0.3, 300), s.one_of([0.01, 1]))
    senders = s.favouring(s.inside(s.one_of([1, 1, 20, 200])), count)
    calls, packets = s.calls(times, senders, s.group(), port), s.one_of([1, 2, 4, 20])
    if s.chance(0.5):
        calls["src_port"] = port
    size = s.around(count, s.between(20, 500), s.one_of([0, 0.4]))
    s.add(
        shapes.datagrams(calls, size, 0, packets * 0.7, s.one_of([0, DNS, OTHER_SERVICE]), packets),
        examples=30,
    )
    if s.chance(0.5):
        times = s.paced(count, s.between(3, 300), s.one_of([0.01, 1]))
        answers = s.calls(times, s.inside(1), host, s.rng.integers(32768, 65536, count))
        if s.chance(0.6):
            answers["src_port"] = s.one_of([1900, 3702, 137, 53, 5353])
        s.add(shapes.datagrams(answers, s.between(100, 700), 0, 1, packets=s.one_of([1, 2, 4])), examples=30)


def service_down(s: Scene) -> None:
    """A client that keeps trying a usual port that is down or firewalled."""
    count = int(s.between(8, 800))
    port = s.one_of(
        [443, 443, 80, s.one_of(APPLICATION_PORTS), s.one_of(APPLICATION_PORTS), s.one_of(LOGIN_PORTS)]
    )
    servers = np.resize(s.outside(s.one_of([1, 1, 1, 2, 4, 8])), (count, 2))
    times = s.paced(count, s.between(0.3, 900), s.one_of([0.005, 0.2, 1]))
    s.add(s.fail(s.calls(times, s.actor(), servers, port)))


def transfers(s: Scene) -> None:
    """Backups, downloads, calls, games, shells and push channels: large or long."""
    for _ in range(10):
        count, kind = s.one_of([1, 1, 2, 6]), s.rng.random()
        port, service = s.one_of(
            [(443, TLS), (443, TLS), (80, HTTP), (22, LOGIN), (445, LOGIN), _usual_service(s)]
        )
        size, seconds = s.around(count, s.between(1e5, 2e10), 0.5), s.around(count, s.between(5, 80_000), 0.3)
        calls = s.calls(s.paced(count, s.between(10, 3000), 1) - seconds, s.actor(), s.outside(1), port)
        if kind < 0.3:
            s.add(s.talk(calls, size, s.between(100, 1e5), seconds, service, 3))
        elif kind < 0.55:
            calls["dst_port"], service = s.one_of([(port, service), (s.odd_port(), s.one_of([0, HTTP, TLS]))])
            s.add(
                s.talk(
                    calls, s.between(100, 1e4) + size * s.one_of([0, 0.02, 0.5]), size + 1e6, seconds, service
                )
            )
        elif kind < 0.8:
            calls["dst_port"], service = s.one_of(
                [(port, service), (port, 0), (s.odd_port(), TLS), (s.odd_port(), LOGIN)]
            )
            turns = seconds / s.between(1, 300) + 2
            s.add(
                s.talk(
                    calls, turns * s.between(20, 500), turns * s.between(20, 2000), seconds, service, turns
                )
            )
        else:
            calls["dst_port"] = s.one_of([s.odd_port(), s.one_of(UPKEEP_PORTS), 443])
            sizes, packets = (
                (s.between(40, 1300), s.between(40, 1300) * (1 if s.chance(0.6) else 0)),
                1 + seconds * s.between(0.05, 2000),
            )
            s.add(shapes.datagrams(calls, *sizes, seconds, packets=packets))


def passive_ftp(s: Scene) -> None:
    """Many ports on one host, all of them open."""
    count = int(s.between(8, 1000))
    times = s.bursty(count, s.between(0.2, 60), s.between(1, 30))
    calls = s.calls(times, s.actor(), s.outside(1), s.rng.integers(s.one_of([1024, 49152]), 65536, count))
    size = s.around(count, s.between(200, 1e6), 2)
    up, down = (np.minimum(size, 1e7), 0) if s.chance(0.3) else (s.one_of([0, 300]), size)
    s.add(s.talk(calls, up, down, s.around(count, 0.3, 1), s.one_of([0, OTHER_SERVICE, TLS]), 1))


def peer_to_peer(s: Scene) -> None:
    """Many peers, each on a port of its own, and many of them gone."""
    count = int(s.between(30, 5000))
    peers = s.favouring(np.arange(int(count / s.between(1, 5))), count)
    hosts, ports = s.outside(peers.max() + 1)[peers], s.rng.integers(1025, 65536, peers.max() + 1)[peers]
    calls = s.calls(s.bursty(count, s.between(0.1, 30), s.between(1, 20)), s.actor(), hosts, ports)
    alive = s.coins(peers.max() + 1, s.rng.uniform(0.25, 0.9))[peers]
    if s.chance(0.5):
        calls["src_port"] = s.odd_port()
        s.add(shapes.datagrams(calls, s.around(count, 90, 0.4), s.around(count, 250, 0.4) * alive, 0.2))
    else:
        sizes = s.around(count, 800, 2), s.around(count, 3000, 2.5)
        talks = s.talk(calls, *sizes, s.around(count, 20, 1.2), UNIDENTIFIED)
        s.add(np.concatenate([talks[alive], s.fail(calls[~alive])], dtype=calls.dtype))


def diagnostics(s: Scene) -> None:
    """Traceroute, ping, and ICMP's error messages."""
    count, host, far = int(s.between(10, 90)), s.actor(), s.outside(1)
    hops = s.calls(s.bursty(count, s.between(0.02, 3), 3), host, far, 33434 + np.arange(count))
    s.add(shapes.datagrams(hops, s.one_of([12, 24, 32]), 0, 0), examples=25)
    routers = s.calls(hops["ts"] + 0.01, np.repeat(s.outside(count), 3, axis=0)[:count], host, 0)
    s.add(shapes.icmp(routers, s.one_of([3, 11]), 36, False, 0.1, s.one_of([1, 3])), examples=10)
    pings = s.calls(s.paced(count, s.between(61, 900), 0.01), s.actor(), s.outside(1), 0)
    s.add(shapes.icmp(pings, s.one_of([8, 8, 3]), 56, s.chance(0.7), 3, s.one_of([1, 4, 60])), examples=15)


def scattered_icmp(s: Scene) -> None:
    """Errors sent to whoever knocked, or latency probes of the sites in use."""
    count, host = int(s.between(15, 2000)), s.actor()
    peers = s.outside(count)
    peers = peers if s.chance(0.5) else s.favouring(peers, count)
    calls = s.calls(s.bursty(count, s.between(2, 600), s.between(1, 6)), host, peers, 0)
    answered = s.coins(count, s.rng.uniform(0.2, 0.9))
    kind = s.one_of([3, 8])
    answered &= kind == 8
    s.add(shapes.icmp(calls, kind, s.around(count, 50, 0.5), answered, 0.02, s.one_of([1, 1, 2])))


def poor_view(s: Scene) -> None:
    """What a sensor makes of one direction only, of bad checksums, or of connections older than itself."""
    count = int(s.between(10, 2000))
    sites = s.favouring(s.outside(max(count // int(s.between(2, 30)), 1)), count)
    times = s.bursty(count, s.between(1, 300), s.between(1, 20))
    calls = s.calls(times, s.actor(), sites, s.one_of([443, 443, 80, s.one_of(APPLICATION_PORTS)]))
    records, unseen = _web(s, calls), s.one_of(["orig", "resp", "start"])
    if s.chance(0.4):
        records = s.talk(
            calls, s.one_of([0, 1, 40]), s.one_of([0, 40]), s.around(count, 1, 2), UNIDENTIFIED, 1
        )
        unseen = "start"
    states = {
        "orig": ["SHR", "RSTRH", "OTH"],
        "resp": ["SH", "S0", "RSTOS0"],
        "start": ["OTH", "SF", "RSTO"],
    }[unseen]
    records["state"] = s.rng.choice([STATE[name] for name in states], count, p=[0.7, 0.15, 0.15])
    records["service"] = UNIDENTIFIED
    if unseen != "start" and s.chance(0.7):
        records[f"{unseen}_pkts"] = records[f"{unseen}_ip_bytes"] = 0
    s.add(records)


def internet_noise(s: Scene) -> None:
    """Single probes from all over, such as every public address gets. Nobody can act on them."""
    count = int(s.between(30, 4000))
    known: Numbers = s.rng.choice([22, 23, 80, 443, 445, 3389, 8080], count)
    ports = np.where(s.coins(count, 0.4), known, s.rng.integers(1, 65536, count))
    scanners = s.outside(count)
    scanners = scanners if s.chance(0.4) else scanners[s.rng.integers(count // 2, size=count)]
    calls = s.calls(s.paced(count, s.between(0.5, 60), 1), scanners, s.actor(), ports)
    syn = s.rng.choice([40, 44, 52, 60], count)
    records = shapes.unanswered(calls, syn) if s.chance(0.6) else shapes.refused(calls, syn, 1e-4)
    udp = s.coins(count, 0.1)
    records[udp] = shapes.datagrams(calls, s.around(count, 60, 1), 0, 0)[udp]
    s.add(records, examples=40)


def odds_and_ends(s: Scene) -> None:
    """A few flows to any port at all, with any outcome."""
    for _ in range(10):
        count = s.one_of([1, 1, 2, 3])
        times = s.paced(count, s.between(0.01, 2000), 1)
        calls = s.calls(
            times, s.actor(), s.outside(1), s.one_of([s.odd_port(), s.odd_port(), *LOGIN_PORTS[:2]])
        )
        talks = _checks(s, calls, int(s.rng.integers(6)), 0.5)
        s.add(
            s.one_of(
                [
                    talks,
                    talks,
                    s.fail(calls)[:3],
                    shapes.datagrams(calls, 80, 80 if s.chance(0.5) else 0, 0.1),
                ]
            )
        )


LOOK_ALIKES: dict[Actor, int] = {
    browsing: 5,
    busy_server: 4,
    resolver: 1,
    mail_out: 1,
    updater: 6,
    chatty_client: 6,
    monitoring: 2,
    agents: 2,
    upkeep: 3,
    discovery: 3,
    service_down: 4,
    transfers: 4,
    passive_ftp: 1,
    peer_to_peer: 1,
    diagnostics: 1,
    scattered_icmp: 1,
    domain_member: 2,
    poor_view: 3,
    internet_noise: 2,
    odds_and_ends: 3,
}
"""Each kind of traffic, with how often each is drawn."""
