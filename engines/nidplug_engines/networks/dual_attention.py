"""The dual-attention CNN-BiLSTM: FocusConv for what is local in a flow's features, TempoNet for what is global."""

import math
from dataclasses import dataclass
from typing import Any

from torch import Tensor, nn

from nidplug_engines.networks.feature_conv import FeatureConv
from nidplug_engines.networks.network import Network


@dataclass(frozen=True)
class DualAttentionConfig:
    features: int
    classes: int
    filters: int = 64
    kernel: int = 128
    pool: int = 10
    lstm: int = 64


SIZES: dict[str, dict[str, Any]] = {"paper": {}, "compact": {"filters": 48, "kernel": 64, "lstm": 48}}


def _projection(width: int) -> nn.Linear:
    """A layer that starts as the identity. With no residual path, random ones would average all steps into one."""
    layer = nn.Linear(width, width, bias=False)
    nn.init.eye_(layer.weight)
    return layer


def _attend(queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
    return (queries @ keys.transpose(1, 2)).softmax(-1) @ values


class FocusConv(nn.Module):
    """Equation 1: softmax(Q K' / sqrt(d)) V, over the pooled convolution."""

    def __init__(self, config: DualAttentionConfig) -> None:
        super().__init__()
        self.conv = FeatureConv(config.filters, config.kernel, config.pool)
        self.query, self.key, self.value = (_projection(config.filters) for _ in range(3))

    def forward(self, windows: Tensor) -> Tensor:
        x = self.conv(windows)  # (batch, steps, filters)
        return _attend(self.query(x) / math.sqrt(self.query.out_features), self.key(x), self.value(x))


class TempoNet(nn.Module):
    """Equations 2 to 9: a BiLSTM's states, weighted by softmax(Q K') and flattened."""

    def __init__(self, config: DualAttentionConfig) -> None:
        super().__init__()
        self.lstm = nn.LSTM(config.filters, config.lstm, batch_first=True, bidirectional=True)
        self.query, self.key = (_projection(2 * config.lstm) for _ in range(2))

    def forward(self, x: Tensor) -> Tensor:
        states = self.lstm(x)[0]  # (batch, steps, 2 * lstm)
        return _attend(self.query(states), self.key(states), states).flatten(1)


class DualAttention(Network):
    key, Config, sizes = "dual-attention", DualAttentionConfig, SIZES
    needs_fp32 = True  # its attention is sharp enough to turn FP16's rounding into errors of 0.08

    def __init__(self, config: DualAttentionConfig) -> None:
        super().__init__(config)
        self.focus, self.tempo = FocusConv(config), TempoNet(config)
        self.output = nn.Linear(math.ceil(config.features / config.pool) * 2 * config.lstm, config.classes)

    def forward(self, windows: Tensor) -> Tensor:
        logits: Tensor = self.output(self.tempo(self.focus(windows)))
        return logits
