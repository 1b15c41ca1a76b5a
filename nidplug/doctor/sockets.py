"""Whether a Zeek without a cluster and an engine can meet at the private sockets. It makes no file."""

import os
import stat
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from nidplug.base.text import counted
from nidplug.doctor.diagnosis import Diagnosis
from nidplug.errors import LinkError
from nidplug.link.endpoints import PrivateSockets
from nidplug.link.folders import SYSTEM_FOLDER, require_private

_ELSEWHERE = "set NIDPLUG_SOCKET_DIR, for both programs, to a folder that only their users can enter"
_CONNECTED = "03"


def _states(path: Path) -> list[str]:
    """Of the open sockets with this name: the listener, and one for each client."""
    with suppress(OSError):
        rows = [
            line.split(maxsplit=7) for line in os.fsdecode(Path("/proc/net/unix").read_bytes()).split("\n")
        ]
        return [row[5] for row in rows if row[7:] == [str(path)]]
    return []


def _check_folder(place: PrivateSockets, folder: Path) -> Diagnosis:
    try:
        place.paths(folder)
        require_private(folder)
        nearest = next(path for path in (folder, *folder.parents) if path.exists())
    except (LinkError, OSError) as error:
        return Diagnosis("FAIL", "sockets", f"{folder} can't be used: {error}", _ELSEWHERE)
    if not os.access(nearest, os.W_OK | os.X_OK):
        return Diagnosis("FAIL", "sockets", f"{nearest} can't be written", _ELSEWHERE)
    users = "its owner and root"
    if place.folder and nearest == folder and folder.stat().st_mode & stat.S_IXGRP:
        users = f"its owner, group {folder.stat().st_gid} and root"
    return Diagnosis("ok", "sockets", f"in {folder}, for {users}")


def check_folders(place: PrivateSockets) -> Iterator[Diagnosis]:
    folders = place.folders()
    for folder in folders:
        yield _check_folder(place, folder)
    if not place.folder and SYSTEM_FOLDER not in folders:
        fix = (
            "the systemd unit arranges that, and so does `sudo zeek` from this user;"
            f" else, as root: install -d -m 700 -o {os.geteuid()} {SYSTEM_FOLDER}"
        )
        seen = f"a Zeek run by root looks in {SYSTEM_FOLDER}, which is not this user's"
        yield Diagnosis("warn", "sockets", seen, fix if folders else f"{fix}; or {_ELSEWHERE}")


def check_clients(place: PrivateSockets) -> Iterator[Diagnosis]:
    """Zeek listens nowhere, so it shows only once an engine does."""
    states = [state for folder in place.folders() for state in _states(folder / f"{place.name}.flows")]
    if not states:
        yield Diagnosis("warn", "engine", f"none listens for {place.client}", "start `nidplug run`")
        return
    yield Diagnosis("ok", "engine", f"one listens for {place.client}")
    if clients := states.count(_CONNECTED):
        yield Diagnosis("ok", "link", f"{counted(clients, 'Zeek')} connected to it")
    else:
        fix = (
            "start `zeek -i IFACE $(nidplug zeek-path)` as this user or root, with the engine's"
            " NIDPLUG_SOCKET_DIR and NIDPLUG_LIVE_PORT if it has any; or run `zeekctl deploy`"
        )
        yield Diagnosis("warn", "link", "no Zeek is connected to it", fix)
