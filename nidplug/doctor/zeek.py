"""Whether the Zeek on this machine can run the package."""

import re
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

from nidplug.doctor.diagnosis import Diagnosis

LEAST_VERSION = (8, 0)
_WATCH = "or follow its logs with `nidplug run --watch`"


def _run(zeek: str, *arguments: str) -> tuple[bool, str]:
    try:
        done = subprocess.run(
            [zeek, *arguments], stdin=subprocess.DEVNULL, capture_output=True, errors="replace", timeout=60
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return False, str(error)
    return done.returncode == 0, (done.stdout + done.stderr).strip()


def _check_zeekctl_backend(prefix: Path, default: str) -> Iterator[Diagnosis]:
    config = prefix / "etc/zeekctl.cfg"
    try:
        chosen = re.findall(r"(?im)^\s*ClusterBackend\s*=\s*(\S+)", config.read_text(errors="replace"))
    except OSError:
        return  # the link's check tells of it
    if (backend := chosen[-1] if chosen else default).lower() != "zeromq":
        fix = (
            f"set ClusterBackend = ZeroMQ and UseWebSocket = 1 in {config} and run `zeekctl deploy`, {_WATCH}"
        )
        # Every Zeek comes with a zeekctl, and one that is as it came may not be in use.
        yield Diagnosis("FAIL" if chosen else "warn", "backend", f"zeekctl's cluster runs on {backend}", fix)


def check_zeek(prefix: Path | None, scripts: Path) -> Iterator[Diagnosis]:
    """`prefix` is that of a zeekctl, if one is to be joined."""
    zeek = (prefix and shutil.which("zeek", path=prefix / "bin")) or shutil.which("zeek")
    ran, said = _run(zeek, "--version") if zeek else (False, "")
    version = re.search(r"version ((\d+)\.(\d+)\S*)", said) if ran else None
    release = (int(version[2]), int(version[3])) if version else None
    if prefix:
        yield from _check_zeekctl_backend(prefix, "Broker" if release == (8, 0) else "ZeroMQ")
    if not zeek:
        fix = "put it on the PATH or give --zeek-prefix; no matter if it runs in a container or elsewhere"
        yield Diagnosis("warn", "Zeek", "not found", fix)
        return
    if not version or not release:
        yield Diagnosis("FAIL", "Zeek", f"{zeek} does not run: {said[:200]}", "install Zeek again")
        return
    if release < LEAST_VERSION:
        fix = "upgrade to {}.{} or later, ".format(*LEAST_VERSION) + _WATCH
        yield Diagnosis("FAIL", "Zeek", f"{version[1]} is too old for the live link", fix)
        return
    yield Diagnosis("ok", "Zeek", f"{version[1]} at {zeek}")
    if "ZeroMQ" not in _run(zeek, "-N")[1]:
        yield Diagnosis("FAIL", "backend", "built without ZeroMQ", f"install a Zeek that has it, {_WATCH}")
        return
    yield Diagnosis("ok", "backend", "ZeroMQ is built in")
    parsed, said = _run(zeek, "--parse-only", str(scripts))
    if parsed:
        yield Diagnosis("ok", "scripts", f"Zeek accepts {scripts}")
    else:
        yield Diagnosis("FAIL", "scripts", said.partition("\n")[0], f"install nidplug again, {_WATCH}")
