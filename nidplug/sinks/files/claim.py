"""Tells whose an empty notice.log is: logrotate's `create` leaves one for nidplug, and Zeek starts one for itself."""

import fcntl
import signal
import sys
from contextlib import suppress
from pathlib import Path


def _has_writer(path: Path) -> bool:
    """Linux refuses a read lease on a file that is open for writing. False where there is no telling."""
    if sys.platform != "linux":
        return False
    with path.open("rb") as file:
        try:
            fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)  # a broken lease sends SIGIO, which would kill
            fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_RDLCK)
        except OSError as error:
            return isinstance(error, BlockingIOError)
    return False


class Claim:
    """A hidden file beside a log, there for as long as the last rows seen under that name were nidplug's."""

    def __init__(self, log: Path) -> None:
        self._log, self._path = log, log.with_name(f".nidplug-{log.stem}.claim")

    def record(self, is_ours: bool) -> None:
        with suppress(OSError):  # the alerts matter more
            if is_ours:
                self._path.touch()
            else:
                self._path.unlink()

    def covers_empty_log(self) -> bool:
        return self._path.exists() and not _has_writer(self._log)
