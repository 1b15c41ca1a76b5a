"""What is wrong with each sensor now, for the log, the metrics and `doctor`."""

import logging
import math
import time
from dataclasses import dataclass, field, replace
from pathlib import Path

import msgspec

from nidplug.base.files import replacing
from nidplug.counts import Counts
from nidplug.errors import OutputError
from nidplug.sensor import Sensor

log = logging.getLogger(__name__)

NAME = "nidplug.distortions"
"""A JSON list of sentences in the state folder, while there are any."""
RECENT_FLOWS = 10_000
"""A sensor is judged on its last flows: from so many to twice as many."""
_NEWS_AGAIN_SECONDS = 86400.0  # a fault near its threshold comes and goes


@dataclass
class _Recent:
    since: Counts = field(default_factory=Counts)
    since_next: Counts = field(default_factory=Counts)
    found: dict[str, str] = field(default_factory=dict)
    seen_at: dict[str, float] = field(default_factory=dict)


class Distortions:
    def __init__(self, folder: Path | None = None) -> None:
        self._path = folder / NAME if folder else None
        self._recent: dict[Sensor, _Recent] = {}
        self.kinds: frozenset[str] = frozenset()
        """That any sensor has. Other threads may ask."""

    def check(self, sensor: Sensor) -> None:
        """After its counts have changed."""
        is_new, counts, now = sensor not in self._recent, sensor.counts, time.monotonic()
        recent = self._recent.setdefault(sensor, _Recent())
        if counts.flows - recent.since_next.flows >= RECENT_FLOWS:
            recent.since, recent.since_next = recent.since_next, replace(counts)
        before, found = recent.found, (counts - recent.since).distortions
        recent.found = {kind: f"sensor {sensor.name}: {words}" for kind, words in found.items()}
        for kind, words in recent.found.items():
            if now - recent.seen_at.get(kind, -math.inf) > _NEWS_AGAIN_SECONDS:
                log.warning("%s", words)
            recent.seen_at[kind] = now
        if is_new or found.keys() != before.keys():
            self._publish()

    def forget(self, sensor: Sensor) -> None:
        if self._recent.pop(sensor, None):
            self._publish()

    def _publish(self) -> None:
        self.kinds = frozenset(kind for recent in self._recent.values() for kind in recent.found)
        if self._path is None:
            return
        try:
            if said := [words for recent in self._recent.values() for words in recent.found.values()]:
                with replacing(self._path) as scratch:
                    scratch.write_bytes(msgspec.json.encode(said))
            else:
                self._path.unlink(missing_ok=True)
        except (OSError, OutputError) as error:
            log.error("can't write %s, so `doctor` won't know of the sensor's faults: %s", self._path, error)
