"""Attacks. Each call draws its ports, rates, sizes, timing and outcomes afresh, from wide ranges."""

import numpy as np

from nidplug.alerts.classes import BRUTE_FORCE, CONTROL, EXFILTRATION, FLOOD, SCAN
from nidplug.features.per_flow import LOGIN_PORTS, UPKEEP_PORTS
from nidplug.flows import DNS, HTTP, LOGIN, OTHER_SERVICE, TLS, UNIDENTIFIED, Records
from nidplug_training.simulation import shapes
from nidplug_training.simulation.dice import Numbers
from nidplug_training.simulation.scene import USUAL_PORTS, Actor, Hosts, Scene
from nidplug_training.simulation.shapes import STATE

_REFLECTORS = (53, 53, 123, 123, 19, 111, 137, 161, 389, 500, 1900, 3283, 3702, 5353, 11211, 37810)


def _scan_ports(s: Scene, count: int) -> Numbers:
    if s.chance(0.25):
        return np.arange(count) + s.one_of([1, 1, 20, int(s.between(1, 30_000))])
    rest = s.rng.integers(1, s.one_of([1024, 10_000, 10_000, 65536]), count * 2)
    favourites = s.rng.permutation(USUAL_PORTS)[: s.one_of([0, 10, 25, 60])]
    ports = np.array(list(dict.fromkeys([*favourites, *rest])))[:count]
    return s.rng.permutation(ports) if s.chance(0.3) else ports


def _probes(s: Scene, dst: Hosts, ports: Numbers, udp: bool, rounds: int) -> Records:
    count = len(ports)
    gap = s.between(1e-5, 1) if s.chance(0.75) else s.between(1, 120)
    calls = s.calls(s.paced(count, gap, s.one_of([0.02, 0.5, 1])), s.actor(), dst, ports)
    if s.chance(0.3):  # in volleys
        calls["ts"] = s.bursty(count, s.between(0.1, 10), s.between(3, 100))
    raw, rtt = s.chance(0.6), s.around(count, s.between(1e-4, 0.2), 0.3)
    if raw and s.chance(0.8):
        calls["src_port"] = s.rng.integers(1025, 65000) if s.chance(0.95) else s.one_of([20, 53, 80])
    is_open = s.coins(count, s.between(0.002, 0.2))
    if udp:
        size = np.where(s.coins(count, s.one_of([0, 0.2, 1])), int(s.between(8, 300)), 0)
        service = s.one_of([UNIDENTIFIED, DNS, OTHER_SERVICE]) if len(set(ports)) == 1 else UNIDENTIFIED
        records = shapes.datagrams(calls, size, is_open * 100, rtt, service, s.one_of([1, 1, 2]))
    elif s.chance(0.12):  # FIN, NULL, Xmas and ACK scans
        records = shapes.stray(
            calls, *s.one_of([("SH", False), ("OTH", False), ("RSTRH", True), ("REJ", True)])
        )
    else:
        syn = s.one_of([40, 44, 44, 48, 60] if raw else [52, 60, 64])
        records = shapes.unanswered(calls, syn, s.one_of([1, 1, 1, 2, 3]), s.between(0.1, 3))
        closed = s.coins(count, s.one_of([0, 0, 0.05, 0.5, 1, 1]))
        records[closed] = shapes.refused(calls, syn, rtt)[closed]
        answered = shapes.half_open(calls, syn, rtt, s.chance(0.8)) if raw else s.talk(calls, 0, 0, rtt, 0, 1)
        records[is_open] = answered[is_open]
    again = [records[records["resp_pkts"] == 0] for _ in range(rounds - 1)]
    for turn, retry in enumerate(again, 1):
        retry["ts"] += turn * s.between(0.1, 10)
        retry["src_port"] += turn
    return np.concatenate([records, *again], dtype=records.dtype)


