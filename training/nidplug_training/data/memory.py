"""A model's memory: a few windows of each class that it learnt from logs. Fine-tuning rehearses them."""

from pathlib import Path

import numpy as np

from nidplug.model import MEMORY, Model
from nidplug_training.data.dataset import Examples

_PER_CLASS = 500


def remember(examples: Examples, folder: Path, seed: int) -> None:
    """Store some windows of each class. They hold no address, port or time; simulated ones can be made again."""
    order = np.random.default_rng(seed).permutation(np.flatnonzero(~examples.simulated))
    rows = [order[examples.classes[order] == code][:_PER_CLASS] for code in np.unique(examples.classes)]
    kept = examples[np.concatenate(rows)]
    np.savez_compressed(folder / MEMORY, windows=kept.windows, classes=kept.classes)


def recall(model: Model) -> Examples | None:
    if MEMORY not in model.files:
        return None
    with np.load(model.folder / MEMORY, allow_pickle=False) as stored:
        return Examples(stored["windows"], stored["classes"], np.zeros(len(stored["classes"]), np.bool_))
