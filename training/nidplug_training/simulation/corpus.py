"""Scenes by the hundred, for training."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from nidplug.flows import Records
from nidplug_training.data.captures import Capture
from nidplug_training.simulation.attacks import ATTACKS
from nidplug_training.simulation.benign import LOOK_ALIKES
from nidplug_training.simulation.scene import Actor, Scene

_MOST_BACKGROUND = 3000


def _play(scene: Scene, actors: Mapping[Actor, int], count: int) -> None:
    cast = [actor for actor, weight in actors.items() for _ in range(weight)]
    for _ in range(count):
        scene.one_of(cast)(scene)


def simulate(scenes: int, seed: int, backgrounds: Sequence[Records] = ()) -> Iterator[Capture]:
    """A third of the scenes play out within stretches of the real benign `backgrounds`, on their hosts."""
    for number in range(scenes):
        rng, background = np.random.default_rng([seed, number]), None
        if backgrounds and number % 3 == 0:
            real = backgrounds[int(rng.integers(len(backgrounds)))]
            background = real[rng.integers(max(len(real) - _MOST_BACKGROUND, 1)) :][:_MOST_BACKGROUND]
        scene = Scene(rng, background)
        _play(scene, LOOK_ALIKES, int(rng.integers(1, 9)))
        _play(scene, ATTACKS, int(rng.integers(1, 4)))
        yield scene.capture(f"scene {number}")
