"""Trains the network of nidplug.names.generated."""

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.linear_model import LogisticRegression
from torch import Tensor, nn

from nidplug.base.padded import Padded, padded
from nidplug.flows import Records
from nidplug.names.generated import TOKEN_BITS, WIDTH, bags
from nidplug.names.table import NAME, Arrays
from nidplug_training.names.examples import Examples

HIDDEN, EPOCHS, BATCH, RATE, DECAY = 32, 1, 1024, 1e-2, 0.05
# The small sources are the real ones, and the most like what fails to resolve.
_REPEATS = {"real": 4, "labelled": 2, "unpopular": 5}


class Network(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.vectors = nn.EmbeddingBag(1 << TOKEN_BITS, WIDTH, mode="sum")
        nn.init.normal_(self.vectors.weight, std=0.01)
        self.hidden, self.output = nn.Linear(WIDTH, HIDDEN), nn.Linear(HIDDEN, 1)

    def forward(self, labels: Padded) -> Tensor:
        tokens, starts = map(torch.from_numpy, bags(labels, whole_labels(labels)))
        logits: Tensor = self.output(self.hidden(self.vectors(tokens, starts)).relu())
        return logits[:, 0]


def whole_labels(labels: Padded) -> Records:
    described = np.zeros(len(labels), NAME)
    described["label_end"] = np.count_nonzero(labels, axis=1)
    return described


def _columns(examples: Examples) -> tuple[Padded, Tensor, Tensor]:
    """The labels, which are generated, and weights that make the two kinds equally likely."""
    ordinary, generated = (
        [label for source, labels in kind.items() for label in labels * _REPEATS.get(source, 1)]
        for kind in (examples.ordinary, examples.generated)
    )
    sizes = torch.tensor([len(ordinary), len(generated)])
    truth = torch.arange(2).repeat_interleave(sizes)
    return padded(ordinary + generated, 63), truth.float(), (sizes.sum() / 2 / sizes)[truth]


def _with_bias(layer: nn.Linear, scale: float = 1) -> NDArray[np.float32]:
    return torch.cat([layer.weight * scale, layer.bias[:, None]], 1).detach().numpy()


def _calibrate(network: Network, validation: Examples) -> None:
    """Platt's scaling, folded into the last layer."""
    labels, truth, weights = _columns(validation)
    with torch.no_grad():
        logits = torch.cat([network(labels[at : at + BATCH]) for at in range(0, len(labels), BATCH)])
        line = LogisticRegression().fit(logits[:, None].numpy(), truth.numpy(), weights.numpy())
        network.output.weight.mul_(line.coef_.item())
        network.output.bias.mul_(line.coef_.item()).add_(line.intercept_.item())


def train(examples: Examples, validation: Examples) -> Arrays:
    torch.manual_seed(0)
    network, (labels, truth, weights) = Network(), _columns(examples)
    batches = [rows for _ in range(EPOCHS) for rows in torch.randperm(len(labels)).split(BATCH)]
    optimizer = torch.optim.AdamW(network.parameters(), RATE, weight_decay=DECAY, fused=True)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, len(batches))
    for rows in batches:
        optimizer.zero_grad()
        logits = network(labels[rows.numpy()])
        nn.functional.binary_cross_entropy_with_logits(logits, truth[rows], weights[rows]).backward()
        optimizer.step()
        schedule.step()
    _calibrate(network, validation)
    vectors = network.vectors.weight.detach().numpy()
    step = float(np.abs(vectors).max()) / 127
    return {
        "vectors": np.rint(vectors / step).astype(np.int8),
        "hidden": _with_bias(network.hidden, step),
        "output": _with_bias(network.output)[0],
    }
