"""XGBoost's trees, trained on single flows and kept as an ONNX graph, so that a sensor needs no XGBoost."""

import json
from collections import defaultdict
from typing import Any

import numpy as np
import onnxruntime
import torch
import xgboost
from numpy.typing import NDArray
from onnx import TensorProto, helper

from nidplug_engines.engine import INPUT, OUTPUT, Floats
from nidplug_engines.export import OPSET
from nidplug_training.fitting.contested import pooled
from nidplug_training.fitting.epochs import Pair

_PUBLISHED = {"objective": "multi:softprob", "eta": 0.1, "max_depth": 6, "min_child_weight": 1}
_TUNED = _PUBLISHED | {"max_depth": 8, "min_child_weight": 0.3, "colsample_bynode": 0.3, "max_bin": 1024}
_MOST_ROUNDS, _PATIENCE = 500, 30


def boost(
    train: Pair,
    validation: Pair,
    weights: NDArray[np.float64],
    rounds: int | None = None,
    tuned: bool = False,
) -> Any:
    """A trained booster. `weights` are the classes'. Without `rounds`, it stops when the validation loss does.

    The settings are those of the ensemble's paper, unless `tuned`. Then contested rows are pooled too, if that
    lowers the validation loss.
    """
    parameters = (_TUNED if tuned else _PUBLISHED) | {"num_class": len(weights), "base_score": 0.5}
    checked = xgboost.DMatrix(*validation, weight=weights[validation[1]])

    def grown(rows: NDArray[Any], classes: NDArray[Any], counts: NDArray[np.float64] | int = 1) -> Any:
        return xgboost.train(
            parameters | {"nthread": torch.get_num_threads()},
            xgboost.DMatrix(rows, classes, weight=weights[classes] * counts),
            rounds or _MOST_ROUNDS,
            evals=[(checked, "validation")],
            early_stopping_rounds=None if rounds else _PATIENCE,
            verbose_eval=False,
        )

    booster = grown(*train)
    if rounds:
        return booster
    if tuned and (pooled_rows := pooled(*train)):
        booster = min(booster, grown(*pooled_rows), key=lambda candidate: candidate.best_score)
    return booster[: booster.best_iteration + 1]


def _midway(split: float, values: Floats) -> float:
    """The split moved halfway to the training value below it, so that a sensor's rounding can't cross it."""
    at = int(np.searchsorted(values, np.float32(split)))
    if not 0 < at < len(values):
        return split
    return float(max((values[at - 1] + values[at]) / 2, np.nextafter(values[at - 1], values[at])))


def to_graph(booster: Any, rows: NDArray[Any], classes: int, inputs: int) -> bytes:
    """A booster as an ONNX graph. It was trained on `rows`, which are the first of the graph's `inputs`."""
    model = json.loads(booster.save_raw("json"))["learner"]["gradient_booster"]["model"]
    values = [np.unique(column.astype(np.float32)) for column in rows.T]
    parts: defaultdict[str, list[Any]] = defaultdict(list)

    def add(kind: str, **fields: Any) -> None:
        for name, value in fields.items():
            parts[f"{kind}_{name}"].append(value)

    for number, (tree, target) in enumerate(zip(model["trees"], model["tree_info"], strict=True)):
        keys = ("left_children", "right_children", "split_indices", "split_conditions")
        for node, (left, right, feature, value) in enumerate(zip(*map(tree.get, keys), strict=True)):
            add("nodes", treeids=number, nodeids=node, truenodeids=max(left, 0), falsenodeids=max(right, 0))
            if left < 0:
                add("nodes", modes="LEAF", featureids=0, values=0.0)
                add("target", treeids=number, nodeids=node, ids=target, weights=float(value))
            else:
                add(
                    "nodes",
                    modes="BRANCH_LT",
                    featureids=feature,
                    values=_midway(float(value), values[feature]),
                )
    forest = helper.make_node("TreeEnsembleRegressor", [INPUT], ["margins"], domain="ai.onnx.ml")
    forest.attribute.extend(helper.make_attribute(*item) for item in (*parts.items(), ("n_targets", classes)))
    graph = helper.make_graph(
        [forest, helper.make_node("Softmax", ["margins"], [OUTPUT])],
        "trees",
        [helper.make_tensor_value_info(INPUT, TensorProto.FLOAT, ["batch", inputs])],
        [helper.make_tensor_value_info(OUTPUT, TensorProto.FLOAT, ["batch", classes])],
    )
    opsets = [helper.make_opsetid("", OPSET), helper.make_opsetid("ai.onnx.ml", 3)]
    return bytes(helper.make_model(graph, opset_imports=opsets, ir_version=9).SerializeToString())


class Trees:
    """Boosted trees. They predict through their graph, so that every figure is of them as served."""

    def __init__(
        self,
        train: Pair,
        validation: Pair,
        weights: NDArray[np.float64],
        rounds: int | None = None,
        tuned: bool = False,
        uncut: int | None = None,
    ) -> None:
        """They read the first `uncut` features. The rest are pieces of those, which tell a tree nothing."""
        inputs = train[0].shape[2]
        train, validation = (
            (windows[:, -1, :uncut].astype(np.float32), y) for windows, y in (train, validation)
        )
        self.graph = to_graph(
            boost(train, validation, weights, rounds, tuned), train[0], len(weights), inputs
        )
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = torch.get_num_threads()
        self._session = onnxruntime.InferenceSession(self.graph, options, ["CPUExecutionProvider"])

    def predict(self, windows: NDArray[Any]) -> Floats:
        probabilities: Floats = self._session.run(None, {INPUT: windows[:, -1].astype(np.float32)})[0]
        return probabilities
