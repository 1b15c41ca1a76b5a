"""The GPU engines: on a real GPU where there is one, and their batching and TensorRT calls on a stand-in."""

import ctypes
import subprocess
from unittest.mock import create_autospec

import numpy as np
import pytest
import torch

from nidplug.doctor import scoring
from nidplug.model import BUILT_IN
from nidplug.settings import Settings
from nidplug_engines import choose, gpu, plans, tensorrt
from nidplug_engines.cpu import CpuEngine
from nidplug_engines.cuda import CudaEngine
from nidplug_engines.engine import BUCKETS, INPUT, MIXED_TOLERANCE, OUTPUT, WEIGHTS, Checks, EngineError
from nidplug_engines.networks.glt import Glt, GltConfig
from tests.support.logs import save
from tests.support.plain_glt import plain_forward
from tests.support.program import cli

BEACONS = BUILT_IN / "beacons"
both_models = pytest.mark.parametrize("folder", [BUILT_IN, BEACONS], ids=["flows", "beacons"])


class LateStream:
    """Like a real stream, it has done nothing until it is waited for."""

    def __init__(self):
        self.device, self.handle, self.queued = torch.device("cpu"), id(self), []

    def pinned(self, shape, dtype):
        return torch.zeros(shape, dtype=dtype)

    def enqueue(self, work):
        self.queued.append(work)

    def wait(self):
        with torch.no_grad():
            while self.queued:
                self.queued.pop(0)()

    def capture(self, work):
        return work


def assert_agrees_with_the_cpu(engine, counts, folder=BUILT_IN):
    checks, rng = Checks.read(folder), np.random.default_rng(0)
    for count in counts:
        picked = rng.integers(len(checks.windows), size=count)
        np.testing.assert_allclose(
            engine.run(checks.windows[picked]), checks.probabilities[picked], atol=MIXED_TOLERANCE
        )


@pytest.fixture
def rtx():
    return pytest.importorskip("tensorrt_rtx_bindings", reason="TensorRT-RTX is not installed")


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
@pytest.mark.parametrize("name", ["cuda", "tensorrt"])
@both_models
def test_on_a_real_gpu(name, folder):
    if name == "tensorrt":
        pytest.importorskip("tensorrt", reason="TensorRT is not installed")
    assert_agrees_with_the_cpu(
        choose.open_engine(name, folder), [0, 1, 33, 256, 5000, BUCKETS[-1] * 3 + 5], folder
    )


def test_any_batch_goes_through_the_buckets_in_half_precision(monkeypatch):
    monkeypatch.setattr(gpu, "Stream", LateStream)
    monkeypatch.setattr(gpu, "BUCKETS", (1, 4, 16))
    assert_agrees_with_the_cpu(choose.load_here("cuda", BUILT_IN), [0, 1, 2, 5, 16, 17, 32, 35, 67, 80])


def test_the_fused_kernels_agree_with_plain_pytorch_at_the_papers_size(monkeypatch, tmp_path):
    """On the GPU if there is one, where every bucket may get other kernels."""
    if not torch.cuda.is_available():
        monkeypatch.setattr(gpu, "Stream", LateStream)
        monkeypatch.setattr(gpu, "BUCKETS", (1, 4))
    torch.manual_seed(0)
    glt, windows = Glt(GltConfig(41, 5)).eval(), torch.randn(8, 10, 41)
    glt.output.weight.data *= 100  # untrained, it would say the same of every window
    glt.save(tmp_path / WEIGHTS)
    with torch.no_grad():
        expected = plain_forward(glt, windows).numpy()
    assert np.ptp(expected, axis=0).max() > 5 * MIXED_TOLERANCE
    Checks(windows.numpy(), expected, expected).write(tmp_path)
    engine = CudaEngine(tmp_path)
    for count in (*gpu.BUCKETS, 2 * gpu.BUCKETS[-1]):
        rows = np.arange(count) % len(windows)
        np.testing.assert_allclose(engine.run(windows.numpy()[rows]), expected[rows], atol=MIXED_TOLERANCE)


