"""The `cuda` engine: PyTorch in half precision, as CUDA graphs.

Memory traffic bounds a large batch, and the number of kernels a small one, so the network is built from PyTorch's
fused kernels. `torch.compile` would gain as much, but it slows every start and needs a C compiler.
"""

from pathlib import Path

import torch
from torch import Tensor, nn

from nidplug_engines.engine import WEIGHTS
from nidplug_engines.gpu import GpuEngine, Launch, Stream
from nidplug_engines.networks.catalog import load_network, served
from nidplug_engines.networks.folded_glt import Affine, Parts
from nidplug_engines.networks.glt import Glt, GltConfig


class _FusedAffine(Affine):
    """The bias and the ReLU are applied inside the matrix product."""

    bias: Tensor

    def forward(self, x: Tensor) -> Tensor:
        return nn.functional.linear(x, self.weight.T, self.bias)

    def rectified(self, x: Tensor) -> Tensor:
        return torch._addmm_activation(self.bias, x.flatten(0, -2), self.weight).view(*x.shape[:-1], -1)


class _FusedAttention(nn.Module):
    """All heads as one sequence, kept apart by a mask. Ten steps would leave most of a kernel's tile empty."""

    mask: Tensor

    def __init__(self, config: GltConfig, dtype: torch.dtype) -> None:
        super().__init__()
        head = torch.arange(config.length * config.heads) % config.heads
        self.register_buffer("mask", torch.where(head[:, None] == head, 0, -torch.inf).to(dtype))

    def forward(self, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        shape = q.shape
        q, k, v = (part.view(len(part), 1, len(self.mask), -1) for part in (q, k, v))
        return nn.functional.scaled_dot_product_attention(q, k, v, self.mask, scale=1.0).reshape(shape)


class _FusedBilstm(nn.Module):
    """cuDNN's LSTM, once for each direction, since the backward one needs only the last step."""

    def __init__(self, glt: Glt, dtype: torch.dtype) -> None:
        super().__init__()
        self.ahead, self.back = (
            nn.LSTM(glt.config.width, glt.config.lstm, batch_first=True, dtype=dtype) for _ in range(2)
        )
        weights = glt.lstm.state_dict()
        for lstm, suffix in ((self.ahead, ""), (self.back, "_reverse")):
            lstm.load_state_dict({name: weights[name + suffix] for name in lstm.state_dict()})

    def forward(self, x: Tensor) -> Tensor:
        return torch.cat([self.ahead(x)[0][:, -1], self.back(x[:, -1:])[0][:, -1]], dim=1)


# Folding the embedding gives each step its own bias, which a matrix product can't apply.
FUSED = Parts(_FusedAffine, _FusedAttention, _FusedBilstm, residual=torch.float16, fold_embedding=False)


class CudaEngine(GpuEngine):
    name = "cuda"
    input_dtype = torch.float16  # the network rounds its inputs anyway, and this halves the copies

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        network = served(load_network(folder / WEIGHTS), torch.float16, FUSED)
        self._network = network.to(self.streams[0].device).eval()
        self.prepare()

    def bind(self, inputs: Tensor, outputs: Tensor, stream: Stream, profile: int) -> Launch:
        def launch() -> None:
            outputs.copy_(self._network(inputs))

        return launch
