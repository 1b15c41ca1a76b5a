"""Measures a model on labelled captures, through the same path that serves it."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from nidplug.alerts.policy import Policy
from nidplug.datasets.rows import Rows
from nidplug.datasets.scoring import judge_rows
from nidplug.errors import InputError
from nidplug.judges.scorer import Scorer
from nidplug.sensor import flow_detector
from nidplug_training.data.captures import UNLABELLED, Capture, count_classes, merge_classes
from nidplug_training.judging.metrics import confusion, measure


def evaluate(scorer: Scorer, captures: Sequence[Capture]) -> dict[str, Any]:
    """Each capture is a stream of its own. A class that the model lacks counts as missed in accuracy."""
    found = count_classes(captures)
    if not found:
        raise InputError("no flow has a label. Add a `label` column, or make one with `nidplug label`")
    classes = merge_classes(scorer.model.classes, found)
    matrix = np.zeros((len(classes), len(classes)), np.int64)
    for capture in captures:
        detector, truth = flow_detector(scorer, Policy()), capture.codes(classes)
        called = detector.judge(capture.flows(), threaded=True)[0].classes
        matrix += confusion(truth[truth != UNLABELLED], called[truth != UNLABELLED], len(classes))
    return measure(matrix, classes)


def evaluate_rows(scorer: Scorer, rows: Rows) -> dict[str, Any]:
    rows = rows[rows.labels != ""]
    if not len(rows):
        raise InputError("no row has a label")
    found, places = np.unique(rows.labels, return_inverse=True)
    classes = tuple(dict.fromkeys([*scorer.model.classes, *found.tolist()]))
    truth = np.array(list(map(classes.index, found)))[places]
    return measure(confusion(truth, judge_rows(scorer, rows).classes, len(classes)), classes)
