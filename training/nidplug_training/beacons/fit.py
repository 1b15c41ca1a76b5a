"""Trains the beacon model on simulated looks and real ones, and writes its folder."""

from pathlib import Path

import numpy as np
import torch

from nidplug.beacon_model import BeaconModel
from nidplug.judges.beat_features import NAMES, windows_of
from nidplug.judges.rhythms import GAPS
from nidplug_engines.engine import WEIGHTS
from nidplug_engines.networks.catalog import load_network
from nidplug_engines.networks.glt import Glt, GltConfig
from nidplug_training.beacons.real import Examples
from nidplug_training.beacons.simulated import simulated_looks
from nidplug_training.fitting.classifier import Classifier
from nidplug_training.fitting.epochs import Pair, Schedule, run_epochs

THRESHOLD = 0.8
_REAL_SHARE, _MOST_REPEATS = 0.15, 8
_CHECKS = 32
_SHAPE = GltConfig(
    len(NAMES), 2, GAPS, width=32, layers=1, heads=4, feed_forward=64, lstm=32, head=32, dropout=0.05
)


def pairs(real: Examples, simulated: int, seed: int, features: tuple[str, ...]) -> tuple[Pair, Pair]:
    """For training, with the real looks repeated to carry some weight; and simulated ones for validation."""
    looks, labels = simulated_looks(simulated, seed)
    repeats = int(np.clip(_REAL_SHARE * simulated // max(len(real[1]), 1), 1, _MOST_REPEATS))
    looks = np.concatenate([looks, *[real[0]] * repeats], dtype=looks.dtype)
    labels = np.concatenate([labels, *[real[1]] * repeats])
    checked, truth = simulated_looks(simulated // 10, seed + 1)
    return (windows_of(looks, features).astype(np.float16), labels), (windows_of(checked, features), truth)


def fit(
    real: Examples, simulated: int, epochs: int, seed: int = 0, base: BeaconModel | None = None
) -> Classifier:
    """The GLT, afresh or from `base`."""
    train, validation = pairs(real, simulated, seed, base.features if base else NAMES)
    torch.manual_seed(seed)
    network = load_network(base.folder / WEIGHTS) if base else Glt(_SHAPE)
    schedule = Schedule(epochs, 1e-3 if base else 5e-3, seed, drops_pasts=False)
    losses = run_epochs(network, torch.nn.CrossEntropyLoss(), train, validation, schedule, "beacons")
    return Classifier(network, losses)


def write(
    classifier: Classifier, folder: Path, real: Examples, features: tuple[str, ...] = NAMES
) -> BeaconModel:
    folder.mkdir(parents=True, exist_ok=True)
    looks = simulated_looks(4 * _CHECKS, 0)[0]
    classifier.export(None, windows_of(looks[:: len(looks) // _CHECKS], features), folder)
    ordinary, implants = np.bincount(real[1], minlength=2).tolist()
    return BeaconModel(
        folder, features, THRESHOLD, {"ordinary_looks": ordinary, "implant_looks": implants}
    ).write()