@pytest.mark.parametrize(("folder", "as_rtx"), [(BUILT_IN, True), (BEACONS, False)], ids=["flows", "beacons"])
def test_the_calls_that_run_a_plan(folder, as_rtx, rtx, monkeypatch):
    """Contexts have the real bindings' names, and run the network on the CPU at the addresses bound."""
    cpu, profiles, memory = CpuEngine(folder), [], []

    def make_context(options):
        user_managed = rtx.ExecutionContextAllocationStrategy.USER_MANAGED
        if as_rtx:
            options.set_execution_context_allocation_strategy.assert_called_once_with(user_managed)
            eager = rtx.DynamicShapesKernelSpecializationStrategy.EAGER
            assert options.dynamic_shapes_kernel_specialization_strategy == eager
        else:
            assert options == user_managed
        context, addresses, shapes = create_autospec(rtx.IExecutionContext, instance=True), {}, {}

        def view(name, shape):
            return np.ctypeslib.as_array(ctypes.cast(addresses[name], ctypes.POINTER(ctypes.c_float)), shape)

        def execute(_stream):
            assert shapes[INPUT][0] == plans.PROFILES[context.set_optimization_profile_async.call_args[0][0]]
            results = cpu.run(view(INPUT, shapes[INPUT]))
            view(OUTPUT, results.shape)[:] = results
            return True

        context.set_optimization_profile_async.side_effect = lambda profile, _: (
            profiles.append(profile) or True
        )
        context.set_tensor_address.side_effect = lambda name, address: (
            addresses.update({name: address}) or True
        )
        context.set_input_shape.side_effect = lambda name, shape: shapes.update({name: shape}) or True
        context.set_device_memory.side_effect = lambda address, size: memory.append((address, size))
        context.execute_async_v3.side_effect = execute
        return context

    runtime, loaded = (
        create_autospec(rtx.Runtime, instance=True),
        create_autospec(rtx.ICudaEngine, instance=True),
    )
    runtime.deserialize_cuda_engine.return_value, loaded.create_execution_context.side_effect = (
        loaded,
        make_context,
    )
    loaded.create_runtime_config.return_value = create_autospec(
        rtx.IRuntimeConfig, instance=True, spec_set=True
    )
    loaded.get_device_memory_size_for_profile_v2.side_effect = lambda profile: 16 * plans.PROFILES[profile]
    monkeypatch.setattr(plans, "is_rtx", lambda _trt: as_rtx)
    monkeypatch.setattr(plans, "build", lambda *_: b"plan")
    monkeypatch.setattr(plans, "import_tensorrt", lambda: rtx)
    monkeypatch.setattr(rtx, "Runtime", lambda _logger: runtime)
    monkeypatch.setattr(gpu, "Stream", LateStream)
    monkeypatch.setattr(tensorrt, "current_gpu", lambda: plans.Gpu("a stand-in", (8, 9), "13.0"))
    assert_agrees_with_the_cpu(choose.load_here("tensorrt", folder), [1, 33], folder)
    assert [size for _, size in memory] == [16 * size for size in plans.PROFILES]
    assert len({address for address, _ in memory}) == len(plans.PROFILES)
    assert profiles == list(range(len(plans.PROFILES)))

    runtime.deserialize_cuda_engine.return_value = None
    with pytest.raises(EngineError, match="could not load the plan"):
        choose.load_here("tensorrt", folder)


@pytest.mark.skipif(choose.has_driver(), reason="there is a GPU driver")
@pytest.mark.parametrize(
    ("name", "words"),
    [("cuda", "no NVIDIA driver"), ("tensorrt", "no NVIDIA driver"), ("tpu", "choose from")],
)
def test_a_named_engine_that_cannot_run_is_refused(name, words):
    result = cli("demo", "--engine", name)
    assert (result.exit_code, result.stdout) == (2, "")
    assert words in result.stderr


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU")
def test_auto_outlives_a_crashing_tensorrt_and_says_what_it_took(monkeypatch, tmp_path):
    save(tmp_path / "tensorrt.py", "import os, signal\nos.kill(os.getpid(), signal.SIGKILL)")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setattr(choose, "has_driver", lambda: True)
    result = cli("demo")
    assert result.exit_code == 0
    for words in ("tensorrt engine: it crashed", "cuda engine: this PyTorch", "on the cpu engine"):
        assert words in result.stderr


def child_that_logs(stderr, monkeypatch):
    done = subprocess.CompletedProcess([], choose.REFUSED, "this PyTorch finds no GPU\n", stderr)
    monkeypatch.setattr(choose.subprocess, "run", lambda *_, **__: done)
    for module in (choose, scoring):
        monkeypatch.setattr(module, "has_driver", lambda: True)


def torch_warning(text):
    return f"__init__.py:180: UserWarning: CUDA initialization: {text}\n  return _cuda_getDeviceCount() > 0\n"


@pytest.mark.parametrize(
    "stderr",
    [
        torch_warning("The NVIDIA driver on your system is too old (found version 12040)."),
        "[TRT] [E] CUDA initialization failure with error: 35\nTypeError: factory function returned nullptr\n",
        "[TRT] [E] Cuda Runtime (CUDA driver version is insufficient for CUDA runtime version)\nmore\n",
    ],
    ids=["torch", "tensorrt", "cuda"],
)
def test_auto_and_doctor_say_that_the_driver_is_too_old(stderr, monkeypatch):
    child_that_logs(stderr, monkeypatch)
    said = []
    monkeypatch.setattr(choose.log, "warning", lambda text, *values: said.append(text % values))
    assert choose.open_engine("auto", BUILT_IN).name == "cpu"
    assert "driver is too old: CUDA 13 needs driver 580" in said[0]
    found = str(list(scoring.check_scoring(Settings(engine="tensorrt"))))
    for words in ("FAIL", "driver is too old", "update the driver, or pip install '.[gpu-cu12]'"):
        assert words in found


@pytest.mark.parametrize(
    "stderr",
    [torch_warning("CUDA unknown error"), "[TRT] [E] CUDA unknown error\nTypeError: an effect\n"],
    ids=["torch", "tensorrt"],
)
def test_any_other_cause_is_passed_on(stderr, monkeypatch):
    child_that_logs(stderr, monkeypatch)
    with pytest.raises(EngineError, match=r"finds no GPU: .*CUDA unknown error$"):
        choose.open_engine("cuda", BUILT_IN)


def test_doctor_tries_the_beacon_model_too(monkeypatch):
    def in_child(_name, folder):
        if folder == BEACONS:
            raise EngineError("its outputs differ")

    monkeypatch.setattr(scoring, "has_driver", lambda: True)
    monkeypatch.setattr(scoring, "in_child", in_child)
    assert "its outputs differ" in str(list(scoring.check_scoring(Settings(engine="cuda"))))
