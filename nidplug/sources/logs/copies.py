"""Logs that lie beside their own copies: labelled, compressed or in another form."""

import re
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np

from nidplug.sources.logs.repeats import tell_copy
from nidplug.sources.order import Times
from nidplug.sources.reading import Reading

_LABELLED = re.compile(r"[._-]labell?ed\b", re.IGNORECASE)
_FORMS = re.compile(r"( \(\d\)|\.(log|(nd)?jsonl?|[ct]sv|parquet|gz|zst|bz2|xz|bak|orig))+$", re.IGNORECASE)


def _is_labelled(path: Path) -> bool:
    return bool(_LABELLED.search(path.name))


def without_copies(paths: list[Path], first_ends: Callable[[Path], Times], reading: Reading) -> list[Path]:
    """A copy has its log's name but for the endings, and the same first rows. Labels are kept if they are read."""
    namesakes: dict[tuple[Path, str], list[Path]] = {}
    for path in dict.fromkeys(paths):
        namesakes.setdefault((path.parent, _FORMS.sub("", _LABELLED.sub("", path.name))), []).append(path)
    copies = set()
    for group in (group for group in namesakes.values() if len(group) > 1):
        kept: dict[Path, Times] = {}
        for path in sorted(group, key=lambda path: (_is_labelled(path) != reading.details, len(path.name))):
            ends = np.sort(first_ends(path))
            same = (
                log
                for log, own in kept.items()
                if 0 < len(own) == len(ends) and np.allclose(own, ends, rtol=0, atol=0.002)
            )
            if original := next(same, None):
                copies.add(path)
                tell_copy(path, original, reading)
            else:
                kept[path] = ends
    return [path for path in dict.fromkeys(paths) if path not in copies]


def without_labelled_copies(paths: Iterable[Path], reading: Reading) -> list[Path]:
    """By their names alone, for logs that are followed: the follower knows a compressed copy itself."""
    found = dict.fromkeys(paths)
    for path in list(filter(_is_labelled, found)):
        if (plain := path.with_name(_LABELLED.sub("", path.name))) in found:
            del found[path]
            tell_copy(path, plain, reading)
    return list(found)
