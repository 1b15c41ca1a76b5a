import numpy as np
import onnxruntime
import pytest
import torch

from nidplug_engines import export, plans
from nidplug_engines.engine import GRAPH, INPUT, MIXED_GRAPH, EngineError
from nidplug_engines.networks.catalog import NETWORKS
from nidplug_engines.networks.screen import screen

WINDOWS = np.random.default_rng(0).random((8, 10, 33), np.float32)


def untrained(architecture):
    kind = NETWORKS[architecture]
    return kind(kind.Config(33, 3, **kind.sizes["compact"]))


@pytest.mark.parametrize("architecture", NETWORKS)
def test_every_architecture_is_traced_for_any_batch(architecture, monkeypatch, tmp_path):
    monkeypatch.delattr(export, "_by_torch_export")
    export.export(network := untrained(architecture), screen(33, 3), WINDOWS, tmp_path)
    windows = np.resize(WINDOWS, (21, 10, 33))
    [served] = onnxruntime.InferenceSession(tmp_path / GRAPH).run(None, {INPUT: windows})
    np.testing.assert_allclose(served, network(torch.from_numpy(windows)).softmax(-1).detach(), atol=1e-5)


@pytest.mark.parametrize("architecture", ["dual-attention", "bilstm-xgboost"])
def test_tensorrt_rtx_builds_the_convolutional_networks(architecture, tmp_path):
    rtx = pytest.importorskip("tensorrt_rtx_bindings", reason="TensorRT-RTX is not installed")
    export.export(untrained(architecture), screen(33, 3), WINDOWS, tmp_path)
    assert plans.build(rtx, (tmp_path / MIXED_GRAPH).read_bytes())


def test_a_graph_that_differs_from_its_network_is_refused(monkeypatch, tmp_path):
    other = export.served(untrained("glt"))
    monkeypatch.setattr(export, "served", lambda *_: other)
    with pytest.raises(EngineError, match="outputs differ"):
        export.export(untrained("glt"), screen(33, 3), WINDOWS, tmp_path)


def test_a_pytorch_without_its_tracer_still_exports(monkeypatch):
    def without_tracer(network, example, *, real=torch.onnx.export, **options):
        return real(network, example, **options)

    monkeypatch.setattr(torch.onnx, "export", without_tracer)
    network, rows = screen(33, 3), torch.from_numpy(WINDOWS[:, -1])
    graph = export.to_onnx(network, rows)
    [served] = onnxruntime.InferenceSession(graph).run(None, {INPUT: rows[:3].numpy()})
    np.testing.assert_allclose(served, network(rows[:3]).detach(), atol=1e-5)
    assert b".py" not in graph
