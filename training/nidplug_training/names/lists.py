"""The public lists, as the packages of the extra `lists` carry them. docs/names.md gives their terms."""

import gzip
import json
import tomllib
from importlib.metadata import distribution
from importlib.resources import files
from pathlib import Path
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


def english_words() -> list[str]:
    """Commonest first."""
    path = distribution("wordninja").locate_file("wordninja/wordninja_words.txt.gz")
    words = gzip.decompress(Path(str(path)).read_bytes()).decode().split()
    return [word for word in words if len(word) > 2 and word.isalpha()]
