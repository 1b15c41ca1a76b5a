"""The new model, the current one and a tree baseline, on the same held-out flows."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.ensemble import HistGradientBoostingClassifier

from nidplug.judges.scorer import decide
from nidplug.model import Model
from nidplug_engines.choose import open_engine
from nidplug_engines.engine import Floats
from nidplug_training.data.captures import merge_classes
from nidplug_training.data.dataset import Examples
from nidplug_training.data.splits import TEST
from nidplug_training.fitting.from_captures import Trained
from nidplug_training.judging.metrics import confusion, measure

_MOST_TREE_ROWS = 60_000
_TUNING_SHARE = 1 / 3  # beside a fine-tuned model, where all would take half as long as its own training


@dataclass(frozen=True)
class Outcome:
    """One model's results on the test flows."""

    classes: tuple[str, ...]
    probabilities: Floats
    called: NDArray[np.int16]
    test: Examples

    def matrix(self, simulated: bool) -> NDArray[np.int64]:
        rows = self.test.simulated == simulated
        return confusion(self.test.classes[rows], self.called[rows], len(self.classes))

    def figures(self, simulated: bool) -> dict[str, Any]:
        return measure(self.matrix(simulated), self.classes)


def outcome_of(model: Model, trained: Trained) -> Outcome:
    """A model's results on the test flows: as compiled, on its own features, at its own threshold."""
    test = trained.test
    if model.inputs_name != trained.model.inputs_name:
        test = trained.dataset.with_features(model.feature_set, model.features).examples(TEST, model.scaling)
    classes = merge_classes(trained.model.classes, model.classes)
    place = np.array([[name.casefold() for name in classes].index(name.casefold()) for name in model.classes])
    probabilities = np.zeros((len(test), len(classes)), np.float32)
    probabilities[:, place] = open_engine("cpu", model.folder).run(test.windows.astype(np.float32))
    return Outcome(classes, probabilities, decide(probabilities, model.threshold).classes, trained.test)


def fit_tree(train: Examples, seed: int, share: float = 1) -> Any:
    """Gradient-boosted trees on the newest flow's features, context included."""
    rows = np.random.default_rng(seed).permutation(len(train))[: int(_MOST_TREE_ROWS * share)]
    tree = HistGradientBoostingClassifier(
        max_iter=80, l2_regularization=1, early_stopping=False, random_state=seed
    )
    return tree.fit(train.windows[rows, -1], train.classes[rows])


def tree_probabilities(tree: Any, rows: NDArray[Any], classes: int) -> Floats:
    probabilities = np.zeros((len(rows), classes), np.float32)
    probabilities[:, tree.classes_] = tree.predict_proba(rows)[:, : len(tree.classes_)]
    return probabilities


def tree_outcome(trained: Trained, seed: int) -> Outcome:
    classes, test = trained.model.classes, trained.test
    tree = fit_tree(trained.train, seed, _TUNING_SHARE if trained.model.training["from"] else 1)
    probabilities = tree_probabilities(tree, test.windows[:, -1], len(classes))
    return Outcome(classes, probabilities, decide(probabilities, trained.model.threshold).classes, test)
