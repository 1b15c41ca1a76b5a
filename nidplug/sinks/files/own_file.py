"""A file that nidplug writes only while it is nidplug's: users point --out at Zeek's log folder."""

import errno
import logging
import re
import stat
from collections.abc import Callable
from pathlib import Path

from nidplug.base.files import append_whole, line_break
from nidplug.errors import OutputError
from nidplug.sinks.files.claim import Claim

log = logging.getLogger(__name__)


class OwnFile:
    """Opened for each write, so it may be rotated, and so a log that Zeek starts later is noticed."""

    def __init__(
        self, path: Path, mark: bytes, header: Callable[[], str] = str, zeek_writes_it: bool = False
    ) -> None:
        """`mark` is a pattern that matches near the start of nidplug's own files, and of no others."""
        self.path, self._mark, self._header = path, re.compile(mark), header
        self._claim = Claim(path) if zeek_writes_it else None
        self._choices = (path, path.with_name(f"nidplug_{path.name}"))

    def _is_ours(self, path: Path) -> bool:
        try:
            if not stat.S_ISREG(path.lstat().st_mode):
                return False
            with path.open("rb") as file:
                start = file.read(1024)
            claim = self._claim if path == self._choices[0] else None
            if not start:
                return claim is None or claim.covers_empty_log()
        except FileNotFoundError:  # at any step, since logrotate may take it at any moment
            return True
        is_ours = bool(self._mark.search(start))
        if claim:
            claim.record(is_ours)
        return is_ours

    def write(self, text: str, replace: bool = False) -> None:
        try:
            path = next(filter(self._is_ours, self._choices), None)
            if path is None:
                raise OutputError(
                    f"{self._choices[0]} and {self._choices[1]} are not nidplug's: use another --out"
                )
            if path != self.path and path != self._choices[0]:
                log.warning("%s is not nidplug's, so writing %s instead", self._choices[0], path.name)
            self.path = path
            self._append(text, replace)
        except OSError as error:
            if not text and error.errno in (errno.ENOSPC, errno.EDQUOT):
                return  # only a header, which the first alert brings; a service must start on a full disk
            raise OutputError(f"can't write {self.path}: {error.strerror}") from error

    def _append(self, text: str, replace: bool) -> None:
        if self._claim and not (text or self._header()):  # made empty, it would be taken for Zeek's
            if replace:
                self.path.unlink(missing_ok=True)
            return
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with self.path.open("w+b" if replace else "a+b", buffering=0) as file:
            is_empty = not file.tell()
            try:
                append_whole(file, line_break(file) + (self._header() + text if is_empty else text).encode())
            except OSError:
                if is_empty:  # for the same reason
                    self.path.unlink()
                raise
        if self._claim and self.path == self._choices[0]:
            self._claim.record(is_ours=True)
