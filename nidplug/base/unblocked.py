"""Text for a terminal or a pipe that may stop taking it."""

import io
import os
import threading
from contextlib import suppress

_MOST_CHARACTERS = 16 << 20
_CLOSING_SECONDS = 1.0


class Unblocked(io.TextIOBase):
    """A thread does the writing, so `write` never waits. What doesn't fit meanwhile is left out, and that is said."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor, self._change = descriptor, threading.Condition()
        self._waiting: list[str] = []
        self._size = self._left_out = 0
        threading.Thread(target=self._work, daemon=True).start()

    def write(self, text: str) -> int:
        with self._change:
            if self._size > _MOST_CHARACTERS:
                self._left_out += text.count("\n")
            elif text:
                self._waiting.append(text)
                self._size += len(text)
            self._change.notify_all()
        return len(text)

    def _work(self) -> None:
        while True:
            with self._change:
                self._change.wait_for(lambda: self._waiting or self._left_out)
                text, left_out = "".join(self._waiting), self._left_out
                self._waiting, self._left_out = [], 0
            note = f"({left_out:,} lines are left out, since nothing was reading them)\n" if left_out else ""
            data = memoryview((text + note).encode(errors="backslashreplace"))
            with suppress(OSError):  # a reader that has gone is no reason to stop
                while data:
                    data = data[os.write(self._descriptor, data) :]
            with self._change:
                self._size -= len(text)
                self._change.notify_all()

    def close(self) -> None:
        if not self.closed:
            with self._change:
                self._change.wait_for(lambda: not self._size, _CLOSING_SECONDS)
        super().close()
