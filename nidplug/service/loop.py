"""The service's loop."""

import logging
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

import zmq

from nidplug.base.memory import give_back
from nidplug.base.text import counted
from nidplug.service.delivery import Delivery
from nidplug.service.intakes.intake import Intake, Interrupted
from nidplug.service.sensors import Sensors
from nidplug.service.state.checkpoint import Checkpoint
from nidplug.service.state.folders import Folders

log = logging.getLogger(__name__)

TICK_SECONDS = 0.5
UPDATE_SECONDS = 10.0
TRIM_SECONDS = 30.0


@dataclass
class Chore:
    seconds: float
    do: Callable[[], object]
    due: float = 0.0


@dataclass
class Service:
    sensors: Sensors
    intakes: Sequence[Intake]
    delivery: Delivery
    checkpoint: Checkpoint
    folders: Folders
    chores: Sequence[Chore]
    checkpoint_seconds: float
    stop: threading.Event

    def __post_init__(self) -> None:
        self._poller = zmq.Poller()
        self._saved_state: tuple[float, int] | None = None
        """When flows had last come, and how many alerts waited. None if the checkpoint is stale in any case."""

    def _tick(self) -> None:
        self._poller, self.sensors.vitals.ticked_at = zmq.Poller(), time.monotonic()
        for intake in self.intakes:
            intake.tick()
            for reader in intake.readers():
                self._poller.register(reader, zmq.POLLIN)
        if self._renew_folders() or self.checkpoint.wanted:
            self._save()

    def _renew_folders(self) -> bool:
        if renewed := self.folders.renew():
            self._saved_state = None
        return renewed

    def _update(self, stopping: bool = False) -> None:
        if self.sensors.deliver_updates(stopping):
            self._saved_state = None

    def _save(self, stopping: bool = False) -> None:
        self._renew_folders()
        positions = {key: position for intake in self.intakes for key, position in intake.flush().items()}
        self._update(stopping)
        state = self.sensors.vitals.fed_at, self.delivery.waiting
        if state != self._saved_state:
            if self.sensors.history:
                self.sensors.history.write()
            # With the alerts that wait, since their flows won't be scored again.
            self.checkpoint.save(positions, self.delivery.undelivered())
            if not self.checkpoint.failing:
                self._saved_state = state

    def _serve(self) -> None:
        chores = [
            Chore(TICK_SECONDS, self._tick),
            *self.chores,
            Chore(UPDATE_SECONDS, self._update),
            Chore(TRIM_SECONDS, give_back),
            Chore(self.checkpoint_seconds, self._save, time.monotonic() + self.checkpoint_seconds),
        ]
        busy = False
        while not self.stop.is_set() and not all(intake.ended for intake in self.intakes):
            for chore in chores:
                if time.monotonic() >= chore.due:
                    chore.do()
                    chore.due = time.monotonic() + chore.seconds
            idle = min(chore.due for chore in chores) - time.monotonic()
            self._poller.poll(0 if busy else max(int(idle * 1000) + 1, 0))
            busy = any([intake.serve() for intake in self.intakes])  # noqa: C419 - each gets its turn

    def run(self) -> None:
        """Until `stop` is set, or every intake has ended."""
        waiting, self.checkpoint.waiting = self.checkpoint.waiting, []
        self.delivery.deliver(waiting)
        with suppress(Interrupted):
            self._serve()
            self._save(stopping=True)
        if self.delivery.waiting:
            log.error(
                "%s not written; a next run with the same state tries again",
                counted(self.delivery.waiting, "alert"),
            )
        flows, alerts = self.sensors.counts.flows, self.delivery.opened.total()
        log.info("stopped: %s scored, %s", counted(flows, "flow"), counted(alerts, "alert"))
