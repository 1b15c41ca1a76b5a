"""Simulated looks at conversations: implants, and the ordinary programs that are most like them."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nidplug.features import per_flow
from nidplug.flows import DNS, HTTP, LOGIN, OTHER_SERVICE, TCP, TLS, UDP, UNIDENTIFIED, Records
from nidplug.judges.rhythms import CALLS, GAPS, LOOK, LOOKUPS, POOLED, REQUESTS, is_steady
from nidplug.names.table import CDN, HOSTING, KNOWN, NO_RANGE, SERVICE, UNKNOWN

Numbers = NDArray[Any]
NAMED, FORGED, DIRECT, BLIND, INSIDE, FAMILIAR = range(6)
"""The destination: an unknown name; a forged one; a bare address, with and without logs to say so; and so on."""


class _Dice:
    """Throws for `count` conversations at once. Each result is count x 1, or count x GAPS if for `each` beat."""

    def __init__(self, rng: np.random.Generator, count: int) -> None:
        self.rng, self.count = rng, count

    def uniform(self, low: float = 0, high: float = 1, each: bool = False) -> Numbers:
        return self.rng.uniform(low, high, (self.count, GAPS if each else 1))

    def between(self, low: float, high: float, each: bool = False) -> Numbers:
        return np.exp(self.uniform(np.log(low), np.log(high), each))

    def chance(self, share: float | Numbers, each: bool = False) -> NDArray[np.bool_]:
        return self.uniform(each=each) < share

    def noise(self, spread: float | Numbers) -> Numbers:
        return np.exp(self.rng.normal(0, 1, (self.count, GAPS)) * spread)

    def pick(self, weights: Mapping[int, float]) -> NDArray[np.int64]:
        shares = np.array(list(weights.values()))
        return self.rng.choice(list(weights), self.count, p=shares / shares.sum())


def _timer(d: _Dice, period: Numbers) -> Numbers:
    """A sleep, and the time that the call takes."""
    return period + d.chance(0.85) * d.between(1e-5, 0.4) * d.noise(0.6)


def _jittered(d: _Dice, period: Numbers, least: float) -> Numbers:
    """Evenly either way, or only shorter, or in a bell."""
    jitter = d.uniform(least, 0.55)
    even = d.uniform(-1, 1, each=True)
    stray = np.where(d.chance(0.3), (even - 1) / 2 * 1.4, np.where(d.chance(0.2), np.log(d.noise(0.5)), even))
    return _timer(d, period * np.maximum(1 + jitter * stray, 0.2))


def _disturbed(d: _Dice, gaps: Numbers) -> Numbers:
    """By a sleeping laptop, a missed beat, a task's quick answer, and a new period."""
    gaps = gaps * np.where(d.chance(d.chance(0.3) * 0.08, each=True), d.between(2, 200, each=True), 1)
    gaps = gaps * np.where(d.chance(d.chance(0.2) * 0.15, each=True), d.uniform(0.02, 0.9, each=True), 1)
    return gaps * np.where(d.chance(0.06) & (np.arange(GAPS) < d.uniform(0, GAPS)), d.between(0.2, 5), 1)


def _irregular(d: _Dice, period: Numbers) -> Numbers:
    """People at work, several timers at once, and retries that back off."""
    at_random = d.rng.gamma(d.uniform(0.7, 1.6), 1, (d.count, GAPS))
    backing_off = d.uniform(1.3, 2) ** (np.arange(GAPS) % d.uniform(3, 9).round())
    return period * np.where(
        d.chance(0.45), at_random, np.where(d.chance(0.8), d.noise(d.uniform(0.7, 1.6)), backing_off)
    )


def _sizes(d: _Dice, usual: Numbers, varied: NDArray[np.bool_]) -> Numbers:
    padding = 1 + d.chance(0.5) * d.uniform(0, 0.55) * d.uniform(-1, 1, each=True)
    tasks = np.where(d.chance(d.chance(0.35) * 0.12, each=True), d.between(2, 300, each=True), 1)
    return usual * np.where(
        varied, d.noise(d.uniform(0.6, 2)), padding * tasks * d.noise(d.chance(0.5) * d.between(1e-4, 0.03))
    )


