"""The way in from Suricata's `unix_stream` output. Suricata is the client, and reconnects by itself."""

import logging
import queue
import socket
import threading
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from nidplug.errors import LinkError
from nidplug.service.intakes.intake import Intake
from nidplug.service.intakes.scoring import Scoring
from nidplug.service.sensors import Sensors
from nidplug.sources.follow.feed import IDLE_SECONDS, Feed

log = logging.getLogger(__name__)

_PIECE_BYTES, _MOST_PIECES = 1 << 16, 1024
_MOST_CLIENTS = 256


def _listen(path: Path) -> socket.socket:
    listener = socket.socket(socket.AF_UNIX)
    try:
        if path.is_socket():
            with socket.socket(socket.AF_UNIX) as probe:
                if not probe.connect_ex(str(path)):
                    raise LinkError(f"another program is listening at {path}")
            path.unlink()
        listener.bind(str(path))
        path.chmod(0o660)
    except OSError as error:
        raise LinkError(f"can't listen at {path}: {error.strerror or error}") from error
    listener.listen()
    return listener


class EveSocket(Intake):
    """Threads drain the socket while the engine scores, since Suricata drops what the socket won't take at once."""

    def __init__(self, sensors: Sensors, path: Path, sensor_name: str) -> None:
        self._sensors, self._path, self._listener = sensors, path, _listen(path)
        sensor = sensors.open(sensor_name, f"socket {path.absolute()}")
        self._scoring = Scoring(sensors, sensor, budgeted=True)
        self._pieces: queue.Queue[tuple[Feed, bytes]] = queue.Queue(_MOST_PIECES)
        self._feeds: set[Feed] = set()
        self._wake, self._waker = socket.socketpair(type=socket.SOCK_DGRAM)
        for end in (self._listener, self._wake, self._waker):
            end.setblocking(False)
        log.info("waiting for Suricata at %s", path)

    def _drain(self, client: socket.socket, feed: Feed) -> None:
        with client, suppress(OSError):
            while piece := client.recv(_PIECE_BYTES):
                self._pieces.put((feed, piece))
                with suppress(BlockingIOError):
                    self._waker.send(b".")
        self._pieces.put((feed, b""))

    def readers(self) -> Iterable[Any]:
        return [self._listener, self._wake]

    def tick(self) -> None:
        for feed in self._feeds:
            if time.monotonic() - feed.fed_at > IDLE_SECONDS:
                self._scoring.score(feed.flush())

    def serve(self) -> bool:
        with suppress(BlockingIOError):
            client, _ = self._listener.accept()
            if len(self._feeds) < _MOST_CLIENTS:
                feed = Feed(str(self._path), self._sensors.reading)
                self._feeds.add(feed)
                threading.Thread(target=self._drain, args=(client, feed), daemon=True).start()
            else:
                client.close()
                self._sensors.reading.skip(str(self._path), f"refused a client past the {_MOST_CLIENTS}th")
        with suppress(BlockingIOError):
            while self._wake.recv(1):
                pass
        waiting: dict[Feed, list[bytes]] = {}
        for feed, piece in (self._pieces.get() for _ in range(min(self._pieces.qsize(), 128))):
            waiting.setdefault(feed, []).append(piece)
        for feed, pieces in waiting.items():
            self._scoring.score(feed.take(b"".join(pieces)))
            if not pieces[-1]:
                self._feeds.remove(feed)
                self._scoring.score(feed.close())
        if self._pieces.empty():
            self._scoring.caught_up(ended=not self._feeds)
        return not self._pieces.empty()

    def flush(self) -> dict[str, Any]:
        for _ in range(_MOST_PIECES // 128):
            self.serve()
        for feed in self._feeds:
            self._scoring.score(feed.flush())
        return {}

    def close(self) -> None:
        self._listener.close()
        self._path.unlink(missing_ok=True)
