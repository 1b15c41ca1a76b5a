"""Which sensor a log is from: the one of its folder, whatever dates the path holds."""

import os
import re
import socket
from collections.abc import Iterable, Sequence
from pathlib import Path

from nidplug.base.text import printable
from nidplug.sources.logs.stdin import STDIN

_DATE = re.compile(r"[-_. =]?(?<!\d)(19|20)\d\d([-_.]?[01]\d)([-_.]?[0-3]\d([-_.T:]?\d\d){0,3})?(?!\d)")
_TIME_WORD = re.compile(
    r"|\d+|current|archives?|today|yesterday|date|dt|(year|month|week|day|hour)[-_= ]?\d+"
    r"|(mon|tues|wednes|thurs|fri|satur|sun)day",
    re.IGNORECASE,
)


def folder_of(path: Path) -> str:
    """For a log or a folder of logs, which need not exist yet. Standard input has none."""
    if path == STDIN:
        return ""
    is_folder = os.path.isdir(path) or not (os.path.exists(path) or path.suffix)
    folder = Path(os.path.normpath((path if is_folder else path.parent).absolute()))
    undated = (_DATE.sub("", part) for part in folder.parts)
    return printable(str(Path(*(part for part in undated if not _TIME_WORD.fullmatch(part)))))


def by_sensor(logs: Iterable[Path]) -> dict[str, list[Path]]:
    found: dict[str, list[Path]] = {}
    for log in logs:
        found.setdefault(folder_of(log), []).append(log)
    return found


def sensor_names(folders: Sequence[str], chosen: str | None) -> list[str]:
    """A lone sensor goes by this machine's name, or the chosen one. Each of several has its folder after that."""
    name, several = printable(chosen or socket.gethostname()), len(set(folders)) > 1
    return [f"{name}:{folder}" if several and folder else name for folder in folders]
