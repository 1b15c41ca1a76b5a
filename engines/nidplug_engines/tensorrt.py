"""The `tensorrt` engine: a mixed-precision plan, run as CUDA graphs."""

from pathlib import Path
from types import ModuleType
from typing import Any

import torch
from torch import Tensor

from nidplug_engines import plans
from nidplug_engines.engine import INPUT, OUTPUT, EngineError
from nidplug_engines.gpu import GpuEngine, Launch, Stream, require_gpu


def current_gpu() -> plans.Gpu:
    require_gpu()
    return plans.Gpu(torch.cuda.get_device_name(), torch.cuda.get_device_capability(), torch.version.cuda)


def _require(worked: object, what: str) -> None:
    """Raise if a call failed. TensorRT reports most failures as False or None, and logs the cause."""
    if worked is None or worked is False:
        raise EngineError(f"TensorRT could not {what}")


def _context_options(trt: ModuleType, engine: Any) -> Any:
    """What contexts are made with. By default, each would reserve the memory of the largest profile."""
    strategy = trt.ExecutionContextAllocationStrategy.USER_MANAGED
    if not plans.is_rtx(trt):
        return strategy
    config = engine.create_runtime_config()
    _require(config, "make a runtime configuration")
    config.set_execution_context_allocation_strategy(strategy)
    # By default a shape's own kernels are compiled in the background, too late for its CUDA graph.
    config.dynamic_shapes_kernel_specialization_strategy = trt.DynamicShapesKernelSpecializationStrategy.EAGER
    return config


class TensorRtEngine(GpuEngine):
    name = "tensorrt"

    def __init__(self, folder: Path) -> None:
        trt = plans.import_tensorrt()
        super().__init__(folder)  # first: with no GPU, loading a plan can crash
        self._runtime = trt.Runtime(plans.logger(trt))
        plan = plans.cached_plan(trt, folder, current_gpu())
        self._engine = self._runtime.deserialize_cuda_engine(plan.read_bytes())
        _require(self._engine, f"load the plan {plan}")
        self._options = _context_options(trt, self._engine)
        self._scratch: list[Tensor] = []  # contexts hold only the addresses
        self.prepare()

    def bind(self, inputs: Tensor, outputs: Tensor, stream: Stream, profile: int) -> Launch:
        # A graph freezes its context's shapes and addresses, so each has its own.
        context = self._engine.create_execution_context(self._options)
        _require(context, "make an execution context")
        _require(context.set_optimization_profile_async(profile, stream.handle), "select a profile")
        stream.wait()
        _require(context.set_input_shape(INPUT, tuple(inputs.shape)), "set the batch size")
        size = self._engine.get_device_memory_size_for_profile_v2(profile)
        self._scratch.append(torch.empty(size, dtype=torch.uint8, device=stream.device))
        context.set_device_memory(self._scratch[-1].data_ptr(), size)
        _require(context.set_tensor_address(INPUT, inputs.data_ptr()), "bind the input")
        _require(context.set_tensor_address(OUTPUT, outputs.data_ptr()), "bind the output")
        return lambda: _require(context.execute_async_v3(stream.handle), "run the plan")
