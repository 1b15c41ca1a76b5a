"""The recipe of the built-in beacon model: python -m nidplug_training.beacons.recipe DATA OUT"""

import sys
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from nidplug.flows import Flows
from nidplug_training.beacons.fit import fit, write
from nidplug_training.beacons.real import Examples, joined_examples, real_looks, thinned, truth_of
from nidplug_training.data.sites import Site, read_batches, read_sites

SIMULATED, EPOCHS = 80_000, 5


def looks_at(site: Site) -> list[Examples]:
    """At each capture, with its other logs and without, since many sensors keep only conn.log."""

    def truth(flows: Flows) -> NDArray[np.integer]:
        return truth_of(site.labels(flows.records), site.classes)

    return [
        real_looks(read_batches(capture, events), site.policy, truth)
        for capture in site.captures
        for events in (True, False)
    ]


def examples_of(sites: Iterable[Site]) -> Examples:
    return joined_examples([thinned(*some) for site in sites if site.learn for some in looks_at(site)])


if __name__ == "__main__":
    if len(sys.argv) != 3:
        raise SystemExit(__doc__)
    examples = examples_of(read_sites(Path(sys.argv[1])))
    write(fit(examples, SIMULATED, EPOCHS), Path(sys.argv[2]), examples)
