"""The --out folder."""

from pathlib import Path

from nidplug.errors import OutputError
from nidplug.sinks import Sink
from nidplug.sinks.files.eve import EveAlerts
from nidplug.sinks.files.json_lines import JsonLines
from nidplug.sinks.files.notice_log import NoticeLog

LOCK = ".nidplug-run.lock"


def make_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise OutputError(f"can't make the folder {folder}: {error.strerror}") from error


def file_sinks(folder: Path | None, eve: Path | None, json_notices: bool = False) -> list[Sink]:
    """An earlier `score`'s files are replaced. A service's can't be made again, so they are only added to."""
    sinks: list[Sink] = []
    if folder:
        make_folder(folder)
        replace = not (folder / LOCK).exists()
        sinks += [NoticeLog(folder, replace, json_notices), JsonLines(folder, replace)]
    if eve:
        make_folder(eve.parent)
        sinks.append(EveAlerts(eve))
    return sinks
