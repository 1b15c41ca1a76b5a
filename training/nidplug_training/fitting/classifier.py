"""A classifier: a network of any architecture and perhaps trees, trained on windows or a data set's rows."""

import hashlib
import logging
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import nn

from nidplug_engines.choose import open_engine
from nidplug_engines.engine import TREES_GRAPH, VOTE, Floats
from nidplug_engines.export import export
from nidplug_engines.networks.catalog import NETWORKS
from nidplug_engines.networks.network import Network
from nidplug_engines.vote import vote
from nidplug_training.fitting.epochs import BATCH, Pair, Schedule, device, predict, run_epochs
from nidplug_training.fitting.losses import class_weights, loss_named
from nidplug_training.fitting.trees import Trees
from nidplug_training.settings import ENSEMBLE, GLT, PLAIN, Settings

log = logging.getLogger(__name__)

_CONVERTED_AT_ONCE = 8192
_SHARES = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)


@dataclass(frozen=True)
class Classifier:
    network: Network
    losses: list[float]
    trees: Trees | None = None
    share: float = 0
    """The trees' part of the vote."""

    def predict(self, windows: NDArray[Any]) -> Floats:
        probabilities = predict(self.network, windows)
        return vote(probabilities, self.trees.predict(windows), self.share) if self.trees else probabilities

    def export(self, screen: nn.Module | None, checks: Floats, folder: Path) -> None:
        export(self.network, screen, checks, folder)
        if self.trees:
            (folder / TREES_GRAPH).write_bytes(self.trees.graph)
            np.savez_compressed(folder / VOTE, share=self.share, probabilities=self.trees.predict(checks))

    def quickest(self, folder: Path) -> Callable[[NDArray[Any]], Floats]:
        """`predict`, or on a CPU the graph that was exported to this folder, which takes half the time."""
        if device().type != "cpu":
            return self.predict
        engine = open_engine("cpu", folder)

        def run(windows: NDArray[Any]) -> Floats:
            parts = np.array_split(windows, len(windows) // _CONVERTED_AT_ONCE + 1)
            return np.concatenate([engine.run(part.astype(np.float32)) for part in parts])

        return run


def new_network(settings: Settings, windows: NDArray[Any], classes: int) -> Network:
    kind = NETWORKS[settings.architecture]
    shape = {"length": windows.shape[1]} if settings.architecture == GLT else {}
    return kind(kind.Config(windows.shape[2], classes, **shape, **kind.sizes[settings.size]))


def epochs_for(budget: int, examples: int) -> int:
    # A small log needs more passes than a large one to take as many steps.
    return int(np.clip(budget // examples, 3, max(40, min(600 * BATCH // examples, 200))))


def checkpoint_in(folder: Path, train: Pair, *choices: object) -> Path:
    """A checkpoint's path, which only the same examples and choices lead to again."""
    fingerprint = hashlib.sha256(repr(choices).encode())
    for array in train:
        fingerprint.update(array.data)
    return folder / f"{fingerprint.hexdigest()[:16]}.safetensors"


def _best_share(network: Floats, trees: Floats, truth: NDArray[Any]) -> float:
    """The trees' best part of the vote. By likelihood, which is steadier than accuracy on few flows."""
    rows = np.arange(len(truth))
    return max(_SHARES, key=lambda share: np.log(vote(network, trees, share)[rows, truth] + 1e-9).sum())


def train_classifier(
    network: Network,
    train: Pair,
    validation: Pair,
    settings: Settings,
    schedule: Schedule,
    uncut: int | None = None,
) -> Classifier:
    """Train the network, then any trees. Features after the first `uncut` are pieces of those."""
    counts = np.bincount(train[1], minlength=network.config.classes)
    loss = loss_named(settings.loss_name, counts, settings.alpha)
    name = "GLT" if settings.architecture == GLT else settings.architecture
    losses = run_epochs(network, loss, train, validation, schedule, name)
    if not settings.has_trees:
        return Classifier(network, losses)
    log.info("boosting the trees")
    weights = class_weights(counts, 0 if settings.loss_name == PLAIN else settings.alpha)
    trees = Trees(train, validation, weights, tuned=settings.architecture != ENSEMBLE, uncut=uncut)
    share = _best_share(predict(network, validation[0]), trees.predict(validation[0]), validation[1])
    return Classifier(network, losses, trees, share)
