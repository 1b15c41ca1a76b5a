"""The beacon model: a folder within a model's, which any engine can serve."""

import json
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import msgspec

from nidplug.base.files import sha256_of
from nidplug.errors import ModelError
from nidplug_engines import engine

FOLDER, MANIFEST = "beacons", "beacons.json"
FORMAT = 1
_FILES = (engine.GRAPH, engine.MIXED_GRAPH, engine.WEIGHTS, engine.CHECKS)
_TREES = (engine.TREES_GRAPH, engine.VOTE)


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
        names = (*_FILES, *(name for name in _TREES if (self.folder / name).exists()))
        return {name: sha256_of(self.folder / name) for name in names}

    @classmethod
    def load(cls, folder: Path) -> Self:
        manifest = folder / MANIFEST
        try:
            stored = json.loads(manifest.read_bytes())
            if (version := stored.pop("format")) != FORMAT:
                raise ModelError(
                    f"{manifest}: format {version} needs a newer nidplug; this one reads {FORMAT}"
                )
            model = msgspec.convert(
                stored | {"folder": folder}, cls, dec_hook=lambda kind, value: kind(value)
            )
            if model._hashes() != model.files:
                raise ModelError(f"{folder} is damaged: its files' hashes are not those in {MANIFEST}")
        except OSError as error:
            raise ModelError(f"{folder} is not whole: {error.filename}: {error.strerror}") from error
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
            raise ModelError(f"{manifest} is damaged: {type(error).__name__}: {error}") from error
        return model

    def write(self) -> Self:
        model = replace(self, files=self._hashes())
        stored = {"format": FORMAT} | {key: value for key, value in asdict(model).items() if key != "folder"}
        (self.folder / MANIFEST).write_text(json.dumps(stored, indent=1) + "\n", encoding="utf-8")
        return model
