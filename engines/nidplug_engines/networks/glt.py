"""The GLT: a Transformer encoder for what is global in a window, then a BiLSTM for what is local."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from nidplug_engines.networks.network import Network


@dataclass(frozen=True)
class GltConfig:
    features: int
    classes: int
    length: int = 10
    width: int = 256
    layers: int = 3
    heads: int = 8
    feed_forward: int = 1024
    lstm: int = 256
    head: int = 128
    dropout: float = 0.2


SIZES: dict[str, dict[str, Any]] = {
    "paper": {},
    "compact": {
        "width": 64,
        "layers": 1,
        "heads": 4,
        "feed_forward": 128,
        "lstm": 64,
        "head": 64,
        "dropout": 0.1,
    },
}


def sinusoids(length: int, width: int) -> Tensor:
    angles = torch.arange(length)[:, None] / 10_000 ** (torch.arange(0, width, 2) / width)
    return torch.stack([angles.sin(), angles.cos()], dim=2).flatten(1)  # (length, width)


Layer = Callable[[Tensor], Tensor]


def _lstm_step(gates: Tensor, cell: Tensor | None) -> tuple[Tensor, Tensor]:
    # A plain number makes this one Split in ONNX. A traced `chunk` works out each part's bounds at run time.
    entry, forget, candidate, exit_ = gates.float().split(int(gates.shape[1]) // 4, dim=1)
    update = entry.sigmoid() * candidate.tanh()
    cell = update if cell is None else forget.sigmoid() * cell + update
    return exit_.sigmoid() * cell.tanh(), cell


def last_of_bilstm(x: Tensor, from_input: Layer, from_state: Layer, backward: Layer) -> Tensor:
    """A BiLSTM's output at the last step, which is all that is classified.

    There the backward half has taken one step, not ten. The forward half is unrolled, since TensorRT turns
    ONNX's LSTM into a loop, which a CUDA graph may not capture. The cell stays in FP32.
    """
    steps = x.unbind(1)
    state, cell = _lstm_step(from_input(steps[0]), None)
    for step in steps[1:]:
        state, cell = _lstm_step(from_input(step) + from_state(state), cell)
    return torch.cat([state, _lstm_step(backward(steps[-1]), None)[0]], dim=1)  # (batch, 2 * lstm)


class Glt(Network):
    key, Config, sizes = "glt", GltConfig, SIZES
    config: GltConfig
    positions: Tensor

    def __init__(self, config: GltConfig) -> None:
        super().__init__(c := config)
        self.embedding = nn.Linear(c.features, c.width)
        self.register_buffer("positions", sinusoids(c.length, c.width), persistent=False)
        self.encoder = nn.Sequential(
            *(
                nn.TransformerEncoderLayer(c.width, c.heads, c.feed_forward, c.dropout, batch_first=True)
                for _ in range(c.layers)
            )
        )
        self.lstm = nn.LSTM(c.width, c.lstm, batch_first=True, bidirectional=True)
        # The paper gives this layer 256 inputs, but its BiLSTM of 256 yields 512.
        self.hidden = nn.Linear(2 * c.lstm, c.head)
        self.dropout = nn.Dropout(c.dropout)
        self.output = nn.Linear(c.head, c.classes)

    def gates(self) -> list[tuple[Tensor, Tensor | None]]:
        """The weights and biases of the three layers that `last_of_bilstm` takes."""
        lstm = dict(self.lstm.named_parameters())
        return [
            (lstm["weight_ih_l0"], lstm["bias_ih_l0"] + lstm["bias_hh_l0"]),
            (lstm["weight_hh_l0"], None),
            (lstm["weight_ih_l0_reverse"], lstm["bias_ih_l0_reverse"] + lstm["bias_hh_l0_reverse"]),
        ]

    def forward(self, windows: Tensor) -> Tensor:
        windows = windows[:, -self.config.length :]  # a model of a data set's rows sees one flow
        x = self.encoder(self.embedding(windows) + self.positions)  # (batch, length, width)
        x = last_of_bilstm(x, *(partial(nn.functional.linear, weight=w, bias=b) for w, b in self.gates()))
        logits: Tensor = self.output(self.dropout(self.hidden(x).relu()))
        return logits
