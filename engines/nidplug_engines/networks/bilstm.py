"""The network of the BiLSTM + XGBoost ensemble: a convolution, then two BiLSTMs."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from nidplug_engines.networks.feature_conv import FeatureConv
from nidplug_engines.networks.network import Network


@dataclass(frozen=True)
class BilstmConfig:
    features: int
    classes: int
    # The paper gives no sizes for its convolution, so these are the dual-attention network's.
    filters: int = 64
    kernel: int = 128
    pool: int = 10
    first: int = 64
    second: int = 128
    dropout: float = 0.5


SIZES: dict[str, dict[str, Any]] = {
    "paper": {},
    "compact": {"filters": 32, "kernel": 64, "first": 32, "second": 64, "dropout": 0.2},
}


class Bilstm(Network):
    key, Config, sizes = "bilstm-xgboost", BilstmConfig, SIZES

    def __init__(self, config: BilstmConfig) -> None:
        super().__init__(config)
        self.conv = FeatureConv(config.filters, config.kernel, config.pool)
        self.first = nn.LSTM(config.filters, config.first, batch_first=True, bidirectional=True)
        self.second = nn.LSTM(2 * config.first, config.second, batch_first=True, bidirectional=True)
        self.dropout = nn.Dropout(config.dropout)
        self.output = nn.Linear(2 * config.second, config.classes)

    def forward(self, windows: Tensor) -> Tensor:
        ahead, back = self.second(self.first(self.conv(windows))[0])[0].split(self.config.second, dim=2)
        ends = torch.cat([ahead[:, -1], back[:, 0]], dim=1)  # where each direction has read every step
        logits: Tensor = self.output(self.dropout(ends).float())
        return logits
