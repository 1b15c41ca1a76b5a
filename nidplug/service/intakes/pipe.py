"""The way in from standard input. Its writer waits while the engine is busy, so nothing is shed."""

import logging
import os
import select
import time
from collections.abc import Iterable
from typing import Any

from nidplug.base.compression import is_compressed
from nidplug.errors import InputError
from nidplug.service.intakes.intake import Intake
from nidplug.service.intakes.scoring import Scoring
from nidplug.service.sensors import Sensors
from nidplug.sources.follow.feed import IDLE_SECONDS, Feed
from nidplug.sources.logs.blocks import BLOCK_BYTES

log = logging.getLogger(__name__)

_NAME = "standard input"


class Pipe(Intake):
    def __init__(self, sensors: Sensors, sensor_name: str) -> None:
        self._sensors, self._scoring = sensors, Scoring(sensors, sensors.open(sensor_name, _NAME))
        self._feed = Feed(_NAME, sensors.reading)
        log.info("waiting for flows on %s", _NAME)

    @property
    def refused(self) -> bool:
        return self._feed.refused

    def readers(self) -> Iterable[Any]:
        return [] if self.ended else [0]

    def tick(self) -> None:
        if time.monotonic() - self._feed.fed_at > IDLE_SECONDS:
            self._scoring.score(self._feed.flush())

    def serve(self) -> bool:
        data = bytearray()
        while not self.ended and len(data) < BLOCK_BYTES and select.select([0], [], [], 0)[0]:
            data += (piece := os.read(0, BLOCK_BYTES))
            self.ended = not piece
        if is_compressed(data) and self._feed.lines.number == 1:
            raise InputError(
                f"{_NAME} is compressed, and only text can be followed: pipe it through zcat, zstdcat, bzcat or xzcat"
            )
        if data:
            self._scoring.score(self._feed.take(bytes(data)))
        self.ended |= self._feed.refused
        if self.ended:
            self._scoring.score(self._feed.close())
        if self.ended or len(data) < BLOCK_BYTES:
            self._scoring.caught_up(self.ended)
        return len(data) >= BLOCK_BYTES

    def flush(self) -> dict[str, Any]:
        self.serve()
        self._scoring.score(self._feed.flush())
        return {}

    def close(self) -> None:
        if self._feed.lines.tail and not self._feed.refused:
            self._sensors.reading.skip(f"{_NAME}:{self._feed.lines.number}", "the line had no end yet")
