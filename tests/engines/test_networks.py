import math
import multiprocessing

import numpy as np
import onnxruntime
import pytest
import torch

from nidplug.model import BUILT_IN
from nidplug_engines import plans
from nidplug_engines.cpu import CpuEngine
from nidplug_engines.engine import (
    GRAPH,
    INPUT,
    INT8_GRAPH,
    MIXED_GRAPH,
    MIXED_TOLERANCE,
    WEIGHTS,
    Checks,
    EngineError,
)
from nidplug_engines.export import export
from nidplug_engines.networks.glt import SIZES, Glt, GltConfig, sinusoids
from nidplug_engines.networks.screen import screen
from nidplug_engines.quantize import quantized
from tests.support.plain_glt import plain_forward


@pytest.fixture(scope="module", params=["built-in", "paper"])
def folder(request, tmp_path_factory):
    if request.param == "built-in":
        return BUILT_IN
    torch.manual_seed(0)
    glt, folder = Glt(GltConfig(41, 5)), tmp_path_factory.mktemp("paper")
    glt.output.weight.data *= 30  # untrained, it would say the same of every window
    export(glt, screen(41, 5), torch.rand(8, 10, 41).numpy(), folder)
    return folder


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_the_cpu_engine_works_in_a_forked_child():
    engine, windows = CpuEngine(BUILT_IN), np.zeros((600, 10, 90), np.float32)
    engine.run(windows)
    child = multiprocessing.get_context("fork").Process(target=engine.run, args=(windows,), daemon=True)
    child.start()
    child.join(30)
    assert child.exitcode == 0


def test_the_paper_size_is_the_papers():
    assert sum(
        weights.numel() for weights in Glt(GltConfig(41, 5, **SIZES["paper"])).parameters()
    ) == pytest.approx(3.5e6, 0.002)
    assert sinusoids(10, 256)[3, 4:6].tolist() == pytest.approx(
        [f(3 / 10_000 ** (4 / 256)) for f in (math.sin, math.cos)], 1e-5
    )


@pytest.mark.parametrize("count", [1, 7, 300])
def test_the_compiled_model_agrees_with_plain_pytorch(folder, count):
    stored = Checks.read(folder).windows
    windows = np.resize(stored, (count, *stored.shape[1:]))
    windows = (windows * np.random.default_rng(0).uniform(0.5, 1, windows.shape)).astype(np.float32)
    with torch.no_grad():
        expected = plain_forward(Glt.load(folder / WEIGHTS), torch.from_numpy(windows)).numpy()
    np.testing.assert_allclose(CpuEngine(folder).run(windows), expected, atol=5e-5)
    [mixed] = onnxruntime.InferenceSession(folder / MIXED_GRAPH).run(None, {INPUT: windows})
    np.testing.assert_allclose(mixed, expected, atol=MIXED_TOLERANCE)


def test_a_graph_names_no_file_of_the_machine_that_made_it(folder):
    assert b".py" not in (folder / GRAPH).read_bytes() + (folder / MIXED_GRAPH).read_bytes()


def test_tensorrt_rtx_builds_the_real_graph(folder):
    rtx = pytest.importorskip("tensorrt_rtx_bindings", reason="TensorRT-RTX is not installed")
    graph = (folder / MIXED_GRAPH).read_bytes()
    assert len(plans.build(rtx, graph)) > len(graph) / 2
    with pytest.raises(EngineError, match="can't parse"):
        plans.build(rtx, graph.replace(b"Softmax", b"Nothing"))


def test_an_8_bit_graph_is_close_and_does_not_depend_on_the_batch(folder, tmp_path):
    checks = Checks.read(folder)
    graph = quantized((folder / GRAPH).read_bytes(), checks.windows)
    assert (graph is None) == (folder == BUILT_IN)  # the compact one is too small to gain
    if graph:
        (tmp_path / INT8_GRAPH).write_bytes(graph)
        engine = CpuEngine(tmp_path)
        np.testing.assert_allclose(engine.run(checks.windows), checks.probabilities, atol=0.03)
        np.testing.assert_allclose(
            engine.run(checks.windows[:1])[0], engine.run(checks.windows)[0], atol=2e-3
        )
