"""The files that a watched file's name stands for."""

from contextlib import suppress
from pathlib import Path

from nidplug.sources.logs.folders import archive_order
from nidplug.sources.logs.writers import loggers_behind, threads_of


def _namesakes(path: Path) -> list[Path]:
    return [folder / path.name for folder in (path.parent, *loggers_behind(path.parent))]


def live_logs(path: Path) -> list[Path]:
    """With those of the sensor's other loggers or threads. They need not exist yet."""
    return [*_namesakes(path), *threads_of(path)]


def _is_kin(name: str, log: Path) -> bool:
    """conn.log.1, conn.log-20270101.gz, conn.2027-01-01-00-00-00.log and eve.2.json, but not conn-summary.log."""
    is_numbered = name.startswith(log.stem) and name[len(log.stem) :].lstrip("._-")[:1].isdigit()
    return name.startswith((f"{log.name}.", f"{log.name}-")) or (is_numbered and log.suffix in name)


def with_rotations(path: Path) -> list[Path]:
    """Oldest first."""
    found: list[Path] = []
    for log in _namesakes(path):
        with suppress(OSError):
            kin = [file for file in log.parent.iterdir() if _is_kin(file.name, log)]
            found += [*sorted(kin, key=archive_order), log]
    return found
