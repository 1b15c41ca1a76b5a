"""A trained GLT, rewritten for serving.

The embedding is folded into the first layer's Q, K and V, where that is less arithmetic, and the attention's
scale into Q. Both are exact.

Matrix products run in `dtype`. With the default parts, normalisation, softmax and the LSTM's cell stay in FP32.
The logits always do.
"""

from copy import deepcopy
from dataclasses import dataclass
from typing import cast

import torch
from torch import Tensor, nn

from nidplug_engines.networks.glt import Glt, GltConfig, last_of_bilstm


class Affine(nn.Module):
    weight: Tensor
    bias: Tensor | None

    def __init__(self, weight: Tensor, bias: Tensor | None, dtype: torch.dtype) -> None:
        super().__init__()
        self.register_buffer("weight", weight.detach().T.contiguous().to(dtype))
        self.register_buffer("bias", None if bias is None else bias.detach().to(dtype, copy=True))

    @classmethod
    def of(cls, linear: nn.Linear, dtype: torch.dtype) -> "Affine":
        return cls(linear.weight, linear.bias, dtype)

    def forward(self, x: Tensor) -> Tensor:
        x = x.to(self.weight.dtype) @ self.weight
        return x if self.bias is None else x + self.bias

    def rectified(self, x: Tensor) -> Tensor:
        return self.forward(x).relu()


class Attention(nn.Module):
    def __init__(self, config: GltConfig, dtype: torch.dtype) -> None:
        super().__init__()
        self.heads = config.heads

    def forward(self, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        # In a traced graph the batch keeps its name and the rest is fixed, which ONNX Runtime's fusions need.
        batch, length, width = q.shape[0], int(q.shape[1]), int(q.shape[2])
        q, k, v = (part.reshape(batch, length, self.heads, width // self.heads) for part in (q, k, v))
        weights = (q.transpose(1, 2) @ k.permute(0, 2, 3, 1)).float().softmax(-1)  # (batch, heads, len, len)
        return (weights.to(v.dtype) @ v.transpose(1, 2)).transpose(1, 2).reshape(batch, length, width)


class LastOfBilstm(nn.Module):
    def __init__(self, glt: Glt, dtype: torch.dtype) -> None:
        super().__init__()
        self.gates = nn.ModuleList(Affine(weight, bias, dtype) for weight, bias in glt.gates())

    def forward(self, x: Tensor) -> Tensor:
        return last_of_bilstm(x, *self.gates)


@dataclass(frozen=True)
class Parts:
    """What the network is built from. The defaults suit ONNX, whose runtimes fuse small steps themselves."""

    affine: type[Affine] = Affine
    attention: type[nn.Module] = Attention
    bilstm: type[nn.Module] = LastOfBilstm
    residual: torch.dtype = torch.float32
    fold_embedding: bool = True


class FoldedLayer(nn.Module):
    def __init__(self, glt: Glt, depth: int, dtype: torch.dtype, parts: Parts) -> None:
        super().__init__()
        config, layer = glt.config, cast(nn.TransformerEncoderLayer, glt.encoder[depth])
        attention, affine = layer.self_attn, parts.affine
        self.from_windows = parts.fold_embedding and depth == 0 and config.features < config.width
        weight, bias = attention.in_proj_weight.data, attention.in_proj_bias.data
        if self.from_windows:
            bias = (glt.embedding.bias + glt.positions) @ weight.T + bias  # (length, 3 * width)
            weight = weight @ glt.embedding.weight
        scales = (attention.head_dim**-0.5, 1, 1)
        self.qkv = nn.ModuleList(
            affine(w * scale, b * scale, dtype)
            for w, b, scale in zip(weight.chunk(3), bias.chunk(3, dim=-1), scales, strict=True)
        )
        self.attention, self.mix = parts.attention(config, dtype), affine.of(attention.out_proj, dtype)
        self.widen, self.narrow = affine.of(layer.linear1, dtype), affine.of(layer.linear2, dtype)
        self.norm1, self.norm2 = (deepcopy(norm).to(parts.residual) for norm in (layer.norm1, layer.norm2))

    def forward(self, x: Tensor, windows: Tensor) -> Tensor:
        source = windows if self.from_windows else x
        attended = self.attention(*(part(source) for part in self.qkv))
        x = self.norm1(x + self.mix(attended).to(x.dtype))
        return cast(Tensor, self.norm2(x + self.narrow(self.widen.rectified(x)).to(x.dtype)))


class FoldedGlt(nn.Module):
    """Windows in, probabilities in FP32 out."""

    def __init__(self, glt: Glt, dtype: torch.dtype = torch.float32, parts: Parts | None = None) -> None:
        super().__init__()
        parts = parts or Parts()
        self.residual, self.length = parts.residual, glt.config.length
        self.embedding = Affine(glt.embedding.weight, glt.embedding.bias + glt.positions, dtype)
        self.layers = nn.ModuleList(
            FoldedLayer(glt, depth, dtype, parts) for depth in range(glt.config.layers)
        )
        self.bilstm = parts.bilstm(glt, dtype)
        self.hidden, self.output = parts.affine.of(glt.hidden, dtype), Affine.of(glt.output, torch.float32)

    def forward(self, windows: Tensor) -> Tensor:
        if windows.shape[1] > self.length:
            windows = windows[:, -self.length :].contiguous()
        x = self.embedding(windows).to(self.residual)
        for layer in self.layers:
            x = layer(x, windows)
        logits: Tensor = self.output(self.hidden.rectified(self.bilstm(x)))
        return logits.softmax(-1)
