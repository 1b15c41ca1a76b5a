"""One sensor may write several logs at once: one for each of zeekctl's loggers, or of Suricata's threads."""

import glob
import os
import re
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path

MOST_WRITERS = 256
_LOGGER_MARK = ".log_suffix"  # each logger leaves one in its folder, if there are several
_LOGGER = re.compile(r"logger[-_]?\d+")
_ARCHIVED = re.compile(r"\.\d\d[:_-]\d\d[:_-]\d\d-(?:\d\d[:_-]\d\d[:_-]\d\d|current)-(.+?)\.(?:log|json)")
_THREAD = re.compile(r"\.(\d{1,3})\.json")


def logger_in(folder: Path) -> str:
    """The name of the logger that works in this folder, if it is one of several."""
    name = Path(os.path.realpath(folder)).name
    return name if _LOGGER.fullmatch(name) or os.path.exists(folder / _LOGGER_MARK) else ""


def other_loggers(folder: Path) -> list[Path]:
    """The folders beside a logger's in zeekctl's spool. They are spelt by way of it, to show whose they are."""
    own = Path(os.path.realpath(folder)).name
    with suppress(OSError):
        if own == "logger" or logger_in(folder):
            beside = (other for other in sorted((folder / "..").iterdir()) if other.name != own)
            return [other for other in beside if logger_in(other) and os.path.isdir(other)]
    return []


def loggers_behind(folder: Path) -> list[Path]:
    """zeekctl's `current` links to the first logger's folder, and stands for the others too."""
    with suppress(OSError):
        if folder.name == "current" and folder.is_symlink():
            return other_loggers(folder)
    return []


def is_thread(path: Path) -> bool:
    """Whether it is named like eve.3.json, or a rotation of that. Most threads write no flows."""
    return bool(_THREAD.search(path.name))


def threads_of(path: Path) -> list[Path]:
    """The files that Suricata writes in this one's place. Any that are older than it are not being written."""
    found = []
    with suppress(OSError):
        since = path.stat().st_mtime_ns if path.exists() and path.stat().st_size else -1
        for file in path.parent.glob(f"{glob.escape(path.stem)}.*.json") if path.suffix == ".json" else ():
            if _THREAD.fullmatch(file.name, len(path.stem)) and file.stat().st_mtime_ns > since:
                found.append(file)
    return sorted(found)


def writer_in_name(name: str) -> str:
    return found[1] if (found := _ARCHIVED.search(name) or _THREAD.search(name)) else ""


def by_writer(logs: Iterable[Path]) -> list[list[Path]]:
    """Each writer's logs, in the order given. So many that they can't all be open are not a sensor's writers."""
    logs, logger = list(logs), cache(logger_in)
    found: dict[str, list[Path]] = {}
    for log in logs:
        found.setdefault(writer_in_name(log.name) or logger(log.parent), []).append(log)
    return list(found.values()) if len(found) <= MOST_WRITERS else [logs]


def unread_writers(logs: list[Path]) -> str | None:
    """A warning, if these logs of flows are only a part of what their sensor writes."""
    folders = {os.path.realpath(folder): folder for folder in {log.parent for log in logs}}
    for folder in filter(logger_in, folders.values()):
        others = [os.path.realpath(other) for other in other_loggers(folder)]
        if not others and os.path.exists(folder / _LOGGER_MARK):
            return (
                f"{folder} is of one of several loggers, and the others' folders are not beside it: "
                "mount zeekctl's whole spool, or use the live link"
            )
        if unread := [
            other for other in others if other not in folders and os.path.exists(f"{other}/conn.log")
        ]:
            return f"another logger has some of the flows, in {unread[0]}: give zeekctl's logs/current"
    if len(logs) == 1 and (threads := threads_of(logs[0])):
        return (
            f"{threads[0]} is newer than {logs[0].name}, as if Suricata's output is threaded: give the folder"
        )
    return None
