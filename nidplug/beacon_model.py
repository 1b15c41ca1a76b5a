"""The beacon model: a folder within a model's, which any engine can serve."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from nidplug.base.files import sha256_of
from nidplug.base.manifest import read_manifest, write_manifest
from nidplug.errors import ModelError
from nidplug_engines import engine

FOLDER, MANIFEST = "beacons", "beacons.json"
FORMAT = 1
_FILES = (engine.GRAPH, engine.MIXED_GRAPH, engine.WEIGHTS, engine.CHECKS)


@dataclass(frozen=True)
class BeaconModel:
    folder: Path
    features: tuple[str, ...]
    threshold: float
    """A conversation may alert once the running mean of its scores is this high."""
    training: dict[str, Any] = field(default_factory=dict)
    files: dict[str, str] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return f"beacons-{self.files[engine.WEIGHTS][:8]}"

    def _hashes(self) -> dict[str, str]:
        return {name: sha256_of(self.folder / name) for name in _FILES}

    @classmethod
    def load(cls, folder: Path) -> Self:
        return read_manifest(folder / MANIFEST, cls, FORMAT, cls._verify)

    def _verify(self) -> None:
        if self._hashes() != self.files:
            raise ModelError(f"{self.folder} is damaged: its files' hashes are not those in {MANIFEST}")

    def write(self) -> Self:
        model = replace(self, files=self._hashes())
        write_manifest(self.folder / MANIFEST, model, FORMAT)
        return model
