"""Captures in, a model folder's files out."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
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
from nidplug_engines.export import export_screen, load_screen
from nidplug_engines.networks.catalog import load_network
from nidplug_engines.networks.network import Network
from nidplug_training.data import memory
from nidplug_training.data.captures import Capture, count_classes, merge_classes
from nidplug_training.data.dataset import Dataset, Examples
from nidplug_training.data.splits import TEST, TRAIN, VALIDATION
from nidplug_training.fitting.classifier import checkpoint_in, epochs_for, new_network, train_classifier
from nidplug_training.fitting.distil import SCREEN_EPOCHS, choose_band, distil
from nidplug_training.fitting.epochs import Schedule
from nidplug_training.fitting.int8 import try_int8
from nidplug_training.fitting.splice import spliced
from nidplug_training.settings import GLT, Settings
from nidplug_training.simulation.corpus import simulate

log = logging.getLogger(__name__)

_REAL_FALSE_POSITIVES = 1e-3
_SIMULATED_FALSE_POSITIVES = 3e-3  # the look-alikes are all hard cases
_LEAST_THRESHOLD, _GREATEST_THRESHOLD = 0.5, 0.98
# Scenes hold far more attacks than any real network, so a model that saw them must be surer.
_LEAST_SIMULATED_THRESHOLD = 0.9
_LEAST_SHARE = 0.02  # of an epoch, for each class of the site's own
_SPLICED_SCREEN_EPOCHS = 20  # splicing triples the windows
_LEAST_FOR_BAND = 2000
_REHEARSED_EPOCHS = 2
CHECK_COUNT = 48


@dataclass(frozen=True)
class Trained:
    model: Model
    """The new model, whose manifest is not written yet."""
    dataset: Dataset
    train: Examples
    test: Examples
    losses: list[float]


def _with_more_classes(base: Model, classes: int) -> Network:
    old = load_network(base.folder / WEIGHTS)
    network, state = type(old)(replace(old.config, classes=classes)), old.state_dict()
    for name in ("output.weight", "output.bias"):  # new classes come last, and start untrained
        state[name] = torch.cat([state[name], network.state_dict()[name][len(base.classes) :]])
    network.load_state_dict(state)
    return network


def _oversample_real(examples: Examples) -> Examples:
    """Repeats a class of real flows that the simulated ones would drown: ten corrected flows must count."""
    rows = [np.arange(len(examples))]
    for code in np.unique(examples.classes) if examples.simulated.any() else ():
        real = np.flatnonzero((examples.classes == code) & ~examples.simulated)
        if 0 < len(real) < len(examples) * _LEAST_SHARE:
            rows.append(np.tile(real, min(int(len(examples) * _LEAST_SHARE / len(real)) - 1, 50)))
    return examples[np.concatenate(rows)] if len(rows) > 1 else examples


def choose_threshold(probabilities: Floats, examples: Examples) -> float:
    """The lowest threshold that keeps the flagged share of benign validation flows within its budget."""
    scores, benign = 1 - probabilities[:, 0], examples.classes == 0
    budgets = (
        (scores[benign & ~examples.simulated], _REAL_FALSE_POSITIVES),
        (scores[benign & examples.simulated], _SIMULATED_FALSE_POSITIVES),
    )
    needed = [np.quantile(group, 1 - share, method="higher") + 1e-4 for group, share in budgets if len(group)]
    least = _LEAST_SIMULATED_THRESHOLD if examples.simulated.any() else _LEAST_THRESHOLD
    return round(float(np.clip(max(needed, default=0), least, _GREATEST_THRESHOLD)), 4)


def _check_windows(dataset: Dataset, scaling: Scaling) -> Floats:
    """Simulated windows with the model's features, on which engines will be checked."""
    scenes = [replace(scene, details=np.zeros(len(scene.records), DETAIL)) for scene in simulate(8, seed=0)]
    for scene in scenes:
        assert scene.details is not None
        scene.details["source"] = FROM_PACKAGE
    checks = Dataset(scenes, tuple(count_classes(scenes)), CHECK_COUNT, 0, dataset.feature_set, dataset.names)
    return checks.examples(TRAIN, scaling).windows.astype(np.float32)


