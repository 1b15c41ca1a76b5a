"""Whether this user can read the inputs and write the outputs, and others can't read the secrets."""

import os
import shutil
import stat
from collections.abc import Iterator
from pathlib import Path

from nidplug.base.text import counted
from nidplug.doctor.diagnosis import Diagnosis
from nidplug.doctor.side_logs import check_side_logs
from nidplug.service.state import checkpoint
from nidplug.sinks.remote import spool
from nidplug.sources.follow.rotations import live_logs
from nidplug.sources.logs.file_kinds import by_kind
from nidplug.sources.logs.folders import SHUT, list_folder
from nidplug.sources.logs.writers import unread_writers

LEAST_FREE_BYTES = 200e6  # two checkpoints of full tables


def _nearest(path: Path) -> Path:
    """The path, or its closest ancestor that this user can see."""
    return next(place for place in (path.absolute(), *path.absolute().parents) if os.access(place, os.F_OK))


def check_output(path: Path, is_folder: bool) -> Iterator[Diagnosis]:
    place = _nearest(path)
    if place.is_dir() != (is_folder or place != path.absolute()):
        yield Diagnosis(
            "FAIL", "output", f"{place} is {'a' if place.is_dir() else 'no'} folder", "name another path"
        )
        return
    kept = [path / name for name in ("alerts.jsonl", checkpoint.NAME, spool.NAME) if is_folder]
    needed = {place: os.W_OK | os.X_OK * place.is_dir()}
    needed |= {file: os.R_OK | os.W_OK for file in kept if os.access(file, os.F_OK)}
    if shut := next((file for file, mode in needed.items() if not os.access(file, mode)), None):
        fix = f"chown it to the service's user (this is user {os.getuid()}), or name another path"
        yield Diagnosis("FAIL", "output", f"{shut} can't be written", fix)
    elif (free := shutil.disk_usage(place).free) < LEAST_FREE_BYTES:
        yield Diagnosis(
            "warn", "output", f"{path} has only {free / 1e6:.0f} MB free", "make room on that disk"
        )
    else:
        yield Diagnosis("ok", "output", f"{path} can be written")


def _shut(place: Path) -> Diagnosis:
    fix = f"put the service's user in a group that can read it; its group is {place.stat().st_gid}"
    return Diagnosis("FAIL", "input", f"{place} can't be read", fix)


def check_watched(path: Path) -> Iterator[Diagnosis]:
    place, logs = _nearest(path), [log.absolute() for log in live_logs(path) if os.path.exists(log)]
    if os.path.isdir(place) and not os.access(place, os.X_OK | os.R_OK * (place == path.absolute())):
        yield _shut(place)
        return
    if not logs:
        yield Diagnosis("warn", "input", f"{path} doesn't exist yet", "check the path, or start the sensor")
        return
    if is_folder := os.path.isdir(path):
        listing = list_folder(place, events=True)
        logs = list(listing.logs)
        if SHUT in listing.left_out:
            fix = "if they hold logs, put the service's user in a group that can read them"
            yield Diagnosis("warn", "input", f"{path}: {listing.summary()}", fix)
        elif listing.may_lack_flows:
            yield Diagnosis("ok", "input", f"{path}: {listing.summary()}")
    flows = by_kind(logs)[0]
    if shut := next((log for log in logs if not os.access(log, os.R_OK)), None):
        yield _shut(shut)
    elif flows or not is_folder:
        yield Diagnosis("ok", "input", f"{path}: {counted(len(logs), 'log')} can be read")
        yield from check_side_logs(path, logs)
    else:
        yield Diagnosis("warn", "input", f"{path} holds no conn log or eve.json", "name the log itself")
    if warning := unread_writers(flows):
        seen, _, fix = warning.rpartition(": ")
        yield Diagnosis("warn", "input", seen, fix)


def check_secret(setting: str, path: Path) -> Iterator[Diagnosis]:
    if not os.access(path, os.R_OK):
        fix = "check the path and its owner; systemd's credentials exist only while the service runs"
        # Not by its path, in case the token itself was given in its place.
        yield Diagnosis("FAIL", "secret", f"what {setting} names can't be read", fix)
    elif path.stat().st_mode & stat.S_IROTH:
        yield Diagnosis("warn", "secret", f"every user can read {path}", f"chmod o-r {path}")
    else:
        yield Diagnosis("ok", "secret", f"{path} is private")


def check_trusted(path: Path) -> Iterator[Diagnosis]:
    """A model or an allowlist is taken up while running, so whoever can change it can blind the detector."""
    if os.access(path, os.R_OK):
        places = [path, *(path.iterdir() if path.is_dir() else ())]
        if any(place.exists() and place.stat().st_mode & stat.S_IWOTH for place in places):
            yield Diagnosis("warn", "trust", f"every user can change {path}", f"chmod -R o-w {path}")
