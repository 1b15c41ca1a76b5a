"""The allowlist: findings that are to raise no alert."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from nidplug.alerts.classes import BEHAVIOURS, CLASSES
from nidplug.alerts.finding import Kind
from nidplug.alerts.rules import Rule, read_rules
from nidplug.base.toml_file import require_known
from nidplug.errors import InputError
from nidplug.flows import Records
from nidplug.settings import Settings

NAME = "allowlist.toml"
"""In a state folder."""


def plain_label(label: str) -> str:
    return label.removeprefix("Nidplug::").replace(" ", "_").casefold()


def read_allowlist(path: Path, classes: Sequence[str] | None) -> tuple[Rule, ...]:
    """`classes` are the model's, Benign first; the other judges' count too. Without them, any may be named."""
    rules = read_rules(path, "allow")
    labels = list(dict.fromkeys([*(classes or ())[1:], *CLASSES]))
    for number, rule in enumerate(rules, 1):
        place = f"{path}: [[allow]] number {number}"
        if replace(rule, start=Rule.start, end=Rule.end) == Rule():
            raise InputError(f"{place} would silence every alert: give a src, dst, host, name, port or label")
        if (
            classes
            and rule.label is not None
            and plain_label(rule.label) not in map(plain_label, (*classes, *labels))
        ):
            require_known(rule.label, labels, place)
        if rule.behaviour is not None:
            require_known(rule.behaviour, BEHAVIOURS, place)
    return rules


def allowlist_paths(settings: Settings) -> list[Path]:
    """That of --allowlist, and the state's own if it has one: under --out until the state has moved."""
    own = (folder / NAME for folder in (settings.state, settings.out) if folder)
    found: dict[str, Path] = {}
    for path in filter(None, (settings.allowlist, *filter(os.path.lexists, own))):
        found.setdefault(os.path.realpath(path), path)
    return list(found.values())


def allowlist_of(settings: Settings, classes: Sequence[str] | None = None) -> tuple[Rule, ...]:
    return tuple(rule for path in allowlist_paths(settings) for rule in read_allowlist(path, classes))


def allowed(
    rules: Sequence[Rule],
    records: Records,
    codes: NDArray[np.integer],
    kinds: Sequence[Kind],
    names: pa.StringArray | None = None,
) -> NDArray[np.bool_]:
    """Expiry goes by the flows' own time, so an old log gives what it gave live."""
    found = np.zeros(len(records), np.bool_)
    for rule in rules:
        named = np.array(
            [
                (rule.label is None or plain_label(rule.label) == plain_label(kind.label))
                and rule.behaviour in (None, kind.behaviour)
                for kind in kinds
            ],
            np.bool_,
        )[codes]
        if named.any():
            found |= named & rule.matches(records, names)
    return found
