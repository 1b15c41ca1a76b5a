"""Standard input, which a signal can end as if its writer had."""

import io
import os
import select
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

STDIN = Path("-")
_ended = threading.Event()


class StandardInput(io.RawIOBase):
    """Not `sys.stdin`: a thread that waits in that holds its lock, and Python then aborts at exit."""

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while not _ended.is_set():
            if select.select([0], [], [], 0.1)[0]:
                return os.readv(0, [buffer])
        return 0


@contextmanager
def ended_by_signal() -> Iterator[None]:
    """The first Ctrl-C or SIGTERM ends the input. A second has its usual effect."""
    usual = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}

    def restore() -> None:
        for number, handler in usual.items():
            signal.signal(number, handler)

    def end(*_: object) -> None:
        _ended.set()
        restore()

    for number in usual:
        signal.signal(number, end)
    try:
        yield
    finally:
        restore()
        _ended.clear()
