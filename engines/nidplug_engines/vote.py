"""An ensemble: the network on any engine, its trees on the CPU, and a weighted mean of the two."""

from pathlib import Path

import numpy as np

from nidplug_engines.cpu import CpuEngine
from nidplug_engines.engine import TREES_GRAPH, VOTE, Checks, Engine, Floats, verify


class CpuTrees(CpuEngine):
    """The trees. Their inputs are single flows (n x features)."""

    graph = TREES_GRAPH
    batch = large_batch = 2048


def vote(network: Floats, trees: Floats, share: float) -> Floats:
    """The weighted mean, in which the trees have `share`. Two hard votes would tie whenever they differ."""
    return network + np.float32(share) * (trees - network)


class Ensemble:
    def __init__(self, network: Engine, folder: Path) -> None:
        self.name, self.on_gpu, self.tolerance = network.name, network.on_gpu, network.tolerance
        self._network, self._trees = network, CpuTrees(folder)
        with np.load(folder / VOTE, allow_pickle=False) as stored:
            self._share = float(stored["share"])
            verify(self._trees, Checks.read(folder).windows[:, -1], stored["probabilities"])

    def run(self, inputs: Floats) -> Floats:
        return vote(self._network.run(inputs), self._trees.run(inputs[:, -1]), self._share)


def with_trees(network: Engine, folder: Path) -> Engine:
    return Ensemble(network, folder) if (folder / TREES_GRAPH).exists() else network
