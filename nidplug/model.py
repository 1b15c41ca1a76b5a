"""The model folder: read, verify, write. It holds data only, so loading one runs no code."""

import hashlib
import json
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from nidplug import beacon_model
from nidplug.base.files import sha256_of
from nidplug.base.manifest import read_manifest, write_manifest
from nidplug.beacon_model import BeaconModel
from nidplug.errors import ModelError
from nidplug.features import stream
from nidplug.features.scaling import Scaling
from nidplug.features.sets import CLASSIC, column_of, learnable
from nidplug_engines import engine

FORMAT = 1
MANIFEST = "model.json"
BUILT_IN = Path(__file__).parent / "default_model"
BENIGN = "Benign"
MEMORY = "memory.npz"
"""Optional: a few windows of each class, which later training rehearses."""
_OPTIONAL = (MEMORY, engine.INT8_GRAPH, engine.TREES_GRAPH, engine.VOTE)
FILES = (engine.GRAPH, engine.MIXED_GRAPH, engine.WEIGHTS, engine.SCREEN_GRAPH, engine.CHECKS)


@dataclass(frozen=True)
class Model:
    folder: Path
    architecture: str
    size: str
    scaling: Scaling
    classes: tuple[str, ...]
    """Benign first."""
    threshold: float
    """A flow is flagged from this probability of any attack up."""
    screen_band: tuple[float, float]
    """The screen settles a flow as benign below the first, and as one attack class above the second."""
    typical: tuple[float, ...]
    """The scaled features of a typical benign flow, from which drift is measured."""
    training: dict[str, Any] = field(default_factory=dict)
    metrics: dict[str, Any] = field(default_factory=dict)
    feature_set: str = stream.FEATURE_SET
    features: tuple[str, ...] = stream.NAMES
    files: dict[str, str] = field(default_factory=dict)
    vetted: tuple[str, ...] = ()
    """The classes whose flows must show the evidence that defines them. A site's own labels are taken as they are."""
    most_held: int = 0
    """With the screen, so many like flows of one conversation may keep the GLT's last verdict on it."""

    @property
    def name(self) -> str:
        """Names the weights, wherever the folder lies."""
        return f"{self.architecture}-{self.size}-{self.files[engine.WEIGHTS][:8]}"

    @property
    def inputs_name(self) -> str:
        """The same for models that can share windows."""
        return hashlib.sha256(json.dumps([self.features, asdict(self.scaling)]).encode()).hexdigest()[:16]

    @property
    def needs_details(self) -> bool:
        return self.feature_set in CLASSIC

    @property
    def data_set(self) -> str | None:
        """The one whose rows it was trained on, if not on logs."""
        return self.training.get("data_set")

    def beacons(self) -> BeaconModel:
        """Its own, or else the built-in model's."""
        own = self.folder / beacon_model.FOLDER
        return BeaconModel.load(own if own.exists() else BUILT_IN / beacon_model.FOLDER)

    @property
    def has_trees(self) -> bool:
        return engine.TREES_GRAPH in self.files

    @classmethod
    def load(cls, folder: str | Path | None = None) -> Self:
        """Read and verify a model folder; by default, the built-in one."""
        return read_manifest(Path(folder or BUILT_IN) / MANIFEST, cls, FORMAT, cls._verify)

    def _unknown_features(self) -> list[str]:
        """A data set's columns are checked against its rows, when there are some to score."""
        known = set(learnable(self.feature_set))
        names = map(column_of, self.features) if self.needs_details else self.features
        return [] if self.data_set else [name for name in names if name not in known]

    def _verify(self) -> None:
        if unknown := self._unknown_features():
            raise ModelError(
                f"{self.folder}: this nidplug doesn't compute its features {', '.join(unknown[:5])}"
            )
        for name in (
            *FILES,
            *(name for name in _OPTIONAL if name in self.files or (self.folder / name).exists()),
        ):
            if sha256_of(self.folder / name) != self.files.get(name):
                raise ModelError(f"{self.folder / name} is damaged: its hash is not the one in {MANIFEST}")
        if self.has_trees != (engine.VOTE in self.files):
            raise ValueError("the trees and their share of the vote must come together")
        low, high = self.screen_band
        if not 0 < self.threshold <= 1 or not 0 <= low <= high <= 1:
            raise ValueError("the threshold and the screen's band must lie between 0 and 1")
        if not 0 < len(self.features) == len(self.scaling.low) == len(self.scaling.high) == len(self.typical):
            raise ValueError("the scaling does not match the features")
        outputs = engine.Checks.read(self.folder).probabilities.shape[1]
        if len(self.classes) != outputs or self.classes[0] != BENIGN or not all(map(str.strip, self.classes)):
            raise ValueError(f"the network has {outputs} classes, with {BENIGN} first")

    def write(self) -> Self:
        """Write the manifest beside the network's files, which completes the folder."""
        names = (*FILES, *(name for name in _OPTIONAL if (self.folder / name).exists()))
        model = replace(self, files={name: sha256_of(self.folder / name) for name in names})
        write_manifest(self.folder / MANIFEST, model, FORMAT)
        return model
