"""A deadline for a whole HTTP request. httpx's timeouts start again with each byte."""

import socket
import threading
from contextlib import suppress
from typing import Self


class Deadline:
    """Shuts a connection down when time is up, which ends whatever waits on it: a proxy, TLS, or a read."""

    def __init__(self, seconds: float) -> None:
        self.has_passed = False
        self._connection: socket.socket | None = None
        self._lock = threading.Lock()
        self._timer = threading.Timer(seconds, self._expire)
        self._timer.daemon = True

    def __enter__(self) -> Self:
        return self

    def watch(self, connection: socket.socket) -> None:
        """Starts the clock. Connecting has its own timeout, so a host's dead address leaves time for the next."""
        self._connection = connection.dup()  # TLS takes the original's descriptor away
        self._timer.start()

    def _expire(self) -> None:
        with self._lock, suppress(OSError):
            if self._connection:
                self.has_passed = True
                self._connection.shutdown(socket.SHUT_RDWR)

    def __exit__(self, *_: object) -> None:
        self._timer.cancel()
        with self._lock:
            if self._connection:
                self._connection.close()
                self._connection = None
