"""One step of Adam. On a GPU it is replayed as a CUDA graph, since launching its small kernels costs the most."""

import torch
from torch import Tensor, nn

_WARM_UP = 3  # libraries and the optimizer allocate on their first steps, which a capture forbids


class AdamStep:
    def __init__(self, network: nn.Module, loss: nn.Module, device: torch.device) -> None:
        self._network, self._loss, self._on_gpu = network, loss, device.type == "cuda"
        rate = torch.zeros((), device=device) if self._on_gpu else 0.0
        self.optimizer = torch.optim.Adam(network.parameters(), rate, fused=True, capturable=self._on_gpu)
        self._updates = 0
        self._graph: torch.cuda.CUDAGraph | None = None
        self._batch: tuple[Tensor, ...] = ()
        self._stream = torch.cuda.Stream() if self._on_gpu else None

    def _update(self, inputs: Tensor, targets: Tensor) -> None:
        self.optimizer.zero_grad()
        self._loss(self._network(inputs), targets).backward()
        nn.utils.clip_grad_norm_(self._network.parameters(), 1.0, foreach=True)
        self.optimizer.step()

    def _update_on_gpu(self, inputs: Tensor, targets: Tensor) -> None:
        self._updates += 1
        self._batch = self._batch or (inputs.clone(), targets.clone())
        if self._updates <= _WARM_UP or inputs.shape != self._batch[0].shape:
            self._update(inputs, targets)
            return
        if self._graph is None:
            self._graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(self._graph, stream=self._stream):
                self._update(*self._batch)
        for kept, new in zip(self._batch, (inputs, targets), strict=True):
            kept.copy_(new)
        self._graph.replay()

    def __call__(self, inputs: Tensor, targets: Tensor, rate: float) -> None:
        if self._stream is None:
            self.optimizer.param_groups[0]["lr"] = rate
            self._update(inputs, targets)
            return
        self.optimizer.param_groups[0]["lr"].fill_(rate)
        self._stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._stream):
            self._update_on_gpu(inputs, targets)
        torch.cuda.current_stream().wait_stream(self._stream)
