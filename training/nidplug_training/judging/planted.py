"""Simulated attacks among the site's own flows: how many of them a whole sensor finds."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from ipaddress import ip_network

import numpy as np

from nidplug.alerts.classes import CONTROL
from nidplug.alerts.policy import Policy
from nidplug.flows import DETAIL, FROM_PACKAGE, TLS, UNIDENTIFIED, Records
from nidplug.judges.scorer import Scorer
from nidplug.model import BENIGN
from nidplug_training.data.captures import UNLABELLED, Capture
from nidplug_training.judging.replay import replay
from nidplug_training.simulation import attacks, shapes
from nidplug_training.simulation.scene import Actor, Scene

ROUNDS = 3
_MOST_BACKGROUND = 2000
_BEACON_SECONDS, _MOST_BEATS = 4 * 3600, 600
_SIMULATED_LAN = ip_network("10.0.0.0/8")


def _beacon(low: float, high: float, s: Scene) -> None:
    period, is_web = s.between(low, high), s.chance(0.4)
    count = min(int(_BEACON_SECONDS / period), _MOST_BEATS)
    times = s.paced(count, period, s.one_of([0.02, 0.1, 0.3]))
    calls = s.calls(times, s.actor(), s.outside(1), 443 if is_web else s.odd_port())
    up, down = (s.around(count, s.between(100, 2000) + 600 * is_web, 0.02) for _ in range(2))
    s.add(
        shapes.session(calls, up, down, s.around(count, 0.3, 0.2), TLS if is_web else UNIDENTIFIED), CONTROL
    )


_KINDS: Mapping[str, Sequence[Actor]] = {
    "scans": (attacks.vertical_scan, attacks.horizontal_scan),
    "floods": (attacks.spoofed_flood, attacks.direct_flood),
    "guessing": (attacks.brute_force, attacks.brute_force),
    "beacons, 2 to 30 s": (partial(_beacon, 2, 6), partial(_beacon, 6, 30)),
    "beacons, 30 s to 5 min": (partial(_beacon, 30, 90), partial(_beacon, 90, 300)),
}


@dataclass(frozen=True)
class Recall:
    """Of one kind of attack, with a figure for each model."""

    kind: str
    planted: int
    alerted: list[int]
    flagged: list[float]
    """The mean share of an attack's flows."""


def _planted(
    actor: Actor, rng: np.random.Generator, backgrounds: Sequence[Records], policy: Policy
) -> Capture:
    real = backgrounds[int(rng.integers(len(backgrounds)))]
    background = real[rng.integers(max(len(real) - _MOST_BACKGROUND, 1)) :][:_MOST_BACKGROUND]
    scene = Scene(rng, background)
    if len(own := background["src"][policy.inside(background["src"], background["local_orig"])]):
        scene.residents = own[rng.integers(len(own), size=4)]
    actor(scene)
    capture = scene.capture("")
    details = np.zeros(len(capture.records), DETAIL)
    details["source"] = FROM_PACKAGE
    is_planted = ~np.isin(capture.records["ts"], background["ts"])
    labels = np.where(is_planted, 1, UNLABELLED).astype(np.int16)
    return replace(capture, labels=labels, classes=(BENIGN, "Planted"), details=details)


def _outcome(capture: Capture, scorer: Scorer, policy: Policy) -> tuple[bool, float]:
    result, is_planted = replay(scorer, policy, capture.flows()), capture.labels > 0
    rows = [int(uid) for alert in result.alerts for uid in alert.uids]
    return bool(is_planted[rows].any()), float(result.flagged[is_planted].mean())


def planted_recall(
    scorers: Sequence[Scorer], backgrounds: Sequence[Records], policy: Policy, seed: int
) -> Iterator[Recall]:
    """Each attack plays alone, in a stretch of the benign `backgrounds`, with no allowlist."""
    policy = Policy((*policy.local_nets, _SIMULATED_LAN) if policy.local_nets else ())
    for number, (kind, actors) in enumerate(_KINDS.items() if backgrounds else ()):
        rng = np.random.default_rng([seed, number, 1])  # no scene of training has this seed
        captures = [_planted(actor, rng, backgrounds, policy) for actor in list(actors) * ROUNDS]
        found = np.array([[_outcome(capture, scorer, policy) for scorer in scorers] for capture in captures])
        alerted, flagged = found[..., 0].sum(0).astype(int), found[..., 1].mean(0)
        yield Recall(kind, len(captures), alerted.tolist(), flagged.tolist())
