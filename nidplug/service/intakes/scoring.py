"""Hands a log's batches to its sensor, and has the waiting events judged when its flows pause."""

import time
from collections.abc import Iterable, Iterator

from nidplug.flows import Flows
from nidplug.sensor import Sensor
from nidplug.service.sensors import Sensors
from nidplug.sources.follow.feed import IDLE_SECONDS


class Scoring:
    def __init__(self, sensors: Sensors, sensor: Sensor, budgeted: bool = False) -> None:
        self._sensors, self._sensor, self._budgeted = sensors, sensor, budgeted
        self._flows_at = time.monotonic()
        self._drained = False  # a checkpoint may have left events waiting

    def _noted(self, batches: Iterable[Flows]) -> Iterator[Flows]:
        for batch in batches:
            self._drained = False
            yield batch
            if len(batch):
                self._flows_at = time.monotonic()

    def score(self, batches: Iterable[Flows]) -> None:
        self._sensors.score(self._sensor, self._noted(batches), budgeted=self._budgeted)

    def caught_up(self, ended: bool = False) -> None:
        """The source has nothing more for now. A tunnel may be one open flow, so its lookups can't wait for flows."""
        if not self._drained and (ended or time.monotonic() - self._flows_at > IDLE_SECONDS):
            self._drained = True
            self._sensors.drain(self._sensor)
