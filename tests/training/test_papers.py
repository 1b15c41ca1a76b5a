"""The networks, the losses and the trees, against their equations."""

import json

import numpy as np
import torch
import xgboost

from nidplug.datasets.files import find_data_files
from nidplug.datasets.reader import read_rows
from nidplug_engines.networks.bilstm import Bilstm, BilstmConfig
from nidplug_engines.networks.dual_attention import DualAttention, DualAttentionConfig
from nidplug_training.data.splits import TEST, TRAIN
from nidplug_training.fitting.contested import pooled
from nidplug_training.fitting.epochs import Schedule, predict, run_epochs
from nidplug_training.fitting.losses import EqlV2
from nidplug_training.fitting.trees import Trees, boost
from nidplug_training.papers.trial import with_neighbours
from nidplug_training.tabular.from_rows import prepare, split_rows, threshold_for
from tests.support.datasets import kdd_file, kdd_row
from tests.support.program import cli


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def softmax(x):
    return np.exp(x) / np.exp(x).sum(-1, keepdims=True)


def randomised(network):
    torch.manual_seed(0)
    for weights in network.parameters():
        weights.data.normal_(0, 0.3)
    return network.eval(), {name: value.numpy() for name, value in network.state_dict().items()}


def convolved(row, w, at):
    """Same padding, ReLU, pooling by 10, and batch norm with its first statistics."""
    x = np.stack([np.correlate(np.pad(row, (63, 64)), kernel[0]) for kernel in w[f"{at}.conv.weight"]], 1)
    x = np.maximum(x + w[f"{at}.conv.bias"], 0)
    x = np.stack([x[start : start + 10].max(0) for start in range(0, len(row), 10)])
    return x / np.sqrt(1 + 1e-5) * w[f"{at}.norm.weight"] + w[f"{at}.norm.bias"]


def bilstm(steps, w, at):
    def one_way(steps, way):
        w_x, w_h, b_x, b_h = (
            w[f"{at}.{part}_l0{way}"] for part in ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
        )
        h = c = np.zeros(w_h.shape[1])
        for x in steps:
            i, f, g, o = np.split(w_x @ x + w_h @ h + b_x + b_h, 4)
            c = sigmoid(f) * c + sigmoid(i) * np.tanh(g)
            yield (h := sigmoid(o) * np.tanh(c))

    return np.hstack([list(one_way(steps, "")), list(one_way(steps[::-1], "_reverse"))[::-1]])


WINDOW = np.random.default_rng(0).random((1, 10, 33), np.float32)


def test_dual_attention_follows_its_equations():
    network, w = randomised(DualAttention(DualAttentionConfig(33, 3, filters=6, lstm=5)))
    x = convolved(WINDOW[0, -1], w, "focus.conv")
    q, k, v = (x @ w[f"focus.{part}.weight"].T for part in ("query", "key", "value"))
    h = bilstm(softmax(q @ k.T / np.sqrt(6)) @ v, w, "tempo.lstm")
    q, k = (h @ w[f"tempo.{part}.weight"].T for part in ("query", "key"))
    expected = w["output.weight"] @ (softmax(q @ k.T) @ h).ravel() + w["output.bias"]
    np.testing.assert_allclose(network(torch.from_numpy(WINDOW))[0].detach(), expected, atol=1e-5)


def test_the_bilstm_classifies_the_end_of_each_direction():
    network, w = randomised(Bilstm(BilstmConfig(33, 3, filters=6, first=4, second=5)))
    h = bilstm(bilstm(convolved(WINDOW[0, -1], w, "conv"), w, "first"), w, "second")
    expected = w["output.weight"] @ np.hstack([h[-1, :5], h[0, 5:]]) + w["output.bias"]
    np.testing.assert_allclose(network(torch.from_numpy(WINDOW))[0].detach(), expected, atol=1e-5)


def test_eql_v2_weights_gradients_by_their_balance_so_far():
    loss, rng, sums, f = EqlV2(3), np.random.default_rng(0), np.zeros((2, 3)), np.ones(3)
    for _ in range(4):
        classes = rng.choice(3, 50, p=[0.6, 0.35, 0.05])
        logits, y = (
            torch.tensor(rng.normal(size=(50, 3)), dtype=torch.float32, requires_grad=True),
            np.eye(3)[classes],
        )
        loss(logits, torch.from_numpy(classes)).backward()
        expected = (sigmoid(logits.detach().numpy()) - y) * (y * (1 + 4 * (1 - f)) + (1 - y) * f)
        np.testing.assert_allclose(logits.grad * 50, expected, atol=1e-4)
        sums += [(abs(expected) * side).sum(0) for side in (y, 1 - y)]
        f = sigmoid(12 * (sums[0] / sums[1] - 0.8))
    loss.eval()(logits, torch.from_numpy(classes))
    np.testing.assert_allclose(loss.gradients, sums, rtol=1e-4)


