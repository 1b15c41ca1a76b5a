"""Runs one training of the plan, and measures it."""

import shutil
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from nidplug.datasets.files import find_data_files
from nidplug.datasets.reader import read_rows
from nidplug.datasets.rows import Rows
from nidplug.judges.scorer import decide
from nidplug_training.data.splits import TEST, TRAIN, VALIDATION
from nidplug_training.fitting.losses import class_weights
from nidplug_training.fitting.trees import Trees
from nidplug_training.judging.metrics import confusion
from nidplug_training.papers.plan import OFFICIAL, Trial
from nidplug_training.tabular.from_rows import Prepared, prepare, split_rows, threshold_for, train_on_rows

_BASELINE_ROUNDS = 150


def _without_log1p(data: Prepared, rows: Rows) -> Prepared:
    values = rows.inputs(data.names).T
    training = values[data.parts == TRAIN]
    least, span = training.min(0), np.ptp(training, axis=0)
    scaled = np.divide(values - least, span, out=np.zeros_like(values), where=span > 0)
    return replace(data, windows=scaled.clip(0, 1)[:, None])


def with_neighbours(data: Prepared, length: int, shuffle: np.random.Generator | None = None) -> Prepared:
    """Each row's window becomes the rows above it, whichever part those belong to."""
    order = shuffle.permutation(len(data.codes)) if shuffle else np.arange(len(data.codes))
    padded = np.pad(data.windows[order, 0].astype(np.float16), ((length - 1, 0), (0, 0)))
    windows = sliding_window_view(padded, length, axis=0).transpose(0, 2, 1)
    return replace(data, windows=windows, codes=data.codes[order], parts=data.parts[order])


def _data(trial: Trial, files: list[Path]) -> Prepared:
    each, seed = [read_rows([file]) for file in find_data_files(files)], trial.settings.seed
    each = [rows[rows.labels != ""] for rows in each]
    rows = Rows.joined(each)
    test = np.arange(len(rows)) >= len(each[0]) if trial.split == OFFICIAL else None
    data = prepare(rows, split_rows(rows.labels, seed, test), tuple(rows.columns), trial.pieces)
    if not trial.log1p:
        data = _without_log1p(data, rows)
    if trial.length > 1:
        data = with_neighbours(data, trial.length, np.random.default_rng(seed) if trial.shuffled else None)
    return data


def run_trial(trial: Trial, files: list[Path], work: Path) -> dict[str, Any]:
    """Its confusion matrices on the validation and test rows. An interrupt leaves a checkpoint in `work`."""
    data = _data(trial, files)
    held_out = {"validation": data.part(VALIDATION), "test": data.part(TEST)}
    result: dict[str, Any] = {"classes": data.classes, "rows": len(data.codes)}
    if trial.group == "baseline":
        train = data.part(TRAIN)
        weights = class_weights(np.bincount(train[1], minlength=len(data.classes)))
        predict = Trees(train, held_out["validation"], weights, _BASELINE_ROUNDS).predict
        result["repeated"] = data.repeated()
    else:
        work.mkdir(parents=True, exist_ok=True)
        classifier = train_on_rows(data, trial.settings, work)
        shutil.rmtree(work)
        predict = (classifier if trial.group == "retrain" else replace(classifier, share=0.5)).predict
        result["epochs"] = len(classifier.losses)
    if tuned := trial.group == "retrain":
        windows, truth = held_out["validation"]
        result["threshold"] = threshold_for(predict(windows), truth, trial.settings.false_positives)
    for name, (windows, truth) in held_out.items():
        probabilities = predict(windows)
        called = decide(probabilities, result["threshold"]).classes if tuned else probabilities.argmax(1)
        result[name] = confusion(truth, called, len(data.classes)).tolist()
    return result
