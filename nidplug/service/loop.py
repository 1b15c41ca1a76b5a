"""The service's loop."""

import logging
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import zmq

from nidplug.base.memory import give_back
from nidplug.base.text import counted
from nidplug.service.intakes.intake import Intake
from nidplug.service.monitoring.status import STATUS_SECONDS, Status
from nidplug.service.pipeline import Pipeline

log = logging.getLogger(__name__)

TICK_SECONDS = 0.5
UPDATE_SECONDS = 10.0
TRIM_SECONDS = 30.0


@dataclass
class Chore:
    seconds: float
    do: Callable[[], None]
    due: float = 0.0


class Service:
    def __init__(
        self,
        pipeline: Pipeline,
        intakes: Sequence[Intake],
        chores: Sequence[Chore],
        checkpoint_seconds: float,
    ) -> None:
        self._pipeline, self._intakes = pipeline, intakes
        self._poller = zmq.Poller()
        self._saved_state: tuple[float, int] | None = None
        self._chores = [
            *chores,
            Chore(TICK_SECONDS, self._tick),
            Chore(UPDATE_SECONDS, self._report_updates),
            Chore(TRIM_SECONDS, give_back),
            Chore(STATUS_SECONDS, Status(pipeline).tell, time.monotonic() + STATUS_SECONDS),
            Chore(checkpoint_seconds, self._save, time.monotonic() + checkpoint_seconds),
        ]

    def _tick(self) -> None:
        self._poller, self._pipeline.vitals.ticked_at = zmq.Poller(), time.monotonic()
        for intake in self._intakes:
            intake.tick()
            for reader in intake.readers():
                self._poller.register(reader, zmq.POLLIN)
        if self._pipeline.checkpoint.wanted:
            self._save()

    def _report_updates(self) -> None:
        detectors = [detector for intake in self._intakes for detector in intake.detectors()]
        updates = [alert for detector in detectors for alert in detector.incidents.updates()]
        self._pipeline.report(updates, retry=True)

    def _save(self) -> None:
        positions = {name: position for intake in self._intakes for name, position in intake.settle().items()}
        self._report_updates()
        state = self._pipeline.vitals.fed_at, self._pipeline.waiting
        if state != self._saved_state:
            self._pipeline.save(positions)
            if not self._pipeline.checkpoint.failing:
                self._saved_state = state

    def run(self, stop: threading.Event) -> None:
        busy = False
        try:
            self._pipeline.resume()
            while not stop.is_set():
                for chore in self._chores:
                    if time.monotonic() >= chore.due:
                        chore.do()
                        chore.due = time.monotonic() + chore.seconds
                idle = min(chore.due for chore in self._chores) - time.monotonic()
                self._poller.poll(0 if busy else max(int(idle * 1000) + 1, 0))
                busy = any([intake.serve() for intake in self._intakes])  # noqa: C419 - each gets its turn
            self._save()
        finally:
            for intake in self._intakes:
                intake.close()
        if waiting := self._pipeline.waiting:
            log.error("%s not written; a next run on the same --out tries again", counted(waiting, "alert"))
        log.info(
            "stopped: %s scored, %s",
            counted(self._pipeline.flows, "flow"),
            counted(self._pipeline.alerts, "alert"),
        )
