"""For each group of networks, a model that has not seen them: python -m tests.benchmarks.folds DATA DIR

The flow model's recipe runs at half its size. DIR/with-trees has the same models, with boosted trees in an equal vote.
"""

import shutil
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

from nidplug import beacon_model
from nidplug_engines.engine import TREES_GRAPH, VOTE, Checks
from nidplug_training import default_model
from nidplug_training.beacons import recipe
from nidplug_training.beacons.fit import fit, write
from nidplug_training.fitting.from_captures import train_on_captures
from nidplug_training.fitting.trees import Trees
from nidplug_training.retrain import backgrounds_of
from nidplug_training.simulation.corpus import simulate
from tests.benchmarks.sites import FOLDS, fold_of, read_sites

SETTINGS = replace(default_model.SETTINGS, epochs=4, most_examples=450_000)


def add_trees(trained, folder):
    shutil.copytree(trained.model.folder, folder, dirs_exist_ok=True)
    pair = trained.train.windows[::2], trained.train.classes[::2]
    trees = Trees(pair, (pair[0][:100], pair[1][:100]), np.ones(len(trained.model.classes)), rounds=80)
    (folder / TREES_GRAPH).write_bytes(trees.graph)
    np.savez_compressed(folder / VOTE, share=0.5, probabilities=trees.predict(Checks.read(folder).windows))
    replace(trained.model, folder=folder).write()


def main(data, out):
    sites, labelled = read_sites(data), default_model.load(Path(data))
    for fold in range(len(FOLDS)):
        seen, folder = [site for site in sites if fold_of(site.network) != fold], Path(out, str(fold))
        captures = [default_model.thinned(capture) for capture in labelled if fold_of(capture.name) != fold]
        captures += default_model.ordinary_flows(seen)
        scenes = simulate(default_model.SCENES // 2, 0, backgrounds_of(captures))
        with tempfile.TemporaryDirectory() as work:
            Path(work, "model").mkdir()
            trained = train_on_captures([*captures, *scenes], SETTINGS, None, Path(work))
            shutil.copytree(trained.model.write().folder, folder, dirs_exist_ok=True)
            examples = recipe.examples_of(seen)
            write(fit(examples, recipe.SIMULATED, recipe.EPOCHS), folder / beacon_model.FOLDER, examples)
            add_trees(
                replace(trained, model=replace(trained.model, folder=folder)),
                Path(out, "with-trees", str(fold)),
            )


if __name__ == "__main__":
    main(*sys.argv[1:])
