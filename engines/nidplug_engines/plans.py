"""Builds TensorRT plans from a model's ONNX graph, and caches them. Serves 10.x, 11.x and TensorRT-RTX."""

import functools
import hashlib
import importlib
import os
import tempfile
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

from nidplug_engines.engine import BUCKETS, INPUT, MIXED_GRAPH, EngineError

PROFILES = (*BUCKETS, BUCKETS[-1])
"""The batch size of each lane. Contexts that may run at once need a profile each."""

_MODULES = ("tensorrt", "tensorrt_rtx", "tensorrt_rtx_bindings")
_RECIPE = 2  # raise it when `build` changes, so that cached plans are built again
_TURING = (7, 5)


@dataclass(frozen=True)
class Gpu:
    """What a plan is built for."""

    name: str
    capability: tuple[int, int]
    cuda: str | None
    """The version of the CUDA libraries in use."""


def import_tensorrt() -> ModuleType:
    for name in _MODULES:
        try:
            return importlib.import_module(name)
        except ModuleNotFoundError:
            continue
        except ImportError as error:
            raise EngineError(f"{name} is installed, but can't be loaded: {error}") from error
    raise EngineError("TensorRT is not installed: install nidplug's [gpu] extra")


def is_rtx(trt: ModuleType) -> bool:
    return "rtx" in trt.__name__


@functools.cache
def logger(trt: ModuleType) -> Any:
    """The process's one logger. TensorRT keeps a pointer to the first, so it must never be freed."""
    return trt.Logger(trt.Logger.ERROR)


def _rtx_target(gpu: Gpu | None) -> str | None:
    """The compute capability to ask TensorRT-RTX for. None is its default: Ampere and later, but not Turing."""
    if gpu is None or gpu.capability > _TURING:
        return None
    if gpu.capability < _TURING:
        raise EngineError(f"TensorRT-RTX needs a Turing GPU or a later one, and the {gpu.name} is older")
    return "SM75"


def _configure(trt: ModuleType, config: Any, gpu: Gpu | None) -> None:
    config.clear_flag(trt.BuilderFlag.TF32)  # it rounds what the graph keeps in FP32 to FP16's ten bits
    if not is_rtx(trt):
        return
    # Otherwise a plan may allocate as it runs, which a stream capture forbids.
    if not hasattr(trt.BuilderFlag, "REQUIRE_USER_ALLOCATION"):
        raise EngineError(f"TensorRT-RTX {trt.__version__} is too old: install 1.2 or later")
    config.set_flag(trt.BuilderFlag.REQUIRE_USER_ALLOCATION)
    if target := _rtx_target(gpu):
        config.num_compute_capabilities = 1
        if not config.set_compute_capability(getattr(trt.ComputeCapability, target), 0):
            raise EngineError(f"TensorRT-RTX refused to build for {target}")


def build(trt: ModuleType, graph: bytes, gpu: Gpu | None = None) -> bytes:
    """A graph's plan. Only TensorRT-RTX can build one with no GPU."""
    builder = trt.Builder(logger(trt))
    # The graph's own types set the precision. TensorRT 11 always works so; 10 must be told.
    network = builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
    parser = trt.OnnxParser(network, logger(trt))
    if not parser.parse(graph):
        errors = "; ".join(parser.get_error(index).desc() for index in range(parser.num_errors))
        raise EngineError(f"TensorRT can't parse the graph: {errors}")
    config = builder.create_builder_config()
    _configure(trt, config, gpu)
    window = tuple(network.get_input(0).shape)[1:]
    for size in PROFILES:
        profile = builder.create_optimization_profile()
        profile.set_shape(INPUT, (size, *window), (size, *window), (size, *window))
        if config.add_optimization_profile(profile) < 0:
            raise EngineError(f"TensorRT refused the profile for batches of {size}")
    plan = builder.build_serialized_network(network, config)
    if plan is None and is_rtx(trt) and _rtx_target(gpu):
        raise EngineError(
            "TensorRT-RTX could not build a plan for Turing, where it has no FP32 matrix product; "
            "use full TensorRT or the cuda engine"
        )
    if plan is None:
        raise EngineError("TensorRT could not build a plan")
    return bytes(plan)


def _private_cache() -> Path:
    """The folder of plans. A plan is executable code, so nobody else may be able to put one there."""
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "nidplug" / "plans"
    try:
        folder.mkdir(0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise EngineError(f"can't make {folder} ({error.strerror}): set XDG_CACHE_HOME") from error
    status = folder.stat()
    if status.st_uid != os.geteuid() or status.st_mode & 0o022:
        raise EngineError(f"other users can write to {folder}: make it yours, with mode 700")
    return folder


def cached_plan(trt: ModuleType, folder: Path, gpu: Gpu | None) -> Path:
    """The plan for this model, TensorRT version and GPU. It is built if the cache has no sound one."""
    graph = (folder / MIXED_GRAPH).read_bytes()
    # An RTX plan is finished at load time, so it serves every GPU of its target.
    made_for = (trt.__name__, trt.__version__, _rtx_target(gpu) if is_rtx(trt) else gpu, PROFILES, _RECIPE)
    key = hashlib.sha256(graph + repr(made_for).encode()).hexdigest()[:32]
    cache = _private_cache()

    def path_of(plan: bytes) -> Path:
        return cache / f"{key}-{hashlib.sha256(plan).hexdigest()[:16]}.plan"

    for path in cache.glob(f"{key}-*.plan"):
        if path == path_of(path.read_bytes()):  # a damaged plan can crash TensorRT
            return path
        path.unlink(missing_ok=True)
    plan = build(trt, graph, gpu)
    with tempfile.NamedTemporaryFile(dir=cache, delete=False) as scratch:
        scratch.write(plan)
    return Path(scratch.name).replace(path_of(plan))
