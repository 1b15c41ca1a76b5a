"""The allowlist: findings that are to raise no alert."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from nidplug.alerts.rules import Rule, read_rules
from nidplug.base.toml_file import require_known
from nidplug.errors import InputError
from nidplug.flows import Records


def plain_label(label: str) -> str:
    return label.removeprefix("Nidplug::").replace(" ", "_").casefold()


def read_allowlist(path: Path, classes: Sequence[str] | None) -> tuple[Rule, ...]:
    """Without `classes`, any label may be named."""
    rules = read_rules(path, "allow")
    for number, rule in enumerate(rules, 1):
        place = f"{path}: [[allow]] number {number}"
        if replace(rule, start=Rule.start, end=Rule.end) == Rule():
            raise InputError(f"{place} would silence every alert: give a src, dst, host, name, port or label")
        if classes and rule.label is not None and plain_label(rule.label) not in map(plain_label, classes):
            require_known(rule.label, classes[1:], place)
    return rules


def allowed(
    rules: Sequence[Rule],
    records: Records,
    labels: NDArray[np.integer],
    classes: Sequence[str],
    names: pa.StringArray | None = None,
) -> NDArray[np.bool_]:
    """Expiry goes by the flows' own time, so an old log gives what it gave live."""
    found = np.zeros(len(records), np.bool_)
    for rule in rules:
        named = np.array(
            [rule.label is None or plain_label(rule.label) == plain_label(name) for name in classes]
        )
        found |= named[labels] & rule.matches(records, names)
    return found
