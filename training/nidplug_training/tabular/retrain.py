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
from nidplug_training import destination
from nidplug_training.data.dataset import Examples
from nidplug_training.data.splits import TEST, TRAIN, VALIDATION
from nidplug_training.fitting.distil import Teacher, choose_band, distil
from nidplug_training.fitting.train import CHECK_COUNT, typical_of
from nidplug_training.judging.compare import Outcome, fit_tree, tree_probabilities
from nidplug_training.judging.evaluate import evaluate_rows
from nidplug_training.judging.metrics import setbacks
from nidplug_training.judging.report import write_report
from nidplug_training.retrain import REPORT, Retrained, settle
from nidplug_training.settings import Settings
from nidplug_training.tabular.train import Prepared, learn_rows, prepare, split_rows, threshold_for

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
    """Each feature is drawn from another row, so the folder holds none of the data set's."""
    rng, width = np.random.default_rng(seed), windows.shape[2]
    drawn = rng.integers(len(windows), size=(CHECK_COUNT, width))[:, list(map(names.index, names))]
    return alone(windows[drawn, 0, np.arange(width)])


def _train(
    data: Prepared, data_set: str, settings: Settings, workshop: Path
) -> tuple[Model, dict[str, Outcome]]:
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
    learnt = learn_rows(data, settings, workshop)
    threshold, outcome = judged(learnt.predict)
    log.info("distilling the screen and compiling")
    screen = distil(learnt.predict, [train], validation, settings.seed)
    band, screening = choose_band(learnt.predict, screen, validation, threshold)
    tree = fit_tree(replace(train, windows=train.windows[:, :, : data.whole]), settings.seed)
    _, baseline = judged(
        lambda windows: tree_probabilities(tree, windows[:, -1, : data.whole], len(data.classes))
    )
    outcomes = {"New": outcome, "Tree baseline": baseline}
    learnt.export(screen, _check_windows(train.windows, data.names, settings.seed), workshop / "model")
    model = Model(
        workshop / "model",
        settings.architecture,
        settings.size,
        data.scaling,
        data.classes,
        threshold,
        band,
        typical_of(train),
        {"data_set": data_set, "rows": len(data.codes)} | settings.provenance(len(learnt.losses)),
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
    """With `sensor` (FROM_ZEEK and so on), the model uses only features that it gives, and can score its flows."""
    out, rows = out.resolve(), rows[rows.labels != ""]
    current = Model.load(out) if destination.holds_model(out) and not force else None
    pieces = settings.takes_pieces and sensor is None  # a sensor keeps ten rows of inputs for each host
    data = prepare(rows, split_rows(rows.labels, settings.seed), _features(rows, sensor), pieces)
    with destination.workshop(out) as workshop:
        model, outcomes = _train(data, rows.layout.name, settings, workshop)
        worse = _setbacks(model, current, rows[data.parts == TEST]) if current else []
        write_report(model.folder / REPORT, model, outcomes, {}, worse)
        return settle(model, out, worse, guarded=current is not None)
