"""A scene: one small network for a while."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nidplug.base.addresses import IPV4_PREFIX
from nidplug.features import per_flow
from nidplug.flows import TCP, UNIDENTIFIED, Records
from nidplug.model import BENIGN
from nidplug_training.data.captures import UNLABELLED, Capture
from nidplug_training.simulation import shapes
from nidplug_training.simulation.dice import Dice, Numbers
from nidplug_training.simulation.shapes import STATE

Hosts = NDArray[np.uint64]
Actor = Callable[["Scene"], None]

USUAL_PORTS = (
    *per_flow.WEB_PORTS,
    *per_flow.LOGIN_PORTS,
    *per_flow.UPKEEP_PORTS,
    *per_flow.APPLICATION_PORTS,
)
_ODD_ENDINGS = [STATE[name] for name in ("S1", "S2", "S3", "RSTO", "RSTR", "OTH", "SH", "SHR")]


class Scene(Dice):
    def __init__(self, rng: np.random.Generator, background: Records | None = None) -> None:
        """A `background` of real flows gives context, and lends its hosts to the actors."""
        self.rng = rng
        self.ipv6 = background is None and self.chance(0.08)
        self.start = 1.7e9 if background is None else float(np.median(background["ts"][:20]))
        self.span = self.between(120, 40_000)
        self._parts: list[tuple[Records, str, NDArray[np.bool_]]] = []
        self._lan = int(rng.integers(1, 250)) << 16
        self.residents = self.inside(int(self.between(1, 12)))
        if background is not None:
            self.span = max(float(np.median(background["ts"][-20:])) - self.start, 60)
            self.residents = background["src"][rng.integers(len(background), size=4)]
            background = background.copy()
            background["segment"] = 0  # as the actors have, or their flows would be another host's
            self._parts.append((background, BENIGN, np.zeros(len(background), np.bool_)))

    def _hosts(self, numbers: Numbers) -> Hosts:
        hosts = np.zeros((len(numbers), 2), np.uint64)
        hosts[:, 0] = 0x20010DB8 << 32 if self.ipv6 else 0
        hosts[:, 1] = numbers.astype(np.uint64) | (0 if self.ipv6 else IPV4_PREFIX)
        return hosts

    def inside(self, count: int) -> Hosts:
        subnets = self.rng.integers(0, 1 + count // 60, count) % 256 + self.rng.integers(0, 4)
        return self._hosts(10 << 24 | self._lan | subnets % 256 << 8 | self.rng.integers(1, 255, count))

    def outside(self, count: int) -> Hosts:
        return self._hosts(
            self.rng.integers(11 << 16, 100 << 16, count) << 8 | self.rng.integers(1, 255, count)
        )

    def neighbours(self, count: int) -> Hosts:
        """Consecutive addresses."""
        return self._hosts((int(self.outside(1)[0, 1]) & 0xFFFFFF00) + 1 + np.arange(count))

    def group(self) -> Hosts:
        """A multicast or broadcast address."""
        if self.ipv6:
            return np.array([[0xFF02 << 48, self.rng.integers(1, 252)]], np.uint64)
        return self._hosts(
            np.array([self.one_of([0xE00000FB, 0xEFFFFFFA, 0xFFFFFFFF, 0x0A0000FF | self._lan])])
        )

    def actor(self) -> Hosts:
        """A host that has other traffic, or one that has none."""
        return (
            self.residents[[self.rng.integers(len(self.residents))]] if self.chance(0.6) else self.inside(1)
        )

    def odd_port(self) -> int:
        while True:
            port = int(
                self.one_of([self.between(81, 10_000), self.between(1024, 10_000), self.between(1024, 65535)])
            )
            if port not in USUAL_PORTS:
                return port

    def client_ports(self, count: int) -> Numbers:
        low = self.one_of([1025, 32768, 32768, 49152])
        steps = self.rng.integers(1, self.one_of([3, 30, 20_000]), count)
        ports: Numbers = low + (np.cumsum(steps) + self.rng.integers(20_000)) % (65536 - low)
        return ports

    def paced(self, count: int, gap: Any, jitter: float) -> Numbers:
        """Start times. A jitter of 1 or more gives arrivals at random."""
        steps = (
            self.rng.exponential(1, count) if jitter >= 1 else 1 + self.rng.uniform(-jitter, jitter, count)
        )
        times: Numbers = np.cumsum(steps * gap)
        return times + self.start + self.rng.uniform(0, max(self.span - times[-1], 1))

    def bursty(self, count: int, gap: float, burst: float) -> Numbers:
        """Start times in bursts of about `burst` flows, with `gap` seconds between bursts."""
        quick = self.around(count, self.between(0.003, 0.3), 1.5)
        return self.paced(
            count, np.where(self.coins(count, 1 / burst), self.around(count, gap, 1.2), quick), 1
        )

    def calls(self, times: Numbers, src: Hosts, dst: Hosts, port: Any) -> Records:
        return shapes.ends(times, src, self.client_ports(len(times)), dst, port)

    def talk(
        self, calls: Records, up: Any, down: Any, duration: Any, service: int, turns: Any = None
    ) -> Records:
        """TCP sessions that end in this actor's usual way, and now and then in another."""
        count = len(calls)
        usual = STATE[self.one_of(["SF"] * 7 + ["RSTO", "RSTO", "RSTR", "S3", "S1"])]
        odd = self.coins(count, self.one_of([0, 0, 0.02, 0.1, 0.4]))
        state = np.where(odd, self.rng.choice(_ODD_ENDINGS, count), usual)
        if turns is None:
            turns = self.between(1, 6) + np.asarray(duration) / self.between(10, 100)
        turns = turns + self.rng.poisson(self.one_of([0, 0.3, 1.5]), count)
        return shapes.session(calls, up, down, duration, service, turns, state, self.one_of([40, 52]))

    def fail(self, calls: Records) -> Records:
        """Attempts to reach a port that is closed or silent. Zeek logs most retries apart."""
        syn, rtt = self.one_of([48, 52, 60, 60, 64]), self.between(2e-4, 0.3)
        if self.chance(0.35):
            first, pauses = (
                shapes.refused(calls, syn, self.around(len(calls), rtt, 0.1)),
                [0.5 + rtt, 1 + 2 * rtt],
            )
            again, pauses = first, pauses[: self.one_of([0, 2])]
        else:
            tries, pause = self.one_of([(1, 1), (2, 1), (2, 3), (3, 1), (3, 1), (4, 0.5), (6, 1)])
            first = shapes.unanswered(calls, syn, tries, self.around(len(calls), pause, 0.02))
            again, pauses = (
                shapes.unanswered(calls, syn),
                [7.2, 15.5, 32, 65][: self.one_of([0, 0, 1, 2, 3, 4])],
            )
        retries = [again.copy() for _ in pauses]
        for retry, pause in zip(retries, pauses, strict=True):
            retry["ts"] += pause
        return np.concatenate([first, *retries], dtype=calls.dtype)

    def sometimes_failing(self, records: Records, share: float, outage: bool = True) -> Records:
        """Failures at random, or perhaps in one `outage`."""
        failing = self.coins(len(records), share)
        if outage and self.chance(0.5):
            failing = np.roll(np.arange(len(records)) < failing.sum(), self.rng.integers(len(records)))
        calls = records[failing]
        calls["service"] = UNIDENTIFIED
        return np.concatenate([records[~failing], self.fail(calls)], dtype=records.dtype)

    def add(self, records: Records, label: str = BENIGN, innocent: int = 0, examples: int = 60) -> None:
        """The first `innocent` flows stay unlabelled, since nothing could tell them from benign ones yet.

        About `examples` of the rest are labelled, early ones most: that is where an alert is won or lost.
        """
        records = records[np.argsort(shapes.logged_at(records), kind="stable")]
        weights = 1 / (np.arange(len(records)) + 8.0) ** 0.7
        weights[:innocent] = 0
        taught = self.rng.random(len(records)) * weights.sum() < examples * weights
        self._parts.append((records, label, taught))

    def _through_sensor(self, records: Records) -> Records:
        """Real sensors see packets twice, lose some, and miss protocols."""
        if self.chance(0.15):
            for side in ("orig", "resp"):
                records[f"{side}_pkts"] *= 2
                records[f"{side}_ip_bytes"] *= 2
            lone = np.isnan(records["orig_bytes"]) & (records["proto"] == TCP)
            records["orig_bytes"][lone] = records["resp_bytes"][lone] = 0
        records["service"][self.coins(len(records), self.one_of([0, 0, 0, 0.02]))] = UNIDENTIFIED
        return records

    def capture(self, name: str) -> Capture:
        records = np.concatenate([part for part, _, _ in self._parts], dtype=self._parts[0][0].dtype)
        classes = tuple(dict.fromkeys(label for _, label, _ in self._parts))
        codes = [np.where(taught, classes.index(label), UNLABELLED) for _, label, taught in self._parts]
        order = np.argsort(shapes.logged_at(records), kind="stable")
        labels = np.concatenate(codes).astype(np.int16)[order]
        return Capture(name, self._through_sensor(records[order]), labels, classes, simulated=True)
