"""What to train. Loads no torch, so the command line can list the choices."""

from dataclasses import dataclass
from typing import Any

from nidplug.features.stream import FEATURE_SET

GLT, DUAL_ATTENTION, ENSEMBLE = "glt", "dual-attention", "bilstm-xgboost"
LOSSES = PLAIN, POWER_SMOOTHED, EQL_V2 = "plain", "power-smoothed", "eql-v2"
ARCHITECTURES = {GLT: POWER_SMOOTHED, DUAL_ATTENTION: EQL_V2, ENSEMBLE: PLAIN}
"""Each with its paper's loss."""
ALPHA = 0.15


@dataclass(frozen=True)
class Settings:
    size: str = "compact"
    epochs: int | None = None
    seed: int = 0
    feature_set: str = FEATURE_SET
    most_examples: int = 250_000
    budget: int = 2_000_000
    """Windows to train on in all, where `epochs` is not given."""
    keeps_memory: bool = True
    architecture: str = GLT
    loss: str | None = None
    alpha: float = ALPHA
    trees: bool = False
    """Whether XGBoost votes beside a network whose paper has none."""
    vetted: tuple[str, ...] = ()
    """See `Model.vetted`."""
    most_held: int = 0
    """See `Model.most_held`."""
    false_positives: float | None = None
    """The share of a data set's benign validation rows that the threshold may flag."""

    @property
    def loss_name(self) -> str:
        return self.loss or ARCHITECTURES[self.architecture]

    @property
    def has_trees(self) -> bool:
        return self.trees or self.architecture == ENSEMBLE

    @property
    def takes_pieces(self) -> bool:
        """Whether a data set's numbers are cut into pieces. To the other networks, each would be one more step."""
        return (self.architecture, self.size) == (GLT, "compact")

    @property
    def peak_rate(self) -> float:
        if self.size == "compact":
            return 3e-3
        return 5e-4 if self.architecture == GLT else 1e-3

    def provenance(self, epochs: int) -> dict[str, Any]:
        return {"epochs": epochs, "seed": self.seed, "loss": self.loss_name}
