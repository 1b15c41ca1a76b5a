"""The folders that hold the engine's sockets. zeek_scripts/choose-folder.sh is Zeek's half.

Their permissions are all that guards the link, so none is where another user could make it first.
"""

import os
import stat
from pathlib import Path

from nidplug.errors import LinkError

SYSTEM_FOLDER = Path("/run/nidplug")
"""Where a Zeek run by root looks. systemd gives it to the service, and `sudo zeek` to the user behind sudo."""


def _is_mine(path: Path) -> bool:
    try:
        return path.stat().st_uid == os.geteuid()
    except OSError:
        return False


def default_folders() -> list[Path]:
    """Those in which this user may listen now."""
    if os.geteuid() == 0:
        return [SYSTEM_FOLDER]
    home = Path(os.environ.get("HOME", ""))
    folders = (
        [home / ".nidplug"] if home.is_absolute() and _is_mine(home) and os.access(home, os.W_OK) else []
    )
    return [*folders, SYSTEM_FOLDER] if _is_mine(SYSTEM_FOLDER) else folders


def require_private(folder: Path) -> None:
    """Raises LinkError if other users could enter or replace the folder. It need not exist yet."""
    for path in dict.fromkeys((folder, *folder.parents, folder.resolve(), *folder.resolve().parents)):
        if not path.parent.exists() or not (mode := path.parent.stat().st_mode) & stat.S_IWOTH:
            continue
        if not mode & stat.S_ISVTX:
            raise LinkError(f"every user can change {path.parent}")
        if os.path.lexists(path) and (owner := path.lstat().st_uid) not in (0, os.geteuid()):
            raise LinkError(f"{path} is in a folder open to all, and belongs to user {owner}")
    if folder.exists() and not folder.is_dir():
        raise LinkError(f"{folder} is no folder")
    if folder.exists() and folder.stat().st_mode & stat.S_IXOTH:
        raise LinkError(f"every user can enter {folder}; `chmod o-rwx` it")


def make_private(folder: Path) -> None:
    """Raises LinkError or OSError."""
    require_private(folder)
    for path in (*reversed(folder.parents), folder):  # not parents=True, which leaves them to the umask
        if not path.exists():
            path.mkdir(0o700, exist_ok=True)
    require_private(folder)  # another user may have been quicker
