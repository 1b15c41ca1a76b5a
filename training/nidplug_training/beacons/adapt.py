"""`retrain`'s part for the beacon model: fine-tune it on the looks at a site's own logs."""

import logging
import shutil
from collections.abc import Callable, Sequence
from ipaddress import ip_network
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from nidplug import beacon_model
from nidplug.alerts.policy import Policy
from nidplug.beacon_model import BeaconModel
from nidplug.flows import Flows, Records
from nidplug.judges.beacons import levels_of
from nidplug.judges.beat_features import windows_of
from nidplug.judges.cases import ALERT
from nidplug.judges.scorer import BeatScorer
from nidplug.model import BUILT_IN
from nidplug_training.beacons.fit import fit, write
from nidplug_training.beacons.real import (
    CORRECTED,
    IMPLANT,
    ORDINARY,
    UNSAID,
    UNSURE,
    Examples,
    joined_examples,
    real_looks,
    thinned,
    truth_of,
)
from nidplug_training.beacons.simulated import simulated_looks
from nidplug_training.data.captures import UNLABELLED
from nidplug_training.judging.review import Review

log = logging.getLogger(__name__)

_SIMULATED, _EPOCHS = 15_000, 2
_MOST_REAL = 20_000
_SHARES = (0.01, 0.04)  # the misjudged looks, beside the simulated. The gentlest that works costs least
_MOST_LOSS = 0.05  # of the recall on simulated implants
_LASTING_SECONDS, _LASTING_BEATS = 86400.0, 1000


def _examples_of(review: Review, policy: Policy) -> Examples:
    capture, start = review.capture, 0
    truths = np.select(
        [review.withheld, review.corrected, capture.labels == UNLABELLED],
        list(map(np.int8, (UNSURE, CORRECTED, UNSAID))),
        truth_of(capture.labels, capture.classes),
    )

    def truth(flows: Flows) -> NDArray[np.integer]:
        nonlocal start
        own, start = truths[start : start + len(flows)], start + len(flows)
        return np.pad(own, (0, len(flows) - len(own)), constant_values=UNSAID)  # a log may have grown since

    alerted = [ip_network(raised.alert.src) for raised in review.standing if raised.alert.src]
    return thinned(*real_looks(review.logs.source(), policy, truth, alerted))


def read_examples(reviews: Sequence[Review], policy: Policy) -> Examples:
    return joined_examples([_examples_of(review, policy) for review in reviews])


def _would_alert(looks: Records, scores: NDArray[np.float32], threshold: float) -> NDArray[np.bool_]:
    """By the judge's own rules, were the conversation to go on: an hour's logs hold tomorrow's false alert."""
    lasting = looks.copy()
    lasting["seconds"], lasting["beats"] = _LASTING_SECONDS, _LASTING_BEATS
    found: NDArray[np.bool_] = levels_of(lasting, scores, threshold) == ALERT
    return found


def _misjudged(examples: Examples, scores: NDArray[np.float32], threshold: float) -> NDArray[np.bool_]:
    """An implant that no score could make an alert is not the model's fault."""
    looks, labels = examples
    wanted = (labels == IMPLANT) & _would_alert(looks, np.ones_like(scores), threshold)
    found: NDArray[np.bool_] = _would_alert(looks, scores, threshold) != wanted
    return found


def _improve(base: BeaconModel, examples: Examples, folder: Path, seed: int) -> bool:
    """Writes a model to the folder, if one misjudges fewer of the examples without going blind."""
    (looks, labels), score = examples, BeatScorer(base).score
    wrong = _misjudged(examples, score(looks), base.threshold)
    conversations = looks["fact"]["conversation"]
    # Nobody has vouched for these, and each may be an implant that is too young for an alert.
    kept = ~np.isin(conversations, conversations[wrong & (labels == ORDINARY)])
    if not (before := int(wrong[kept].sum())):
        return False
    hard = np.flatnonzero(np.isin(conversations, conversations[wrong & kept]) & kept)
    labels = np.where(labels == CORRECTED, ORDINARY, labels)
    examples = looks[kept], labels[kept]
    simulated, truth = simulated_looks(_SIMULATED // 3, seed + 2000)

    def recall(score: Callable[[Records], NDArray[np.float32]]) -> float:
        return float((score(simulated[truth == IMPLANT]) >= base.threshold).mean())

    best, fewest, recall_before = None, before, recall(score)
    for share in _SHARES:
        rows = np.concatenate(
            [np.flatnonzero(kept), np.resize(hard, max(int(share * _SIMULATED), len(hard)))]
        )
        new = fit((looks[rows], labels[rows]), _SIMULATED, _EPOCHS, seed + 1000, base)

        def new_score(
            looks: Records, predict: Callable[..., NDArray[np.float32]] = new.predict
        ) -> NDArray[np.float32]:
            return predict(windows_of(looks, base.features))[:, 1]

        after, recall_after = (
            int(_misjudged(examples, new_score(examples[0]), base.threshold).sum()),
            recall(new_score),
        )
        is_blind = recall_after < recall_before - _MOST_LOSS
        log.info(
            f"the beacon model misjudged {before:,} of {len(examples[1]):,} windows of these logs, and once trained "
            f"on them {after:,}; its recall on simulated ones goes from {recall_before:.0%} to {recall_after:.0%}"
            + (", which is too great a loss" if is_blind else "")
        )
        if after < fewest and not is_blind:
            best, fewest = new, after
        if is_blind or not after:
            break
    if best:
        write(best, folder, examples, base.features)
    else:
        log.warning("the beacon model stays as it was")
    return best is not None


def adapt(base: BeaconModel, examples: Examples, model_folder: Path, seed: int) -> None:
    """Gives the model in this folder a beacon model: a better one if the examples teach anything, or else `base`."""
    folder = model_folder / beacon_model.FOLDER
    rows = np.random.default_rng(seed).permutation(len(examples[1]))
    rows = rows[np.argsort(examples[1][rows] == ORDINARY, kind="stable")][
        :_MOST_REAL
    ]  # the user's word first
    if len(rows) and _improve(base, (examples[0][rows], examples[1][rows]), folder, seed):
        return
    if base.folder.parent != BUILT_IN:  # without one of its own, a model gains from each release's
        shutil.copytree(base.folder, folder, copy_function=shutil.copyfile)
