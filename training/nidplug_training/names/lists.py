"""The public lists, as the packages of the extra `lists` carry them. docs/names.md gives their terms."""

import json
import tomllib
from importlib.resources import files
from typing import Any

from nidplug.names.known import in_ascii

ADDITIONS: dict[str, Any] = tomllib.loads((files(__package__) / "additions.toml").read_text("utf-8"))


def warning_lists(*names: str) -> list[str]:
    folder = files("pymispwarninglists") / "data" / "misp-warninglists" / "lists"
    return [
        entry for name in names for entry in json.loads((folder / name / "list.json").read_bytes())["list"]
    ]


def listed_names(*names: str) -> list[str]:
    return [in_ascii(entry.strip().lower().strip("*.")) for entry in warning_lists(*names)]


def public_suffixes() -> tuple[list[str], list[str]]:
    """The rules of the Public Suffix List: its ICANN section, and its private one."""
    text = (files("publicsuffixlist") / "public_suffix_list.dat").read_text("utf-8")
    icann, private = (
        [line.split()[0] for line in section.splitlines() if line.strip() and not line.startswith("//")]
        for section in text.split("// ===BEGIN PRIVATE DOMAINS===")
    )
    return icann, private
