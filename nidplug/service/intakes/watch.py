"""The way in from growing logs."""

import logging
import os
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from watchdog import events
from watchdog.observers import Observer

from nidplug.flows import Flows
from nidplug.service.intakes.intake import Intake
from nidplug.service.intakes.scoring import Scoring
from nidplug.service.sensors import Sensors
from nidplug.service.state.checkpoint import Checkpoint
from nidplug.sources.follow.rotations import live_logs
from nidplug.sources.follow.site import SiteFollower

log = logging.getLogger(__name__)

_CHANGES = [events.FileModifiedEvent, events.FileCreatedEvent, events.FileMovedEvent, events.DirCreatedEvent]


class Watch(Intake, events.FileSystemEventHandler):
    """Events only hasten a look. One is taken at every tick anyway, since NFS and links give no events."""

    def __init__(self, sensors: Sensors, checkpoint: Checkpoint, path: Path, sensor_name: str) -> None:
        self._key = f"watch {path.absolute()}"
        self._follower = SiteFollower(path.absolute(), sensors.reading)
        if saved := checkpoint.positions.get(self._key):
            self._follower.restore(saved)
        self._scoring = Scoring(sensors, sensors.open(sensor_name, self._key))
        self._wake, self._waker = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        self._observer = Observer()
        self._observer.start()
        self._observed: Path | None = None
        self._reading: Iterator[Iterable[Flows]] | None = None
        self._next_search = 0.0
        exists = any(map(os.path.exists, live_logs(path)))
        log.info("waiting for flows in %s%s", path, "" if exists else ", which doesn't exist yet")

    def on_any_event(self, event: events.FileSystemEvent) -> None:
        with suppress(BlockingIOError):
            os.write(self._waker, b".")

    def readers(self) -> Iterable[Any]:
        return [self._wake]

    def tick(self) -> None:
        path = self._follower.path
        folder = next(candidate for candidate in (path, *path.parents) if os.path.isdir(candidate))
        if folder != self._observed:
            self._observed = folder
            self._observer.unschedule_all()
            with suppress(OSError):  # out of inotify watches
                self._observer.schedule(self, str(folder), recursive=folder == path, event_filter=_CHANGES)

    def serve(self) -> bool:
        with suppress(BlockingIOError):
            os.read(self._wake, 1 << 16)
        if self._reading is None:
            search = time.monotonic() >= self._next_search
            self._reading = self._follower.poll(search)
            if search:  # in an archive of years, searching must not become the main job
                self._next_search = time.monotonic() + max(0.2, 20 * self._follower.listing_seconds)
        batches = next(self._reading, None)
        if batches is None:
            self._reading = None
            self._scoring.caught_up()
        else:
            self._scoring.score(batches)
        return batches is not None

    def flush(self) -> dict[str, Any]:
        self._scoring.score(self._follower.flush())
        return {self._key: self._follower.state()}

    def close(self) -> None:
        self._observer.stop()
        self._observer.join()
        self._follower.close()
        os.close(self._wake)
        os.close(self._waker)
