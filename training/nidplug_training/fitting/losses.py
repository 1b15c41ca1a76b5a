"""Losses. Any of them trains any network."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from nidplug_training.settings import ALPHA, EQL_V2, POWER_SMOOTHED


def class_weights(counts: NDArray[np.int64], alpha: float = ALPHA) -> NDArray[np.float64]:
    weights: NDArray[np.float64] = (counts.sum() / (len(counts) * np.maximum(counts, 1))) ** alpha
    return weights


def power_smoothed(counts: NDArray[np.int64], alpha: float = ALPHA) -> nn.CrossEntropyLoss:
    """The GLT's loss: cross-entropy with class weights (N / (K N_c)) ^ alpha."""
    return nn.CrossEntropyLoss(torch.tensor(class_weights(counts, alpha), dtype=torch.float32))


class EqlV2(nn.Module):
    """Each class is a yes-or-no task, reweighted by how its positive and negative gradients have balanced so far.

    The dual-attention paper gives no constants, so they are the usual ones, as in MMDetection.
    """

    gradients: Tensor

    def __init__(self, classes: int, alpha: float = 4, gamma: float = 12, mu: float = 0.8) -> None:
        super().__init__()
        self.alpha, self.gamma, self.mu = alpha, gamma, mu
        self.register_buffer("gradients", torch.zeros(2, classes, dtype=torch.float64))  # positive, negative

    def forward(self, logits: Tensor, classes: Tensor) -> Tensor:
        truth = (classes[:, None] == torch.arange(logits.shape[1], device=logits.device)).float()
        losses = nn.functional.binary_cross_entropy_with_logits(logits, truth, reduction="none")
        if not self.training:  # the weights move, so epochs are compared without them
            return losses.sum(1).mean()
        with torch.no_grad():
            positive, negative = self.gradients
            ratio = torch.where(
                negative > 0, positive / negative, torch.inf
            )  # equation 12; at first, balanced
            balance = (self.gamma * (ratio - self.mu)).sigmoid().float()
            weights = torch.where(truth > 0, 1 + self.alpha * (1 - balance), balance)  # 13 and 14
            sizes = weights * (logits.sigmoid() - truth).abs()  # 15 and 16
            self.gradients += torch.stack([(sizes * truth).sum(0), (sizes * (1 - truth)).sum(0)])  # 17
        return (weights * losses).sum(1).mean()


def loss_named(name: str, counts: NDArray[np.int64], alpha: float = ALPHA) -> nn.Module:
    if name == EQL_V2:
        return EqlV2(len(counts))
    return power_smoothed(counts, alpha) if name == POWER_SMOOTHED else nn.CrossEntropyLoss()