def test_eql_v2_resumes_with_its_balance(tmp_path):
    rng = np.random.default_rng(0)
    pair = rng.random((300, 1, 12), np.float32), rng.integers(3, size=300)
    first, second = EqlV2(3), EqlV2(3)
    networks = [DualAttention(DualAttentionConfig(12, 3, filters=4, lstm=4)) for _ in range(2)]
    for network, loss in zip(networks, (first, second), strict=True):
        run_epochs(network, loss, pair, pair, Schedule(1, 1e-3, 0, tmp_path / "checkpoint"), "test")
    assert first.gradients.all()
    assert torch.equal(first.gradients, second.gradients)
    np.testing.assert_array_equal(*(predict(network, pair[0]) for network in networks))


def test_the_trees_graph_is_xgboost_and_ignores_rounding():
    rows = (np.random.default_rng(0).integers(20, size=(400, 5)) / 20).astype(np.float32)
    classes, weights = (
        (rows[:, 0] > 0.3).astype(int) + (rows[:, 1] > rows[:, 2]),
        np.ones(4),
    )  # one class is absent
    expected = boost((rows, classes), (rows, classes), weights, 20).predict(xgboost.DMatrix(rows))
    trees = Trees((rows[:, None], classes), (rows[:, None], classes), weights, 20)
    for rounding in (0, -1e-3, 1e-3):
        np.testing.assert_allclose(trees.predict(rows[:, None] + rounding), expected, atol=1e-5)


def test_contested_rows_get_the_classes_of_their_pool():
    rows = np.r_[np.repeat(np.arange(100), 6), 200:250].astype(np.float32)[:, None]
    classes = np.r_[np.tile([1, 1, 1, 1, 1, 2, 1, 1, 1, 2, 2, 2], 50), np.zeros(50, int)]
    evened, taught, counts = pooled(rows, classes)
    for value, expected in ((0, [0, 4, 2]), (1, [0, 4, 2]), (200, [1, 0, 0])):
        group = evened[:, 0] == value
        np.testing.assert_allclose(np.bincount(taught[group], counts[group], 3), expected)
    assert pooled(rows[-100:], classes[-100:]) is None


def test_a_features_pieces_add_up_to_it(tmp_path):
    rows = read_rows(find_data_files([kdd_file(tmp_path / "kdd.txt", 100)]))
    data = prepare(rows, split_rows(rows.labels, 0), ["flag", "src_bytes"], pieces=True)
    assert set(data.names[data.uncut - 1 :]) == {"src_bytes"}
    logs = (data.windows[:, 0] * np.subtract(data.scaling.high, data.scaling.low))[:, data.uncut - 1 :]
    np.testing.assert_allclose(logs[:, 1:].sum(1), logs[:, 0], atol=1e-4)


def test_the_threshold_keeps_within_a_share_of_false_positives():
    scores = np.r_[np.arange(100) / 1000, 0.9].astype(np.float32)
    probabilities, truth = np.c_[1 - scores, scores], (scores > 0.5).astype(int)
    for share, flagged in ((None, 0), (0, 0), (0.035, 3)):
        assert (scores[:-1] >= threshold_for(probabilities, truth, share)).sum() == flagged


def test_test_rows_reach_neither_the_scaling_nor_a_window(tmp_path):
    path = kdd_file(tmp_path / "kdd.txt", 100)
    path.write_text(path.read_text() + kdd_row("normal", service="aol", src_bytes=1e9))
    rows = read_rows(find_data_files([path]))
    data = prepare(rows, split_rows(rows.labels, 0, np.arange(101) == 100), tuple(rows.columns), pieces=True)
    assert "service=aol" not in data.names
    assert max(data.scaling.high) < np.log(901)
    assert data.part(TRAIN)[0].shape[1] == len(data.part(TEST)[0]) == 1
    np.testing.assert_allclose(with_neighbours(data, 3).windows[7], data.windows[5:8, 0], atol=1e-3)


def test_reproduce_prints_its_tables_and_resumes(tmp_path):
    kdd_file(tmp_path / "KDDTrain+.txt", 300), kdd_file(tmp_path / "KDDTest+.txt", 70, seed=1)
    command = ("reproduce", tmp_path, "--out", tmp_path / "out", "--split", "nsl-kdd-official", "--epochs", 1)
    first = cli(*command, "--group", "baseline", "--group", "retrain")
    assert "| XGBoost |  | 100.00 |" in first.stdout
    assert "| `retrain --trees --false-positives 0.03` | 1 |" in first.stdout
    assert {
        np.sum(result["test"]) for result in json.loads((tmp_path / "out/results.json").read_text()).values()
    } == {70}
    again = cli(*command, "--group", "baseline", "--group", "retrain")
    assert "0 still to run" in again.stderr
    assert again.stdout == first.stdout
    assert "none of that was asked for" in cli(*command, "--group", "ablation").stderr
