"""`nidplug retrain` on a data set's rows."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nidplug.datasets.rows import Rows
from nidplug.errors import InputError
from nidplug.features.sets import CLASSIC, learnable
from nidplug.features.windows import alone
from nidplug.judges.scorer import Scorer, decide
from nidplug.model import Model
from nidplug_engines.engine import Floats
from nidplug_training import staging
from nidplug_training.data.dataset import Examples
from nidplug_training.data.splits import TEST, TRAIN, VALIDATION
from nidplug_training.fitting.distil import Teacher, choose_band, distil
from nidplug_training.fitting.from_captures import CHECK_COUNT, typical_of
from nidplug_training.judging.compare import Outcome, fit_tree, tree_probabilities
from nidplug_training.judging.evaluate import evaluate_rows
from nidplug_training.judging.metrics import setbacks
from nidplug_training.judging.report import write_report
from nidplug_training.retrain import REPORT, Retrained, install_unless_worse
from nidplug_training.settings import Settings
from nidplug_training.tabular.from_rows import Prepared, prepare, split_rows, threshold_for, train_on_rows

log = logging.getLogger(__name__)

_NOTABLY_REPEATED = 0.05


def _features(rows: Rows, sensor: int | None) -> tuple[str, ...]:
    if sensor is None:
        return tuple(rows.columns)
    if rows.layout.name not in CLASSIC:
        raise InputError(
            f"no sensor gives {rows.layout.name}'s features; --sensor is for {' and '.join(CLASSIC)}"
        )
    return learnable(rows.layout.name, sensor)


def _check_windows(windows: NDArray[Any], names: Sequence[str], seed: int) -> Floats:
    """Windows to check engines on. Each feature is drawn from another row, so none is a row of the data set."""
    rng, width = np.random.default_rng(seed), windows.shape[2]
    drawn = rng.integers(len(windows), size=(CHECK_COUNT, width))[:, list(map(names.index, names))]
    return alone(windows[drawn, 0, np.arange(width)])


def _train(data: Prepared, data_set: str, settings: Settings, work: Path) -> tuple[Model, dict[str, Outcome]]:
    train, validation, test = (
        Examples(*data.part(part), np.zeros((data.parts == part).sum(), np.bool_))
        for part in (TRAIN, VALIDATION, TEST)
    )

    def judged(predict: Teacher) -> tuple[float, Outcome]:
        threshold = threshold_for(predict(validation.windows), validation.classes, settings.false_positives)
        probabilities = predict(test.windows)
        return threshold, Outcome(data.classes, probabilities, decide(probabilities, threshold).classes, test)

    log.info(f"{len(train):,} rows to train on, {len(validation):,} to validate, {len(test):,} to test")
    if (repeated := data.repeated()) >= _NOTABLY_REPEATED:
        log.warning(f"{repeated:.0%} of the test rows equal a training row, so the figures may flatter")
    classifier = train_on_rows(data, settings, work)
    threshold, outcome = judged(classifier.predict)
    log.info("distilling the screen and compiling")
    screen = distil(classifier.predict, [train], validation, settings.seed)
    band, screening = choose_band(classifier.predict, screen, validation, threshold)
    tree = fit_tree(replace(train, windows=train.windows[:, :, : data.uncut]), settings.seed)
    _, baseline = judged(
        lambda windows: tree_probabilities(tree, windows[:, -1, : data.uncut], len(data.classes))
    )
    outcomes = {"New": outcome, "Tree baseline": baseline}
    classifier.export(screen, _check_windows(train.windows, data.names, settings.seed), work / "model")
    model = Model(
        work / "model",
        settings.architecture,
        settings.size,
        data.scaling,
        data.classes,
        threshold,
        band,
        typical_of(train),
        {"data_set": data_set, "rows": len(data.codes)} | settings.provenance(len(classifier.losses)),
        {"rows": outcomes["New"].figures(False), "screen": screening},
        data_set,
        data.names,
    )
    return model.write(), outcomes


def _setbacks(model: Model, current: Model, test: Rows) -> list[str]:
    try:
        then = evaluate_rows(Scorer(current, "cpu"), test)
    except InputError:
        return ["it is for other inputs, so the two can't be compared"]
    return [f"on held-out rows, {setback}" for setback in setbacks(model.metrics["rows"], then)]


def retrain_rows(rows: Rows, out: Path, settings: Settings, sensor: int | None, force: bool) -> Retrained:
    """Train a model on rows, and put it at `out` unless the one there is better.

    With `sensor` (FROM_ZEEK and so on), the model uses only features that it gives, and can score its flows.
    """
    out, rows = out.resolve(), rows[rows.labels != ""]
    current = Model.load(out) if staging.holds_model(out) and not force else None
    pieces = settings.takes_pieces and sensor is None  # a sensor keeps ten rows of inputs for each host
    data = prepare(rows, split_rows(rows.labels, settings.seed), _features(rows, sensor), pieces)
    with staging.work_folder(out) as work:
        model, outcomes = _train(data, rows.layout.name, settings, work)
        worse = _setbacks(model, current, rows[data.parts == TEST]) if current else []
        write_report(model.folder / REPORT, model, outcomes, {}, worse)
        return install_unless_worse(model, out, worse, guarded=current is not None)
