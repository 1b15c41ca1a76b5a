"""The `tensorrt` engine: a mixed-precision plan, run as CUDA graphs."""

from pathlib import Path

import torch
from torch import Tensor

from nidplug_engines import plans
from nidplug_engines.engine import INPUT, OUTPUT, EngineError
from nidplug_engines.gpu import GpuEngine, Launch, Stream


def gpu_name() -> str:
    return f"{torch.cuda.get_device_name()} {torch.cuda.get_device_capability()}"


def _require(worked: object, what: str) -> None:
    """Raise if a call failed. TensorRT reports most failures as False or None, and logs the cause."""
    if worked is None or worked is False:
        raise EngineError(f"TensorRT could not {what}")


class TensorRtEngine(GpuEngine):
    name = "tensorrt"

    def __init__(self, folder: Path) -> None:
        trt = plans.import_tensorrt()
        super().__init__(folder)  # first: with no GPU, loading a plan can crash
        self._runtime = trt.Runtime(plans.logger(trt))
        plan = plans.cached_plan(trt, folder, gpu_name())
        self._engine = self._runtime.deserialize_cuda_engine(plan.read_bytes())
        _require(self._engine, f"load the plan {plan}")
        self.prepare()

    def bind(self, inputs: Tensor, outputs: Tensor, stream: Stream, profile: int) -> Launch:
        # A graph freezes its context's shapes and addresses, so each has its own.
        context = self._engine.create_execution_context()
        _require(context, "make an execution context")
        _require(context.set_optimization_profile_async(profile, stream.handle), "select a profile")
        stream.wait()
        _require(context.set_input_shape(INPUT, tuple(inputs.shape)), "set the batch size")
        _require(context.set_tensor_address(INPUT, inputs.data_ptr()), "bind the input")
        _require(context.set_tensor_address(OUTPUT, outputs.data_ptr()), "bind the output")
        return lambda: _require(context.execute_async_v3(stream.handle), "run the plan")
