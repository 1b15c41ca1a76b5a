"""Reads the TOML files that users write."""

import difflib
import tomllib
from collections.abc import Collection
from pathlib import Path
from typing import Any

from nidplug.errors import InputError


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text("utf-8-sig"))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: not valid TOML in UTF-8: {error}") from error


def require_known(key: str, known: Collection[str], place: object) -> None:
    if key not in known:
        close = difflib.get_close_matches(key, known, 1)
        hint = f"did you mean {close[0]}?" if close else f"the keys are {', '.join(known)}"
        raise InputError(f"{place}: there is no key {key}; {hint}")