def _setting(d: _Dice, looks: Records, place: NDArray[np.int64], are_implants: bool) -> None:
    fact, by_name = looks["fact"], (place == NAMED) | (place == FAMILIAR)
    fact["standing"] = np.select([place == NAMED, place == FAMILIAR], [UNKNOWN, KNOWN])
    fact["unvouched"], fact["to_inside"] = place == FORGED, place == INSIDE
    fact["is_direct"] = (place == FORGED) | (place == DIRECT) | ((place == NAMED) & d.chance(0.15)[:, 0])
    owners = (
        {NO_RANGE: 6, HOSTING: 3, CDN: 0.3, SERVICE: 0.01}
        if are_implants
        else {NO_RANGE: 5, HOSTING: 3, CDN: 1, SERVICE: 1}
    )
    ranges = np.where(by_name, d.pick({NO_RANGE: 5, HOSTING: 3, CDN: 2, SERVICE: 0.2}), d.pick(owners))
    fact["range"] = np.where(place == INSIDE, NO_RANGE, ranges)
    fact["hosts"] = np.where(d.chance(0.9 if are_implants else 0.7), 1 + d.chance(0.15), d.between(2, 60))[
        :, 0
    ]
    fact["is_rare"] = (fact["hosts"] <= 2) | d.chance(0.2)[:, 0]
    fact["site_age"] = d.chance(0.3 if are_implants else 0.12)[:, 0] * 1e6

    of = d.pick({CALLS: 7, REQUESTS: 1, LOOKUPS: 0.8, POOLED: 1.2})
    of[((of == LOOKUPS) & ~by_name) | ((of == POOLED) & ((place == INSIDE) | (place == FAMILIAR)))] = CALLS
    service = d.pick({TLS: 5, HTTP: 3, UNIDENTIFIED: 2, LOGIN: 0.15, OTHER_SERVICE: 0.15, DNS: 0.1})
    is_usual = d.chance(np.where(service == UNIDENTIFIED, 0.3, 0.75)[:, None])[:, 0]
    port = np.where(is_usual, 443, d.between(1024, 60000)[:, 0])
    for kind, ports, share in (
        (LOGIN, per_flow.LOGIN_PORTS, 0.01),
        (DNS, per_flow.UPKEEP_PORTS, 0.01),
        (OTHER_SERVICE, per_flow.APPLICATION_PORTS, 0.03),
    ):
        port = np.where(
            (service == kind) | d.chance(share if are_implants else 4 * share)[:, 0], ports[0], port
        )
    is_udp = (of == LOOKUPS) | (service == DNS) | ((service == UNIDENTIFIED) & d.chance(0.25)[:, 0])
    looks["of"], looks["proto"] = of, np.where(is_udp, UDP, TCP)
    looks["port"], looks["service"] = (
        np.where(of == LOOKUPS, 53, port),
        np.where(of >= REQUESTS, np.where(of == POOLED, service, UNIDENTIFIED), service),
    )
    looks["switched"] = (of == POOLED) * d.uniform(0.06, 1.3).clip(0, 1)[:, 0]
    fact["range"][of == LOOKUPS], fact["is_direct"][(of == LOOKUPS) | (of == REQUESTS)] = NO_RANGE, False


def _looks(d: _Dice, are_implants: bool) -> Records:
    looks, period = (
        np.zeros(d.count, LOOK),
        np.where(d.chance(0.8), d.between(1.6, 1200), d.between(600, 20000)),
    )
    if are_implants:
        place = d.pick({NAMED: 4, FORGED: 0.7, DIRECT: 2, BLIND: 2.5, INSIDE: 0.8, FAMILIAR: 0.15})
        # Within the site, only jitter tells an implant from the many programs that poll.
        is_timed = d.chance(0.35) & (place != INSIDE)[:, None]
        gaps = np.where(is_timed, _timer(d, period), _jittered(d, period, 0.06))
        is_varied = d.chance(0.03)
    else:
        # Programs poll on timers. Few poll a name that nobody knows, and few add jitter.
        is_timed, is_jittered = d.chance(0.35), d.chance(0.05)
        polling = d.pick({NAMED: 0.3, FORGED: 0.05, DIRECT: 0.4, BLIND: 3, INSIDE: 5, FAMILIAR: 3})
        place = np.where((is_timed | is_jittered)[:, 0], polling, d.pick(dict.fromkeys(range(6), 1)))
        # What polls the internet all day does so every few minutes at most.
        is_distant = (is_timed | is_jittered) & (place < INSIDE)[:, None] & d.chance(0.8)
        period = np.where(is_distant, d.between(280, 20000), period)
        gaps = np.where(
            is_timed,
            _timer(d, period),
            np.where(is_jittered, _jittered(d, period, 0.02), _irregular(d, period)),
        )
        is_varied = d.chance(np.where(is_timed | is_jittered, 0.15, 0.6))
    _setting(d, looks, place, are_implants)
    gaps = np.maximum(_disturbed(d, gaps), 1.0)

    least = np.where(looks["service"] == TLS, 300, 20)[:, None]
    sent = _sizes(d, least * d.between(0.5, 100), is_varied)
    received = _sizes(d, least * d.between(0.5, 300), is_varied)
    is_flow = (looks["of"] == CALLS) | (looks["of"] == POOLED)
    # Nobody answers, or the tap shows one way only. A request often has no body, and a lookup never.
    is_dead, one_way = d.chance(0.05 if are_implants else 0.12) & is_flow[:, None], d.uniform()
    sent *= ~(is_dead & d.chance(0.7)) & ((one_way > 0.06) | ~is_flow[:, None])
    sent *= (looks["of"] != LOOKUPS)[:, None] & ~((looks["of"] == REQUESTS)[:, None] & d.chance(0.6))
    received *= ~is_dead & (one_way < 0.96) & (looks["of"] != LOOKUPS)[:, None]
    failed = np.where(is_dead | (one_way >= 0.96), 1, d.chance(0.1) * d.uniform(0, 0.3))
    looks["failed"] = failed[:, 0] * is_flow

    there = np.arange(GAPS) >= d.pick({0: 8, 4: 1, 8: 1})[:, None]
    looks["gaps"], looks["sent"], looks["received"] = gaps * there, sent * there, received * there
    ranked = np.sort(np.where(there, gaps, np.inf), axis=1)
    looks["period"] = np.take_along_axis(ranked, there.sum(axis=1, keepdims=True) // 2, axis=1)[:, 0]
    return looks[[is_steady(look["gaps"], look["period"]) for look in looks]]


def simulated_looks(count: int, seed: int) -> tuple[Records, NDArray[np.int64]]:
    """About `count` steady looks, and 1 for each that is an implant's."""
    rng = np.random.default_rng(seed)
    ordinary, implants = _looks(_Dice(rng, count * 2 // 3), False), _looks(_Dice(rng, count // 2), True)
    return np.concatenate([ordinary, implants], dtype=LOOK), np.repeat([0, 1], [len(ordinary), len(implants)])
