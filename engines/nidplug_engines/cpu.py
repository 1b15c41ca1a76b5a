"""The CPU engine: ONNX Runtime, without torch."""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnxruntime

from nidplug_engines.engine import (
    FP32_TOLERANCE,
    GRAPH,
    INPUT,
    INT8_GRAPH,
    INT8_TOLERANCE,
    SCREEN_GRAPH,
    EngineError,
    Floats,
)

_MOST_THREADS = 4  # the sensor needs the other cores more
_SMALL_GRAPH_BYTES = 1 << 20
_LEAST_SHARED = 8  # windows of a large network, which pay for waking a thread
_LEAST_SMALL_BATCHES = 8  # likewise, where the caller's other threads want the cores too
_SLOWER_FUSIONS = ["SkipLayerNormFusion"]  # fused, it takes several times as long as its parts


def cores() -> int:
    """Those that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class CpuEngine:
    name = "cpu"
    on_gpu = False
    tolerance = FP32_TOLERANCE
    graph = GRAPH
    batch, large_batch = 128, 64  # for a small graph and a large one: activations stay in the cache
    threads = _MOST_THREADS

    def __init__(self, folder: Path) -> None:
        if self.graph == GRAPH and (folder / INT8_GRAPH).exists():
            self.graph, self.tolerance = INT8_GRAPH, INT8_TOLERANCE
        options = onnxruntime.SessionOptions()
        self._threads = min(cores(), self.threads)
        # Each thread takes whole batches. Sharing each step instead leaves them waiting for one another.
        options.intra_op_num_threads = 1
        options.log_severity_level = 3
        options.enable_mem_pattern = False  # it would keep a plan and a block for each batch size
        try:
            # From bytes, so that a graph can't name other files as its weights.
            graph = (folder / self.graph).read_bytes()
            self._session = onnxruntime.InferenceSession(
                graph, options, ["CPUExecutionProvider"], disabled_optimizers=_SLOWER_FUSIONS
            )
        except Exception as error:  # ONNX Runtime's errors share no narrower base
            raise EngineError(f"ONNX Runtime can't load {self.graph}: {error}") from error
        self._classes = self._session.get_outputs()[0].shape[1]
        self._is_small = len(graph) < _SMALL_GRAPH_BYTES
        self._pool = ThreadPoolExecutor(self._threads) if self._threads > 1 else None
        self._pid = os.getpid()  # a forked child has none of the pool's threads

    def run(self, inputs: Floats) -> Floats:
        out = np.empty((len(inputs), self._classes), np.float32)
        share = max(-(-len(inputs) // self._threads), _LEAST_SHARED)
        size = self.batch if self._is_small else min(share, self.large_batch)

        def run_batch(start: int) -> None:
            part = slice(start, start + size)
            out[part] = self._session.run(None, {INPUT: inputs[part]})[0]

        starts = range(0, len(inputs), size)
        is_long = len(starts) >= (_LEAST_SMALL_BATCHES if self._is_small else 2)
        pool = self._pool if is_long and os.getpid() == self._pid else None
        list((pool.map if pool else map)(run_batch, starts))
        return out


class CpuScreen(CpuEngine):
    """The screen. Its inputs are single flows (n x features)."""

    graph = SCREEN_GRAPH
    batch = large_batch = 2048
    threads = 1