def vertical_scan(s: Scene) -> None:
    ports = _scan_ports(s, int(s.between(10, 3000)))
    targets = s.neighbours(s.one_of([1, 1, 1, 1, 3, 12]))
    hosts, grid = np.meshgrid(
        np.arange(len(targets)), ports[: 4000 // len(targets)], indexing=s.one_of(["xy", "ij"])
    )
    s.add(_probes(s, targets[hosts.ravel()], grid.ravel(), s.chance(0.2), s.one_of([1, 1, 2, 2, 3])), SCAN, 3)


def horizontal_scan(s: Scene) -> None:
    count, udp = int(s.between(12, s.one_of([500, 4000]))), s.chance(0.15)
    targets = s.neighbours(count) if s.chance(0.65) else s.outside(count)
    if s.chance(0.3):
        targets = s.rng.permutation(targets)
    favourites = (
        UPKEEP_PORTS if udp else (80, 443, 25, 135, *LOGIN_PORTS, 22, 23, 445, s.odd_port(), s.odd_port())
    )
    ports = np.array(
        [s.one_of(favourites) if s.chance(0.7) else s.odd_port() for _ in range(s.one_of([1, 1, 1, 2, 5]))]
    )
    if s.chance(0.5):
        targets = np.repeat(targets, len(ports), axis=0)[:count]
    s.add(_probes(s, targets, np.resize(ports, count), udp, s.one_of([1, 1, 2, 2, 3])), SCAN, 4)


def ping_sweep(s: Scene) -> None:
    count = int(s.between(15, 2000))
    in_order = s.chance(0.85)
    targets = s.neighbours(count) if in_order else s.outside(count)
    calls = s.calls(
        s.paced(count, s.between(1e-4, 5 if in_order else 0.05), s.one_of([0.1, 1])), s.actor(), targets, 0
    )
    alive, size = s.coins(count, s.between(0.005, 0.4)), s.one_of([1, 12, 32, 56])
    pings = shapes.icmp(
        calls, s.one_of([8, 8, 8, 13]), size, alive, s.between(1e-3, 2), s.one_of([1, 1, 2, 4])
    )
    s.add(pings, SCAN, 4)


def _victim(s: Scene) -> Hosts:
    return s.actor() if s.chance(0.5) else s.outside(1)


def _barrage(s: Scene, calls: Records) -> Records:
    """What a flood tool sends."""
    count, kind = len(calls), s.rng.random()
    if kind < 0.5:
        syn = s.one_of([40, 40, 44, 48, 52, 60])
        records = shapes.unanswered(calls, syn)
        answered = s.coins(count, s.one_of([0, 0, 0, 0.3, 1]))
        answer = (
            shapes.refused(calls, syn, 1e-4)
            if s.chance(0.5)
            else shapes.half_open(calls, syn, 1e-3, s.chance(0.5))
        )
        records[answered] = answer[answered]
        return records
    if kind < 0.65:
        return shapes.stray(
            calls, s.one_of(["OTH", "OTH", "SH", "RSTOS0"]), False, s.one_of([0, 0, 512, 1400])
        )
    size = np.minimum(s.around(count, s.between(1, 1400), s.one_of([0, 0, 0.5])), 1472)
    packets = np.ceil(s.around(count, s.one_of([1, 1, 1, 5, 200]), s.one_of([0, 0.5])))
    return shapes.datagrams(calls, size, 0, packets * s.between(1e-3, 0.3), packets=packets)


def spoofed_flood(s: Scene) -> None:
    count = int(s.between(200, 30_000))
    port = s.one_of([80, 443, s.one_of(USUAL_PORTS), s.odd_port(), s.rng.integers(1, 65536, count)])
    calls = s.calls(s.paced(count, 1 / s.between(40, 200_000), 1), s.outside(count), _victim(s), port)
    calls["src_port"] = s.one_of([s.rng.integers(1, 65536, count), calls["src_port"], s.odd_port()])
    flood = (
        shapes.icmp(calls, 8, int(s.between(8, 1400)), s.chance(0.3), 1e-3)
        if s.chance(0.1)
        else _barrage(s, calls)
    )
    s.add(flood, FLOOD, 15, 90)


def direct_flood(s: Scene) -> None:
    count, bots = (
        int(s.between(300, 20_000)),
        s.outside(int(s.between(2, 300))) if s.chance(0.4) else s.actor(),
    )
    port = s.one_of([80, 80, 443, s.one_of(USUAL_PORTS), s.odd_port(), s.odd_port()])
    times = s.paced(count, 1 / s.between(60, 200_000), s.one_of([0.1, 1]))
    calls = s.calls(times, bots[s.rng.integers(len(bots), size=count)], _victim(s), port)
    s.add(_barrage(s, calls), FLOOD, 30, 90)


def single_flow_flood(s: Scene) -> None:
    """A tool that keeps its ports, so that all its packets are a few flows."""
    for _ in range(5):
        count, seconds = s.one_of([1, 1, 4]), s.between(5, 600)
        port = s.one_of([53, 80, 443, s.odd_port()])
        calls = s.calls(s.paced(count, s.between(0.01, 600), 1), s.actor(), _victim(s), port)
        packets, size = np.round(seconds * s.between(20_000, 500_000)), s.between(1, 1400)
        floods = [shapes.datagrams(calls, size, 0, seconds, packets=packets), shapes.unanswered(calls, 40)]
        floods[1]["orig_pkts"], floods[1]["orig_ip_bytes"], floods[1]["duration"] = (
            packets,
            packets * 40,
            seconds,
        )
        s.add(s.one_of(floods), FLOOD)


def reflected_flood(s: Scene) -> None:
    count = int(s.between(60, 12_000))
    mirrors = s.outside(max(int(count * s.one_of([1, 1, 0.3, 0.03])), 20))
    src = mirrors if len(mirrors) == count else mirrors[s.rng.integers(len(mirrors), size=count)]
    port = s.one_of(
        [80, 443, s.odd_port(), s.rng.integers(1024, 65536, count), s.rng.integers(1024, 65536, count)]
    )
    calls = s.calls(s.paced(count, 1 / s.between(10, 100_000), 1), src, _victim(s), port)
    if s.chance(0.15):  # SYN-ACKs, which Zeek logs as sent by the reflector or, turned round, by the victim
        calls["src_port"] = s.one_of([80, 443])
        s.add(shapes.stray(calls, "OTH", False), FLOOD, 15, 90)
        return
    calls["src_port"] = s.rng.choice([s.one_of(_REFLECTORS) for _ in range(s.one_of([1, 1, 3]))], count)
    packets = np.ceil(s.around(count, s.between(0.5, 200), s.one_of([0, 1])))
    size = np.minimum(s.around(count, s.between(100, 1500), s.one_of([0, 0.1, 0.5])), 4000)
    service = s.one_of([UNIDENTIFIED, UNIDENTIFIED, DNS, OTHER_SERVICE])
    s.add(
        shapes.datagrams(calls, size, 0, s.around(count, s.between(0.01, 30), 1), service, packets),
        FLOOD,
        8,
        90,
    )


def _logins(s: Scene, times: Numbers, targets: Hosts, ssh: bool = False) -> Records:
    count = len(times)
    port = s.one_of([22, 22, 21, 23, 3389, s.one_of(LOGIN_PORTS)])
    service = s.one_of([TLS, LOGIN] if port == 3389 else [LOGIN, LOGIN, UNIDENTIFIED])
    if ssh or s.chance(0.3):
        port, service = s.one_of([s.odd_port()] + [22] * 3 * ssh), LOGIN
    terse = not ssh and (port in (21, 23, 110) or s.chance(0.15))
    up, spread = s.between(12, 200) if terse else s.between(500, 4000), s.between(0.002, 0.15)
    sizes = s.around(count, up, spread), s.around(count, up * s.between(0.7, 8), spread * s.rng.random())
    duration = s.around(count, s.between(1 if ssh else 0.03, 30), s.between(0.02, 0.6))
    records = s.talk(s.calls(times, s.actor(), targets, port), *sizes, duration, service, s.between(2, 14))
    turned_away = s.coins(count, s.one_of([0, 0, 0.1, 0.3]))
    records[turned_away] = s.talk(records, s.one_of([0, 22]), 30, 0.05, UNIDENTIFIED, 1)[turned_away]
    return s.sometimes_failing(records, s.one_of([0, 0, 0, 0.05, 0.25]), outage=False)


def brute_force(s: Scene) -> None:
    count, gap, tasks = int(s.between(12, 2500)), s.between(0.01, 25), s.one_of([1, 1, 4, 16])
    times = s.paced(count, gap, s.one_of([0.05, 0.3, 1]))
    if tasks > 1:
        times = np.repeat(times[::tasks], tasks)[:count] + s.around(count, 0.005, 1)
    s.add(_logins(s, times, _victim(s)), BRUTE_FORCE, 4)


def slow_brute_force(s: Scene) -> None:
    """SSH guesses from a botnet, each bot slow enough to stay under a lockout, and less even than cron."""
    victim = _victim(s)
    for _ in range(s.one_of([1, 1, 5])):
        times = s.paced(int(s.between(12, 200)), s.between(20, 150), s.one_of([0.15, 0.4, 1]))
        s.add(_logins(s, times, victim, ssh=True), BRUTE_FORCE, 5, 30)


def password_spray(s: Scene) -> None:
    count, targets = int(s.between(30, 1500)), s.neighbours(int(s.between(8, 300)))
    times = s.paced(count, s.between(0.02, 10), s.one_of([0.1, 1]))
    s.add(_logins(s, times, np.resize(targets, (count, 2))), BRUTE_FORCE, 8)


def _servers(s: Scene, count: int) -> Hosts:
    return np.resize(s.outside(s.one_of([1, 1, 1, 1, 2, 3])), (count, 2))


def beacon(s: Scene) -> None:
    count = int(s.between(10, 1500))
    # On a web port, only a quick beacon differs from an updater; and so does one that speaks no web protocol.
    port, service, period = s.one_of(
        [
            (s.odd_port(), UNIDENTIFIED, s.between(1, 1800)),
            (s.odd_port(), s.one_of([UNIDENTIFIED, HTTP, TLS, OTHER_SERVICE]), s.between(1, 120)),
            (*s.one_of([(443, TLS), (443, TLS), (80, HTTP)]), s.between(0.8, 12)),
            (s.one_of([80, 443, 53]), UNIDENTIFIED, s.between(1, 120)),
        ]
    )
    up = s.between(500, 3000) if service == TLS else s.between(20, 1500)
    down = s.between(150, 8000) if service == TLS else s.between(5, 3000)
    spread = s.between(0.001, 0.06 if port in (80, 443) else 0.4)
    tasked = np.where(s.coins(count, s.one_of([0, 0, 0.03])), s.around(count, 8, 1), 1)
    duration = s.around(count, s.between(0.01, max(period, 3) * s.one_of([0.2, 0.9])), s.between(0.02, 0.4))
    jitter = s.one_of([0.003, 0.03, 0.1, 0.25] + [0.5] * (port not in (80, 443)))
    calls = s.calls(s.paced(count, period, jitter), s.actor(), _servers(s, count), port)
    records = s.talk(
        calls, s.around(count, up, spread) * tasked, s.around(count, down, spread), duration, service
    )
    s.add(
        s.sometimes_failing(records, s.one_of([0, 0, 0.02] + [0.3, 0.7] * (port not in (80, 443)))),
        CONTROL,
        4,
    )


def dead_control_server(s: Scene) -> None:
    count = int(s.between(8, 800))
    ports = np.resize([s.odd_port() for _ in range(s.one_of([1, 1, 1, 2]))], count)
    times = s.paced(count, s.between(0.8, 900), s.one_of([0.003, 0.05, 0.3, 0.6]))
    s.add(s.fail(s.calls(times, s.actor(), _servers(s, count), ports)), CONTROL, 4)


def control_session(s: Scene) -> None:
    """Hours of keep-alives and short commands, as seen at its end and while it is open."""
    for _ in range(8):
        seconds, pause = s.between(1500, 100_000), s.between(1, 120)
        calls = s.calls(s.paced(1, 1, 0) - seconds, s.actor(), s.outside(1), s.odd_port())
        turns, service = seconds / pause, s.one_of([UNIDENTIFIED, UNIDENTIFIED, UNIDENTIFIED, OTHER_SERVICE])
        state = STATE[s.one_of(["S1", "S1", "SF", "RSTO", "RSTR"])]
        sizes = turns * s.between(2, 400), turns * s.between(2, 150)
        s.add(shapes.session(calls, *sizes, seconds, service, turns, state), CONTROL)


def bulk_upload(s: Scene) -> None:
    """A bulk upload, but not over TLS on 443 or over SSH, where it would be just like a backup."""
    for _ in range(8):
        size, count = s.between(3e7, 2e10), s.one_of([1, 1, 3])
        port, service = s.one_of(
            [(s.odd_port(), kind) for kind in (0, 0, HTTP, TLS)] + [(s.one_of([53, 80, 443]), 0)]
        )
        seconds = size / s.between(3e5, 5e7)
        calls = s.calls(s.paced(count, seconds, 0.3), s.actor(), s.outside(1), port)
        down = s.one_of([0, s.between(10, 20_000)])
        s.add(s.talk(calls, s.around(count, size, 0.2), down, seconds, service, 2), EXFILTRATION)


ATTACKS: dict[Actor, int] = {
    vertical_scan: 4,
    horizontal_scan: 5,
    ping_sweep: 1,
    spoofed_flood: 1,
    direct_flood: 1,
    single_flow_flood: 1,
    reflected_flood: 1,
    brute_force: 4,
    slow_brute_force: 1,
    password_spray: 1,
    beacon: 6,
    dead_control_server: 3,
    control_session: 2,
    bulk_upload: 2,
}
"""Each kind of attack, with how often each is drawn."""
