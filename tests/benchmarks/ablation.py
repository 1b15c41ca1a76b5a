"""Variants of the flow model, trained on simulation alone: python -m tests.benchmarks.ablation DATA"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from nidplug.features import per_flow
from nidplug.features.stream import NAMES, FeatureStream
from nidplug.features.windows import Windows
from nidplug_engines.networks.glt import SIZES, Glt, GltConfig
from nidplug_training import default_model
from nidplug_training.data.captures import count_classes
from nidplug_training.data.dataset import Dataset
from nidplug_training.data.splits import TRAIN, VALIDATION
from nidplug_training.fitting import epochs
from nidplug_training.fitting.from_captures import choose_threshold
from nidplug_training.fitting.losses import power_smoothed
from nidplug_training.judging.compare import fit_tree, tree_probabilities
from nidplug_training.simulation.corpus import simulate


def windows_of(capture, scaling):
    features = FeatureStream().extract(capture.records)
    return Windows(len(NAMES)).advance(features, scaling.apply(features.values), capture.labels >= 0)


def ablation(captures):
    scenes = list(simulate(900, seed=1))
    classes = tuple(count_classes(scenes))
    dataset = Dataset(scenes, classes, 250_000, seed=1)
    scaling = dataset.fit_scaling()
    train, validation = dataset.examples(TRAIN, scaling), dataset.examples(VALIDATION, scaling)
    real = [(windows_of(capture, scaling), capture.labels[capture.labels >= 0] > 0) for capture in captures]
    everything, own = len(NAMES), len(per_flow.NAMES)
    narrow = {"width": 32, "feed_forward": 64, "lstm": 32, "head": 32}
    variants = {
        "GLT, compact": (10, everything, {}),
        "GLT, half as wide": (10, everything, narrow),
        "GLT, newest flow only": (1, everything, {}),
        "GLT, no context": (10, own, {}),
        "Trees": (1, everything, None),
        "Trees, no context": (1, own, None),
    }
    print("| Variant | Simulated attacks flagged | Simulated benign flagged | Mean recall | Benign flagged |")
    for name, (length, width, shape) in variants.items():
        part = np.s_[:, -length:, :width]
        if shape is None:
            tree = fit_tree(replace(train, windows=train.windows[part]), 1)

            def predict(windows, tree=tree, width=width):
                return tree_probabilities(tree, windows[:, -1, :width], len(classes))
        else:
            torch.manual_seed(1)
            glt = Glt(GltConfig(width, len(classes), length, **SIZES["compact"] | shape))
            pairs = [(examples.windows[part], examples.classes) for examples in (train, validation)]
            epochs.run_epochs(
                glt, power_smoothed(np.bincount(train.classes)), *pairs, epochs.Schedule(4, 3e-3, 1), name
            )

            def predict(windows, glt=glt, part=part):
                return epochs.predict(glt, windows[part])

        threshold = choose_threshold(probabilities := predict(validation.windows), validation)
        simulated = 1 - probabilities[:, 0] >= threshold
        flagged = [(1 - predict(windows)[:, 0] >= threshold, attack) for windows, attack in real]
        figures = (
            simulated[validation.classes > 0].mean(),
            simulated[validation.classes == 0].mean(),
            np.mean([flags[attack].mean() for flags, attack in flagged if attack.any()]),
            np.concatenate([flags[~attack] for flags, attack in flagged]).mean(),
        )
        print("|", " | ".join([name, *(f"{figure:.2%}" for figure in figures)]), "|", flush=True)


if __name__ == "__main__":
    ablation(default_model.load(Path(sys.argv[1])))
