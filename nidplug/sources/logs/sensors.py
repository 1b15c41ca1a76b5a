"""Which sensor a log is from: the one of its folder, whatever dates the path holds."""

import os
import re
import socket
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from nidplug.base.text import printable
from nidplug.sources.logs.stdin import STDIN
from nidplug.sources.logs.writers import logger_in

_YEAR = r"(19|20)\d\d"
_DATE = re.compile(
    rf"[-_. =]?(?<!\d)({_YEAR}([-_.]?W\d\d|([-_.]\d\d?){{1,2}}|[01]\d([0-3]\d)?)([-_.T:]?\d\d){{0,3}}"
    rf"|\d\d?[-_.]\d\d?[-_.]{_YEAR})(?!\d)"
)
_TIME_WORD = re.compile(
    r"current|archives?|today|yesterday|date|dt|(year|month|week|day|hour)[-_= ]?\d+"
    r"|(mon|tues|wednes|thurs|fri|satur|sun)day",
    re.IGNORECASE,
)


def _undated(parts: Iterable[str]) -> Iterator[str]:
    """A bare number is a month, day or hour only below a date. Elsewhere it may number the sensor."""
    below_date = False
    for part in parts:
        name = _DATE.sub("", part)
        below_date = bool(re.fullmatch(rf"|{_YEAR}", name) or (below_date and re.fullmatch(r"\d\d?", name)))
        if not (below_date or _TIME_WORD.fullmatch(name)):
            yield name


def folder_of(path: Path) -> str:
    """For a log or a folder of logs, which need not exist yet. Standard input has none."""
    if path == STDIN:
        return ""
    is_folder = os.path.isdir(path) or not (os.path.exists(path) or path.suffix)
    folder = (path if is_folder else path.parent).absolute()
    if folder.parts[-3:-1] == ("current", ".."):  # another logger, found by way of zeekctl's link
        folder = folder.parents[1]
    elif folder.name != "current" and logger_in(folder):
        folder = folder.parent
    folder = Path(os.path.normpath(folder))
    return printable(str(Path(*_undated(folder.parts))))


def by_sensor(logs: Iterable[Path]) -> dict[str, list[Path]]:
    found: dict[str, list[Path]] = {}
    folders: dict[Path | None, str] = {}
    for log in logs:
        if (parent := None if log == STDIN else log.parent) not in folders:
            folders[parent] = folder_of(log)
        found.setdefault(folders[parent], []).append(log)
    return found


def sensor_names(folders: Sequence[str], chosen: str | None) -> list[str]:
    """A lone sensor goes by this machine's name, or the chosen one. Each of several has its folder after that."""
    name, several = printable(chosen or socket.gethostname()), len(set(folders)) > 1
    return [f"{name}:{folder}" if several and folder else name for folder in folders]
