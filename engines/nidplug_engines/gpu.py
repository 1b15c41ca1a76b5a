"""What the GPU engines share: batch buckets, pinned buffers, streams and CUDA graphs."""

import logging
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from nidplug_engines.engine import BUCKETS, MIXED_TOLERANCE, Checks, EngineError, Floats

log = logging.getLogger(__name__)

Launch = Callable[[], None]


def require_gpu() -> None:
    if not torch.cuda.is_available():
        why = "finds no GPU" if torch.version.cuda else "is a build without CUDA"
        raise EngineError(f"this PyTorch {why}")


class Stream:
    """A CUDA stream of the engine's own. All of an engine's use of the device goes through here."""

    def __init__(self) -> None:
        require_gpu()
        self.device = torch.device("cuda", torch.cuda.current_device())
        self._stream = torch.cuda.Stream()
        self.handle: int = self._stream.cuda_stream

    def pinned(self, shape: tuple[int, ...], dtype: torch.dtype) -> Tensor:
        return torch.zeros(shape, dtype=dtype, pin_memory=True)

    def enqueue(self, work: Launch) -> None:
        with torch.cuda.stream(self._stream), torch.no_grad():
            work()

    def wait(self) -> None:
        self._stream.synchronize()

    def capture(self, work: Launch) -> Launch:
        """`work` as a CUDA graph, or as it is if it can't be captured."""
        torch.cuda.synchronize()  # the buffers were filled on the default stream
        self.enqueue(work)  # libraries allocate on their first run, which a capture forbids
        self.wait()
        graph, before = torch.cuda.CUDAGraph(), torch.cuda.current_stream()
        try:
            with (
                torch.no_grad(),
                torch.cuda.graph(graph, stream=self._stream, capture_error_mode="thread_local"),
            ):
                work()
        except (RuntimeError, EngineError) as error:
            torch.cuda.set_stream(before)
            log.warning("running without a CUDA graph, which is slower on small batches: %s", error)
            return work
        return graph.replay


@dataclass
class _Lane:
    """One bucket's buffers and graph. Each buffer is an allocation of its own, as TensorRT's alignment needs."""

    stream: Stream
    host_in: Tensor
    host_out: Tensor
    device_in: Tensor
    device_out: Tensor
    work: Launch  # owns what the graph points at
    replay: Launch

    def start(self, inputs: Floats) -> None:
        count = len(inputs)
        self.host_in[:count].copy_(torch.from_numpy(inputs))  # on several threads, unlike numpy

        def work() -> None:
            self.device_in[:count].copy_(self.host_in[:count], non_blocking=True)
            self.replay()
            self.host_out[:count].copy_(self.device_out[:count], non_blocking=True)

        self.stream.enqueue(work)

    def finish(self, out: Floats) -> None:
        self.stream.wait()
        out[:] = self.host_out.numpy()[: len(out)]


class GpuEngine:
    """Runs any batch through two lanes of fixed buckets, so one batch is copied while another computes."""

    on_gpu = True
    tolerance = MIXED_TOLERANCE
    input_dtype = torch.float32

    def __init__(self, folder: Path) -> None:
        checks = Checks.read(folder)
        self._window, self._classes = checks.windows.shape[1:], checks.probabilities.shape[1]
        self.streams = (Stream(), Stream())
        self._lanes: dict[tuple[int, int], _Lane] = {}

    def bind(self, inputs: Tensor, outputs: Tensor, stream: Stream, profile: int) -> Launch:
        """A function that enqueues the network on `stream`, from and to these device buffers."""
        raise NotImplementedError

    def prepare(self) -> None:
        """Capture every graph now, so that no batch waits for one."""
        for turn, size in (*((0, size) for size in BUCKETS), (1, BUCKETS[-1])):
            stream = self.streams[turn]
            host_in = stream.pinned((size, *self._window), self.input_dtype)
            host_out = stream.pinned((size, self._classes), torch.float32)
            device_in, device_out = (host.to(stream.device, copy=True) for host in (host_in, host_out))
            work = self.bind(device_in, device_out, stream, len(self._lanes))
            lane = _Lane(stream, host_in, host_out, device_in, device_out, work, stream.capture(work))
            self._lanes[turn, size] = lane

    def run(self, inputs: Floats) -> Floats:
        out = np.empty((len(inputs), self._classes), np.float32)
        running: deque[tuple[_Lane, Floats]] = deque()
        for turn, start in enumerate(range(0, len(inputs), BUCKETS[-1])):
            part = slice(start, start + BUCKETS[-1])
            if len(running) == 2:
                _Lane.finish(*running.popleft())
            size = next(size for size in BUCKETS if size >= len(out[part]))
            lane = self._lanes[turn % 2 if size == BUCKETS[-1] else 0, size]
            lane.start(inputs[part])
            running.append((lane, out[part]))
        for lane, results in running:
            lane.finish(results)
        return out
