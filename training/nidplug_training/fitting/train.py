"""Captures in, a model folder's files out."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from nidplug.errors import InputError
from nidplug.features.scaling import Scaling
from nidplug.features.sets import learnable
from nidplug.features.stream import FEATURE_SET
from nidplug.flows import DETAIL, FROM_PACKAGE
from nidplug.model import Model
from nidplug_engines.engine import WEIGHTS, Floats
from nidplug_engines.networks.catalog import load_network
from nidplug_engines.networks.network import Network
from nidplug_training.data import memory
from nidplug_training.data.captures import Capture, count_classes, merge_classes
from nidplug_training.data.dataset import Dataset, Examples
from nidplug_training.data.splits import TEST, TRAIN, VALIDATION
from nidplug_training.fitting.distil import choose_band, distil
from nidplug_training.fitting.fit import Schedule
from nidplug_training.fitting.int8 import try_int8
from nidplug_training.fitting.learn import checkpoint_in, epochs_for, learn, new_network
from nidplug_training.settings import GLT, Settings
from nidplug_training.simulation.corpus import simulate

log = logging.getLogger(__name__)

_FALSE_POSITIVES = {False: 1e-3, True: 3e-3}  # real, simulated: the look-alikes are all hard cases
# Scenes hold far more attacks than any real network, so a model that saw them must be surer.
_THRESHOLD_RANGES = {False: (0.5, 0.98), True: (0.9, 0.98)}
_LEAST_SHARE = 0.02  # of an epoch, for each class of the site's own
CHECK_COUNT = 48


@dataclass(frozen=True)
class Trained:
    model: Model
    """Its manifest is not written yet."""
    dataset: Dataset
    train: Examples
    test: Examples
    losses: list[float]


def _widened(base: Model, classes: int) -> Network:
    old = load_network(base.folder / WEIGHTS)
    network, state = type(old)(replace(old.config, classes=classes)), old.state_dict()
    for name in ("output.weight", "output.bias"):  # new classes come last, and start untrained
        state[name] = torch.cat([state[name], network.state_dict()[name][len(base.classes) :]])
    network.load_state_dict(state)
    return network


def _with_site_heard(examples: Examples) -> Examples:
    """Repeats a class of real flows that the simulated ones would drown: ten corrected flows must count."""
    rows = [np.arange(len(examples))]
    for code in np.unique(examples.classes) if examples.simulated.any() else ():
        real = np.flatnonzero((examples.classes == code) & ~examples.simulated)
        if 0 < len(real) < len(examples) * _LEAST_SHARE:
            rows.append(np.tile(real, min(int(len(examples) * _LEAST_SHARE / len(real)) - 1, 50)))
    return examples[np.concatenate(rows)] if len(rows) > 1 else examples


def choose_threshold(probabilities: Floats, examples: Examples) -> float:
    """The lowest that keeps the flagged share of benign validation flows within its budget."""
    scores = 1 - probabilities[:, 0]
    groups = {kind: scores[(examples.classes == 0) & (examples.simulated == kind)] for kind in (False, True)}
    needed = [
        np.quantile(group, 1 - _FALSE_POSITIVES[kind], method="higher") + 1e-4
        for kind, group in groups.items()
        if len(group)
    ]
    return round(
        float(np.clip(max(needed, default=0), *_THRESHOLD_RANGES[bool(examples.simulated.any())])), 4
    )


def _check_windows(dataset: Dataset, scaling: Scaling) -> Floats:
    scenes = [replace(scene, details=np.zeros(len(scene.records), DETAIL)) for scene in simulate(8, seed=0)]
    for scene in scenes:
        assert scene.details is not None
        scene.details["source"] = FROM_PACKAGE
    checks = Dataset(scenes, tuple(count_classes(scenes)), CHECK_COUNT, 0, dataset.feature_set, dataset.names)
    return checks.examples(TRAIN, scaling).windows.astype(np.float32)


def typical_of(examples: Examples) -> tuple[float, ...]:
    typical = np.median(examples.windows[examples.classes == 0, -1].astype(np.float32), axis=0)
    return tuple(round(value, 3) for value in typical.tolist())


def _provenance(
    captures: Sequence[Capture], settings: Settings, base: Model | None, epochs: int
) -> dict[str, Any]:
    scenes = [capture for capture in captures if capture.simulated]
    return {
        "logs": [{"name": c.name, "classes": count_classes([c])} for c in captures if not c.simulated],
        "simulated": {"scenes": len(scenes), "classes": count_classes(scenes)},
        "from": base and base.name,
    } | settings.provenance(epochs)


def train(captures: Sequence[Capture], settings: Settings, base: Model | None, workshop: Path) -> Trained:
    """Writes the network's files to `workshop`/model."""
    torch.manual_seed(settings.seed)
    classes = merge_classes(base.classes if base else (), count_classes(captures))
    sources = (int(c.details["source"].min()) for c in captures if c.details is not None and len(c.details))
    feature_set = base.feature_set if base else settings.feature_set
    names = base.features if base else learnable(feature_set, min(sources, default=FROM_PACKAGE))
    dataset = Dataset(captures, classes, settings.most_examples, settings.seed, feature_set, names)
    scaling = base.scaling if base else dataset.fit_scaling()
    examples, validation, test = (dataset.examples(part, scaling) for part in (TRAIN, VALIDATION, TEST))
    if not len(validation) or not len(test):
        raise InputError(
            "the labelled flows are too few, or too close together, to hold any out. Label more of them"
        )
    if base and (remembered := memory.recall(base)):
        examples += remembered
    log.info(f"{len(examples):,} windows to train on, {len(validation):,} to validate, {len(test):,} to test")

    if base:
        trees = settings.trees or base.has_trees
        settings = replace(settings, size=base.size, architecture=base.architecture, trees=trees)
        settings = replace(settings, loss=settings.loss or base.training.get("loss"))
    folder = workshop / "model"
    if settings.keeps_memory:
        memory.remember(examples, folder, settings.seed)
    examples = _with_site_heard(examples)
    epochs = settings.epochs or epochs_for(settings.budget // (2 if base else 1), len(examples))
    taught = examples.windows, examples.classes
    checkpoint = checkpoint_in(workshop, taught, settings, classes, base and base.name)
    schedule = Schedule(epochs, settings.peak_rate / (2 if base else 1), settings.seed, checkpoint)
    network = _widened(base, len(classes)) if base else new_network(settings, examples.windows, len(classes))
    learnt = learn(network, taught, (validation.windows, validation.classes), settings, schedule)

    log.info("distilling the screen and compiling")
    threshold = choose_threshold(learnt.predict(validation.windows), validation)
    torch.manual_seed(settings.seed)
    traffic = dataset.sample(settings.most_examples // 2, settings.seed)
    met = traffic.examples(VALIDATION, scaling)
    spliceable = names if feature_set == FEATURE_SET else ()
    screen = distil(
        learnt.predict,
        (examples, traffic.examples(TRAIN, scaling)),
        met + validation,
        settings.seed,
        spliceable,
    )
    band, screening = choose_band(
        learnt.predict, screen, met if len(met) >= 2000 else met + validation, threshold
    )
    learnt.export(screen, _check_windows(dataset, scaling), folder)
    # Other networks spend their time in LSTMs, which stay in FP32.
    plain_glt = settings.architecture == GLT and not settings.has_trees
    int8 = try_int8(network, examples, validation, threshold, folder) if plain_glt else {"used": False}

    model = Model(
        folder,
        settings.architecture,
        settings.size,
        scaling,
        classes,
        threshold,
        band,
        typical_of(examples),
        _provenance(captures, settings, base, len(learnt.losses)),
        {"screen": screening, "int8": int8},
        feature_set,
        names,
    )
    return Trained(model, dataset, examples, test, learnt.losses)
