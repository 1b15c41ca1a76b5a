"""Builds TensorRT plans from a model's ONNX graph, and caches them. Serves 10.x, 11.x and TensorRT-RTX."""

import functools
import hashlib
import importlib
import os
import tempfile
from pathlib import Path
from types import ModuleType
from typing import Any

from nidplug_engines.engine import BUCKETS, INPUT, MIXED_GRAPH, EngineError

PROFILES = (*BUCKETS, BUCKETS[-1])
"""The batch size of each lane. Contexts that may run at once need a profile each."""

_MODULES = ("tensorrt", "tensorrt_rtx", "tensorrt_rtx_bindings")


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


def build(trt: ModuleType, graph: bytes) -> bytes:
    builder = trt.Builder(logger(trt))
    # The graph's own types set the precision. TensorRT 11 always works so; 10 must be told.
    network = builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
    parser = trt.OnnxParser(network, logger(trt))
    if not parser.parse(graph):
        errors = "; ".join(parser.get_error(index).desc() for index in range(parser.num_errors))
        raise EngineError(f"TensorRT can't parse the graph: {errors}")
    config = builder.create_builder_config()
    window = tuple(network.get_input(0).shape)[1:]
    for size in PROFILES:
        profile = builder.create_optimization_profile()
        profile.set_shape(INPUT, (size, *window), (size, *window), (size, *window))
        if config.add_optimization_profile(profile) < 0:
            raise EngineError(f"TensorRT refused the profile for batches of {size}")
    plan = builder.build_serialized_network(network, config)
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


def cached_plan(trt: ModuleType, folder: Path, gpu: str) -> Path:
    """The plan for this model, TensorRT version and GPU. It is built if the cache has no sound one."""
    graph = (folder / MIXED_GRAPH).read_bytes()
    # An RTX plan is finished for the GPU at load time, so one serves them all.
    made_for = (trt.__name__, trt.__version__, "" if is_rtx(trt) else gpu, PROFILES)
    key = hashlib.sha256(graph + repr(made_for).encode()).hexdigest()[:32]
    cache = _private_cache()

    def path_of(plan: bytes) -> Path:
        return cache / f"{key}-{hashlib.sha256(plan).hexdigest()[:16]}.plan"

    for path in cache.glob(f"{key}-*.plan"):
        if path == path_of(path.read_bytes()):  # a damaged plan can crash TensorRT
            return path
        path.unlink(missing_ok=True)
    plan = build(trt, graph)
    with tempfile.NamedTemporaryFile(dir=cache, delete=False) as scratch:
        scratch.write(plan)
    return Path(scratch.name).replace(path_of(plan))
