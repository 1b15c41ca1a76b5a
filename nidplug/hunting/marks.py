"""What analysts have said of alerts. It has a file of its own, so it outlasts the history."""

import fcntl
import os
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

import msgspec

from nidplug.alerts.alert import ALERT, Alert
from nidplug.alerts.classes import class_named
from nidplug.base.files import give_to_folders_owner, replacing
from nidplug.base.text import printable, utc
from nidplug.errors import InputError, OutputError
from nidplug.history.incidents import by_ids
from nidplug.history.queries import History

NAME, FORMAT = "nidplug.marks", 1
MOST_MARKS, MOST_COMMENT = 20_000, 1000


class Mark(msgspec.Struct, frozen=True):
    is_true: bool
    comment: str
    marked_at: float
    alerted: bool
    alert: dict[str, Any]
    """As in alerts.jsonl, when it was marked."""

    @classmethod
    def of(cls, incident: Alert, is_true: bool, comment: str) -> Self:
        return cls(is_true, comment, round(time.time()), incident.status == ALERT, incident.to_json())

    @property
    def verdict(self) -> str:
        return "true" if self.is_true else "false"

    def holds_for(self, incident: Alert) -> bool:
        """Not once a lead has become an alert, or an open incident has a server that the analyst never saw."""
        if incident.status == ALERT and not self.alerted:
            return False
        seen = {(peer["name"] or peer["dst"], peer["dst_port"]) for peer in self.alert["peers"]}
        now = {(peer.name or peer.dst, peer.dst_port) for peer in incident.peers}
        return now <= seen or not class_named(incident.label).lasts

    def __str__(self) -> str:
        comment = f": {printable(self.comment)}" if self.comment else ""
        return f"marked {self.verdict} on {utc(self.marked_at)[:10]}{comment}"


class _Version(msgspec.Struct):
    format: int


class _File(_Version):
    marks: dict[str, Mark]


class _Peer(msgspec.Struct):
    dst: str
    name: str | None
    dst_port: int | None


class _Needed(msgspec.Struct):
    """What is read here of a marked alert."""

    label: str
    src: str | None
    dst: str | None
    name: str | None
    peers: list[_Peer]


def read_marks(folder: Path | None) -> dict[str, Mark]:
    """By id, oldest first."""
    if folder is None:
        return {}
    path = folder / NAME
    try:
        text = path.read_bytes()
        if msgspec.json.decode(text, type=_Version).format > FORMAT:
            raise InputError(f"{path} is from a newer nidplug: upgrade, or move it away")
        marks = msgspec.json.decode(text, type=_File).marks
        msgspec.convert([mark.alert for mark in marks.values()], list[_Needed])
    except FileNotFoundError:
        return {}
    except OSError as error:
        raise InputError(f"can't read {path}: {error.strerror}") from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is damaged: mend it, or move it away: {error}") from error
    return marks


@contextmanager
def changing_marks(folder: Path) -> Iterator[dict[str, Mark]]:
    """What is done to them is saved, whole or not at all. Two analysts at once take turns."""
    try:
        folder.mkdir(0o700, parents=True, exist_ok=True)
        lock = os.open(folder, os.O_RDONLY)  # a service locks a file in it, not the folder
        try:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield (marks := read_marks(folder))
            if len(marks) > MOST_MARKS:
                raise OutputError(f"{folder / NAME} holds {MOST_MARKS:,} marks: take some back first")
            with replacing(folder / NAME) as scratch:
                scratch.touch(0o600, exist_ok=False)
                give_to_folders_owner(scratch)
                with scratch.open("wb") as file:
                    file.write(msgspec.json.format(msgspec.json.encode(_File(FORMAT, marks)), indent=1))
                    file.flush()
                    os.fsync(file.fileno())
        finally:
            os.close(lock)
    except OSError as error:
        raise OutputError(f"can't write {folder / NAME}: {error.strerror}") from error


def dismissed(history: History, marks: Mapping[str, Mark]) -> frozenset[str]:
    """The ids of the incidents that are marked false, and have shown nothing new since."""
    false = by_ids(history, [name for name, mark in marks.items() if not mark.is_true])
    return frozenset(incident.id for incident in false if marks[incident.id].holds_for(incident))


def remarks(history: History, marks: Mapping[str, Mark]) -> dict[str, str]:
    """By id, a sentence for `show`."""
    return {
        one.id: f"{marks[one.id]}{'' if marks[one.id].holds_for(one) else ' (it has grown since)'}"
        for one in by_ids(history, list(marks))
    }
