"""`retrain`'s part for the beacon model: fine-tune it on the looks at a site's own logs."""

import logging
import shutil
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from nidplug import beacon_model
from nidplug.alerts.policy import Policy
from nidplug.beacon_model import BeaconModel
from nidplug.flows import Flows
from nidplug.judges.scorer import BeatScorer
from nidplug.model import BENIGN, BUILT_IN
from nidplug.sources.logs.read import find_logs, read_logs
from nidplug.sources.logs.stdin import STDIN
from nidplug.sources.reading import Reading
from nidplug_training.beacons.fit import fit, write
from nidplug_training.beacons.real import IMPLANT, Examples, joined_examples, real_looks, thinned, truth_of
from nidplug_training.beacons.simulated import simulated_looks
from nidplug_training.data.captures import label_codes

log = logging.getLogger(__name__)

_SIMULATED, _EPOCHS = 15_000, 2
_MOST_REAL = 20_000
_MOST_LOSS = 0.05  # of the recall on simulated implants


class _Again(Reading):
    """The first reading has named the bad rows."""

    def skip(self, place: str, reason: str) -> None:
        self.skipped += 1


def read_examples(inputs: Iterable[Path], all_benign: bool) -> Examples:
    """Each input is one capture, with any other logs that its folder has."""
    parts = []
    for path in (path for path in inputs if path != STDIN and not path.is_fifo()):

        def truth(flows: Flows, name: str = str(path)) -> NDArray[np.integer]:
            codes = label_codes(flows, classes := {BENIGN: 0}, name)
            return truth_of(np.maximum(codes, 0) if all_benign else codes, tuple(classes))

        batches = read_logs(find_logs([path], events=True), _Again(details=True, events=True))
        parts.append(thinned(*real_looks(batches, Policy(), truth)))
    return joined_examples(parts)


def _wrong(model: BeaconModel, examples: Examples) -> NDArray[np.bool_]:
    found: NDArray[np.bool_] = (BeatScorer(model).score(examples[0]) >= model.threshold) != (
        examples[1] == IMPLANT
    )
    return found


def adapt(base: BeaconModel, examples: Examples, model_folder: Path, seed: int) -> None:
    """Gives the model in this folder a beacon model: a better one if the examples teach anything, or else `base`."""
    folder = model_folder / beacon_model.FOLDER
    rows = np.random.default_rng(seed).permutation(len(examples[1]))[:_MOST_REAL]
    examples = examples[0][rows], examples[1][rows]
    if len(rows) and (before := int(_wrong(base, examples).sum())):
        new = write(fit(examples, _SIMULATED, _EPOCHS, seed + 1000, base), folder, examples, base.features)
        looks, labels = simulated_looks(_SIMULATED // 3, seed + 2000)
        implants = looks[labels == IMPLANT], labels[labels == IMPLANT]
        recalls = [1 - _wrong(model, implants).mean() for model in (base, new)]
        after = int(_wrong(new, examples).sum())
        is_better = after < before and recalls[1] >= recalls[0] - _MOST_LOSS
        log.info(
            f"the beacon model misjudged {before:,} of {len(rows):,} windows of these logs, and once trained on them "
            f"{after:,}; its recall on simulated ones goes from {recalls[0]:.0%} to {recalls[1]:.0%}"
            + ("" if is_better else ", so it stays as it was")
        )
        if is_better:
            return
        shutil.rmtree(folder)
    if base.folder.parent != BUILT_IN:  # without one of its own, a model gains from each release's
        shutil.copytree(base.folder, folder, copy_function=shutil.copyfile)
