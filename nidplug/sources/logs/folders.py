"""The logs in a folder, and an account of the files that are left out."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from nidplug.base.text import counted, printable
from nidplug.events import LOGS
from nidplug.sources.logs import file_kinds
from nidplug.sources.logs.file_kinds import EMPTY, FLOWS, LOOKS, OTHER_LOG, OWN, UNKNOWN
from nidplug.sources.logs.writers import loggers_behind

NO_FLOWS, EXPORTS, SHUT = "no flows", "exports", "shut"
_CAUSES = {
    SHUT: "that this user can't read",
    UNKNOWN: "not known as a log (name one to see why)",
    EXPORTS: "that may repeat the sensor's own logs",
    NO_FLOWS: "with no flows in the same folder",
    LOOKS: "of open connections (name them to use them)",
    OTHER_LOG: "of the sensor's other logs",
    OWN: "from nidplug",
    EMPTY: "empty",
}
_MOST_NAMED = 5
_ROTATION = re.compile(r"\.(\d{1,3})(\.(gz|zst|bz2|xz))?$")
_EXTRACTED = "extract_files"  # Zeek keeps files from the network there, and anyone can send one


def archive_order(path: Path) -> tuple[object, ...]:
    """Dated names sort by time, logrotate's numbers count down, and the live log comes last."""
    rotation = _ROTATION.search(path.name)
    return (
        path.parent.parts,
        not any(c.isdigit() for c in path.name),
        -int(rotation[1] if rotation else 0),
        path.name,
    )


def _some(names: Iterable[str]) -> str:
    distinct = list(dict.fromkeys(names))
    more = f" and {len(distinct) - _MOST_NAMED:,} more" if len(distinct) > _MOST_NAMED else ""
    return printable(", ".join(distinct[:_MOST_NAMED])) + more


@dataclass
class Listing:
    folder: Path
    logs: dict[Path, str] = field(default_factory=dict)
    """With their kinds, oldest first by their names."""
    left_out: dict[str, list[Path]] = field(default_factory=dict)
    """By cause."""

    def leave_out(self, path: Path, cause: str) -> None:
        self.logs.pop(path, None)
        self.left_out.setdefault(cause, []).append(path)

    @property
    def may_lack_flows(self) -> bool:
        return bool(self.left_out.keys() & {SHUT, UNKNOWN, EXPORTS})

    def summary(self) -> str:
        """One line, however many files there are."""
        parts = []
        for cause, words in _CAUSES.items():
            if paths := self.left_out.get(cause):
                names = (
                    (cause == OTHER_LOG and file_kinds.zeeks_log_in(path.name))
                    or str(path.relative_to(self.folder))
                    for path in paths
                )
                parts.append(f"{len(paths):,} {words}: {_some(names)}")
        total = sum(map(len, self.left_out.values()))
        return f"left out {counted(total, 'file')}. {'; '.join(parts)}" if parts else ""


def _files(listing: Listing) -> Iterator[Path]:
    """Links are followed, as zeekctl's `current` is one, but no file comes twice."""
    seen = set()

    def shut(error: OSError) -> None:
        listing.leave_out(Path(error.filename), SHUT)

    for parent, folders, names in os.walk(listing.folder, onerror=shut, followlinks=True):
        if (real := os.path.realpath(parent)) in seen:
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if name != _EXTRACTED and not name.startswith("."))
        folders += (f"../{other.name}" for other in loggers_behind(Path(parent)))
        for name in sorted(name for name in names if not name.startswith(".")):
            path = Path(parent, name)
            try:
                own = os.path.realpath(path) if path.is_symlink() else f"{real}/{name}"
            except OSError:
                listing.leave_out(path, SHUT)
                continue
            if own not in seen:
                seen.add(own)
                yield path


def list_folder(folder: Path, events: bool = False) -> Listing:
    """The logs of flows at any depth. With `events`, the side logs too."""
    listing, found = Listing(folder), {}
    unwanted: set[str | None] = set()  # one file of a package's log speaks for its thousand others
    for path in _files(listing):
        log = file_kinds.zeeks_log_in(path.name)
        kind = OTHER_LOG if log in unwanted else file_kinds.kind_of_file(path)
        if kind == OTHER_LOG and log and ":" in path.name:
            unwanted.add(log)
        if kind == FLOWS or (events and kind in LOGS):
            with suppress(OSError):  # rotated just now
                if path.is_file():
                    found[path] = kind
        elif kind == UNKNOWN and not os.access(path, os.R_OK):
            listing.leave_out(path, SHUT)
        else:
            listing.leave_out(path, OTHER_LOG if kind in LOGS else kind)
    listing.logs = {path: found[path] for path in sorted(found, key=archive_order)}
    return listing


def flow_logs_in(folder: Path, events: bool = False) -> list[Path]:
    return list(list_folder(folder, events).logs)
