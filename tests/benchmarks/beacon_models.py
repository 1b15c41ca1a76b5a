"""The beacon model's candidates on networks left out: python -m tests.benchmarks.beacon_models DATA

Each scores the same looks, and a conversation counts by the best running mean that it reaches when it is long
enough for an alert. Only the networks that may be learnt from can choose among them; the rest only measure.
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

from nidplug.judges.beacons import levels_of
from nidplug.judges.beat_features import NAMES, windows_of
from nidplug.judges.cases import ALERT
from nidplug_training.beacons.fit import THRESHOLD, fit, pairs
from nidplug_training.beacons.real import IMPLANT, ORDINARY, joined_examples, thinned
from nidplug_training.beacons.recipe import EPOCHS, SIMULATED, looks_at
from nidplug_training.beacons.simulated import simulated_looks
from nidplug_training.data.sites import read_sites
from nidplug_training.fitting.epochs import predict
from nidplug_training.fitting.trees import Trees
from tests.benchmarks.sites import fold_of, table


def rita_scores(looks):
    """The half of its formula that a window allows: Bowley skew and MAD over median, of gaps and of sent sizes."""
    scores = []
    for name in ("gaps", "sent"):
        values = np.where(looks["gaps"] > 0, looks[name], np.nan)
        low, middle, high = np.nanpercentile(values, (25, 50, 75), axis=1)
        skew = np.where(high - low >= 10, np.abs(low + high - 2 * middle) / np.maximum(high - low, 10), 0)
        spread = np.nanmedian(np.abs(values - middle[:, None]), axis=1) / np.maximum(middle, 1)
        scores += [1 - skew, np.maximum(1 - spread, 0)]
    return np.mean(scores, axis=0)


def candidates(classifier, looks):
    windows = windows_of(looks)
    return {
        "GLT": predict(classifier.network, windows)[:, 1],
        "Trees": classifier.trees.predict(windows)[:, 1],
        "GLT and trees": classifier.predict(windows)[:, 1],
        "RITA's formula": rita_scores(looks),
    }


def conversations(looks, labels, scores):
    """The label and the best score of each: over all its looks, and over those that could alert."""
    keys, may_alert = (
        looks["fact"]["conversation"] + looks["of"],
        levels_of(looks, np.ones(len(looks)), 0) == ALERT,
    )
    keys = np.where(looks["of"] == 3, looks["fact"]["source"] + looks["port"], keys)
    for key in np.unique(keys[labels >= 0]):
        rows, beliefs = np.flatnonzero((keys == key) & (labels >= 0)), []
        for score in scores[rows]:
            beliefs.append((2 * beliefs[-1] + score) / 3 if beliefs else score)
        yield labels[rows].max(), max(beliefs), max(np.array(beliefs) * may_alert[rows])


def main(data):
    sites = read_sites(Path(data))
    looks = {site.name: looks_at(site) for site in sites}
    found, simulated = {}, {}
    for fold in sorted({fold_of(site.network) for site in sites}):
        taught = [site for site in sites if site.learn and fold_of(site.network) != fold]
        examples = joined_examples([thinned(*some) for site in taught for some in looks[site.name]])
        trees = Trees(*pairs(examples, SIMULATED, 0, NAMES), np.ones(2), rounds=100)
        classifier = replace(fit(examples, SIMULATED, EPOCHS), trees=trees, share=0.5)
        made_up, labels = simulated_looks(20_000, 99)
        for name, scores in candidates(classifier, made_up).items():
            simulated[name] = np.mean(scores[labels == IMPLANT] >= (0.9 if "RITA" in name else THRESHOLD))
        for site in (site for site in sites if fold_of(site.network) == fold):
            for own, labels in (some for some in looks[site.name] if len(some[0])):
                for name, scores in candidates(classifier, own).items():
                    found.setdefault((site.learn, name), []).extend(conversations(own, labels, scores))
    rows = []
    for (learn, name), some in sorted(found.items(), key=lambda item: not item[0][0]):
        labels, best, alerting = np.array(some).T
        threshold, ordinary, implants = (
            0.9 if "RITA" in name else THRESHOLD,
            labels == ORDINARY,
            labels == IMPLANT,
        )
        rows.append(
            (
                "learnable" if learn else "for measuring",
                name,
                f"{np.sum(alerting[implants] >= threshold)} of {implants.sum()}",
                f"{np.sum(best[ordinary] >= threshold)} of {ordinary.sum()}",
                np.sum(alerting[ordinary] >= threshold),
                f"{alerting[ordinary].max():.2f}",
                f"{np.mean(best[implants][:, None] > best[ordinary]):.3f}",
                f"{simulated[name]:.0%}",
            )
        )
    counts = "Beacons", "Ordinary, rated high", "False alerts", "Nearest to one"
    table(("Networks", "Model", *counts, "AUC", "Simulated looks"), *rows)


if __name__ == "__main__":
    main(*sys.argv[1:])
