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


def sensor_of(path: Path) -> str:
    """For a log or a folder of logs, which need not exist yet. A stream is taken to be this machine's."""
    if path == STDIN or (os.path.exists(path) and not (os.path.isfile(path) or os.path.isdir(path))):
        return socket.gethostname()
    is_folder = os.path.isdir(path) or not (os.path.exists(path) or path.suffix)
    folder = Path(os.path.normpath((path if is_folder else path.parent).absolute()))
    undated = (_DATE.sub("", part) for part in folder.parts)
    return printable(str(Path(*(part for part in undated if not _TIME_WORD.fullmatch(part)))))


def by_sensor(logs: Iterable[Path]) -> dict[str, list[Path]]:
    found: dict[str, list[Path]] = {}
    for log in logs:
        found.setdefault(sensor_of(log), []).append(log)
    return found


def named(sensors: Sequence[str], chosen: str | None) -> list[str]:
    """What alerts call these sensors, given the `sensor_name` setting."""
    if not chosen:
        return list(sensors)
    return [chosen if len(set(sensors)) == 1 else f"{chosen} {sensor}" for sensor in sensors]
