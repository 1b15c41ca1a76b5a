"""The JSON file that says what a model's folder holds."""

import json
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from nidplug.errors import ModelError

T = TypeVar("T")


def read_manifest(path: Path, kind: type[T], version: int, verify: Callable[[T], None]) -> T:
    """As a dataclass with a `folder`. `verify` raises ValueError or ModelError."""
    try:
        stored = json.loads(path.read_bytes())
        if (found := stored.pop("format")) != version:
            raise ModelError(f"{path}: format {found} needs a newer nidplug; this one reads {version}")
        model = msgspec.convert(
            stored | {"folder": path.parent}, kind, dec_hook=lambda kind, value: kind(value)
        )
        verify(model)
    except OSError as error:
        raise ModelError(
            f"{path.parent} is no whole model folder: {error.filename}: {error.strerror}"
        ) from error
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise ModelError(f"{path} is damaged: {type(error).__name__}: {error}") from error
    return model


def write_manifest(path: Path, model: Any, version: int) -> None:
    stored = {"format": version} | {key: value for key, value in asdict(model).items() if key != "folder"}
    scratch = path.with_name(f"{path.name}.new")
    scratch.write_text(json.dumps(stored, indent=1) + "\n", encoding="utf-8")
    scratch.replace(path)
