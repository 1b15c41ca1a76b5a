"""The training loop: Adam under a one-cycle schedule, with early stopping and resumption."""

import copy
import json
import logging
import math
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor, nn

from nidplug_engines.engine import Floats
from nidplug_training.fitting.adam import AdamStep

log = logging.getLogger(__name__)

BATCH = 256
Pair = tuple[NDArray[Any], NDArray[Any]]
"""Inputs, and either their classes or their class probabilities."""


@dataclass(frozen=True)
class Schedule:
    epochs: int
    peak_rate: float
    seed: int
    checkpoint: Path | None = None
    """Written after each epoch. Its name must tell the data and settings apart, since it is resumed from."""
    drops_pasts: bool = True
    """Whether some windows lose their past, as a new host's have."""


def device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def _tensor(array: NDArray[Any]) -> Tensor:
    tensor = torch.from_numpy(array).to(device())
    return tensor.float() if tensor.is_floating_point() else tensor.long()


def logits(network: nn.Module, inputs: NDArray[Any]) -> Tensor:
    # Even a move to the same device gives an LSTM new buffers, which a captured step would not follow.
    if next(network.parameters()).device.type != device().type:
        network.to(device())
    network.eval()
    with torch.no_grad():
        return torch.cat(
            [network(_tensor(inputs[at : at + 1024])) for at in range(0, max(len(inputs), 1), 1024)]
        )


def predict(network: nn.Module, inputs: NDArray[Any]) -> Floats:
    return logits(network, inputs).softmax(-1).cpu().numpy()


class _Progress:
    """All that training needs to go on after an interrupt."""

    def __init__(self, network: nn.Module, loss: nn.Module, optimizer: torch.optim.Optimizer) -> None:
        self._network, self._loss, self._optimizer = network, loss, optimizer
        self.best = copy.deepcopy(network.state_dict())
        self.losses: list[float] = []

    def save(self, path: Path) -> None:
        groups = {
            "now": self._network.state_dict(),
            "best": self.best,
            "loss": self._loss.state_dict(),
            **self._optimizer.state_dict()["state"],
        }
        # Cloned, since cuDNN keeps an LSTM's weights in one buffer, which safetensors refuses.
        tensors = {
            f"{group}/{name}": value.clone() for group, part in groups.items() for name, value in part.items()
        }
        scratch = path.with_suffix(".tmp")
        scratch.write_bytes(save(tensors, {"losses": json.dumps(self.losses)}))
        scratch.replace(path)

    def load(self, path: Path) -> None:
        groups: dict[str, dict[str, Tensor]] = {}
        try:
            with safe_open(path, "pt") as stored:  # type: ignore[no-untyped-call, unused-ignore]
                for key in stored.keys():  # noqa: SIM118
                    group, _, name = key.partition("/")
                    groups.setdefault(group, {})[name] = stored.get_tensor(key).clone()
                self.losses = json.loads(stored.metadata()["losses"])
        except SafetensorError as error:
            log.warning("starting afresh, since %s is damaged: %s", path, error)
            return
        self._network.load_state_dict(groups.pop("now"))
        self.best = groups.pop("best")
        self._loss.load_state_dict(groups.pop("loss", {}))
        state = {int(index): part for index, part in groups.items()}
        self._optimizer.load_state_dict(self._optimizer.state_dict() | {"state": state})
        log.info("resuming after epoch %d", len(self.losses))


def _rate(progress: float) -> float:
    """One cycle, as a share of the peak: up for the first 30%, then down to almost nothing."""
    if progress < 0.3:
        return 1 - 0.96 * (1 + math.cos(math.pi * progress / 0.3)) / 2
    return (1 + math.cos(math.pi * (progress - 0.3) / 0.7)) / 2 + 1e-5


def _drop_some_pasts(inputs: NDArray[Any], rng: np.random.Generator) -> NDArray[Any]:
    """Zero the oldest flows of some windows, since a restart or an eviction can make any host new."""
    if inputs.ndim == 3:
        count, length, _ = inputs.shape
        dropped, chosen = rng.integers(length, size=count), rng.random(count) < 0.3
        inputs[np.arange(length) < np.where(chosen, dropped, 0)[:, None]] = 0
    return inputs


def run_epochs(
    network: nn.Module, loss: nn.Module, train: Pair, validation: Pair, schedule: Schedule, name: str
) -> list[float]:
    """Train a network, and leave it at its best epoch. Returns each epoch's validation loss."""
    network, loss = network.to(device()), loss.to(device())
    step = AdamStep(network, loss, device())
    progress = _Progress(network, loss, step.optimizer)
    if schedule.checkpoint and schedule.checkpoint.exists():
        progress.load(schedule.checkpoint)
    losses, count = progress.losses, len(train[0])
    for epoch in range(len(losses), schedule.epochs):
        # The rate is high in the first half of the cycle, so a lull there says little.
        if epoch * 2 > schedule.epochs and epoch - 1 - np.argmin(losses) >= max(schedule.epochs // 3, 3):
            log.info("%s: stopping early, since the validation loss has stopped falling", name)
            break
        rng, started = np.random.default_rng([schedule.seed, epoch]), time.monotonic()
        torch.manual_seed(rng.integers(1 << 62))  # for each epoch, so that a resumed run drops out alike
        order = rng.permutation(count)
        network.train()
        loss.train()
        for at in range(0, max(count - 1, 1), BATCH):  # batch norm can't learn from a last batch of one
            rows = order[at : at + BATCH]
            inputs = _drop_some_pasts(train[0][rows], rng) if schedule.drops_pasts else train[0][rows]
            share = _rate((epoch + at / count) / schedule.epochs)
            step(_tensor(inputs), _tensor(train[1][rows]), schedule.peak_rate * share)
        loss.eval()
        losses.append(float(loss(logits(network, validation[0]), _tensor(validation[1]))))
        if losses[-1] <= min(losses):
            progress.best = copy.deepcopy(network.state_dict())
        if schedule.checkpoint:
            progress.save(schedule.checkpoint)
            rate = count / (time.monotonic() - started)
            log.info(
                f"{name}: epoch {epoch + 1} of {schedule.epochs}, loss {losses[-1]:.4f}, {rate:,.0f} windows/s"
            )
    network.load_state_dict(progress.best)
    network.eval()
    return losses