def typical_of(examples: Examples) -> tuple[float, ...]:
    """The median of each scaled feature over the benign flows."""
    typical = np.median(examples.windows[examples.classes == 0, -1].astype(np.float32), axis=0)
    return tuple(round(value, 3) for value in typical.tolist())


def _epochs(settings: Settings, examples: Examples, is_tuning: bool, knows_classes: bool) -> int:
    if knows_classes and examples.simulated.any():
        # Most windows are of scenes, like those that the model knows. More passes only learn these by heart.
        return _REHEARSED_EPOCHS
    return epochs_for(settings.budget // (2 if is_tuning else 1), len(examples))


def _provenance(
    captures: Sequence[Capture], settings: Settings, base: Model | None, epochs: int
) -> dict[str, Any]:
    scenes = [capture for capture in captures if capture.simulated]
    return {
        "logs": [{"name": c.name, "classes": count_classes([c])} for c in captures if not c.simulated],
        "simulated": {"scenes": len(scenes), "classes": count_classes(scenes)},
        "from": base and base.name,
    } | settings.provenance(epochs)


def train_on_captures(
    captures: Sequence[Capture], settings: Settings, base: Model | None, work: Path
) -> Trained:
    """Train a classifier and its screen, and write their files to `work`/model. `base` sets the features."""
    torch.manual_seed(settings.seed)
    classes = merge_classes(base.classes if base else (), count_classes(captures))
    sources = (
        int(c.details["source"][rows].min()) for c in captures if c.details is not None for rows in c.steps()
    )
    feature_set = base.feature_set if base else settings.feature_set
    names = base.features if base else learnable(feature_set, min(sources, default=FROM_PACKAGE))
    dataset = Dataset(captures, classes, settings.most_examples, settings.seed, feature_set, names)
    scaling = base.scaling if base else dataset.fit_scaling()
    traffic = dataset.sample(settings.most_examples // 2, settings.seed)
    examples, validation, test, unbalanced_train, unbalanced = dataset.gather(
        [(dataset, TRAIN), (dataset, VALIDATION), (dataset, TEST), (traffic, TRAIN), (traffic, VALIDATION)],
        scaling,
    )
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
    folder = work / "model"
    if settings.keeps_memory:
        memory.remember(examples, folder, settings.seed)
    examples = _oversample_real(examples)
    knows_classes = base is not None and base.classes == classes
    epochs = settings.epochs or _epochs(settings, examples, base is not None, knows_classes)
    pair = examples.windows, examples.classes
    checkpoint = checkpoint_in(work, pair, settings, classes, base and base.name)
    schedule = Schedule(epochs, settings.peak_rate / (2 if base else 1), settings.seed, checkpoint)
    network = (
        _with_more_classes(base, len(classes))
        if base
        else new_network(settings, examples.windows, len(classes))
    )
    classifier = train_classifier(network, pair, (validation.windows, validation.classes), settings, schedule)

    log.info("distilling the screen and compiling")
    classifier.export(None, _check_windows(dataset, scaling), folder)
    teacher = classifier.quickest(folder)
    threshold = choose_threshold(teacher(validation.windows), validation)
    torch.manual_seed(settings.seed)
    held_out = unbalanced + validation
    splices = feature_set == FEATURE_SET  # only nidplug's own features fall into contexts
    screen = distil(
        teacher,
        (examples, unbalanced_train),
        held_out,
        settings.seed,
        most_epochs=_SPLICED_SCREEN_EPOCHS if splices else SCREEN_EPOCHS,
        splice=partial(spliced, names=names) if splices else None,
        start=load_screen(base.folder) if base and knows_classes else None,
    )
    for_band = unbalanced if len(unbalanced) >= _LEAST_FOR_BAND else held_out
    band, screening = choose_band(teacher, screen, for_band, threshold)
    export_screen(screen, folder)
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
        _provenance(captures, settings, base, len(classifier.losses)),
        {"screen": screening, "int8": int8},
        feature_set,
        names,
        vetted=base.vetted if base else settings.vetted,
        most_held=base.most_held if base else settings.most_held,
    )
    return Trained(model, dataset, examples, test, classifier.losses)
