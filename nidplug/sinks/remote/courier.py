"""A thread that carries one destination's alerts from the spool, and tries again until they are taken."""

import logging
import math
import random
import threading
import time
from collections.abc import Sequence

from nidplug.alerts.alert import Alert
from nidplug.errors import OutputError
from nidplug.sinks.remote import BadBatch, Destination, Receipt, TooSlow, Unavailable
from nidplug.sinks.remote.spool import Spool

log = logging.getLogger(__name__)

FIRST_PAUSE, LONGEST_PAUSE = 0.5, 60.0
_TRIES_AT_EXIT = 3
_REFUSALS_A_ROUND = 20
_HUNG_SECONDS = 60.0
_REMINDER_SECONDS = 300.0


class Courier:
    def __init__(self, destination: Destination, spool: Spool) -> None:
        self.name = destination.name
        self.delivered = self.refused = self.tries = 0
        self._destination, self._spool = destination, spool
        self._batch_size, self._failures, self._refusals = destination.batch, 0, 0
        self._first_refused_at: dict[str, int] = {}
        """By the id of a refused alert, how many had been delivered when it first was."""
        self._sending_since = math.inf
        self._finished: list[int] = []
        """The spool's numbers of alerts that were delivered or dropped, and are yet to be removed."""
        self._warned_at: float | None = None
        self._deadline = math.inf
        self._wakeup, self._stopping = threading.Event(), threading.Event()
        # A daemon, since a send that is under way must not hold up the exit.
        self._thread = threading.Thread(target=self._work, name=f"courier {self.name}", daemon=True)
        self._thread.start()

    @property
    def _hung(self) -> bool:
        """Whether a send is overdue. No deadline ends another package's code."""
        return time.monotonic() - self._sending_since > _HUNG_SECONDS

    @property
    def down(self) -> bool:
        return self._warned_at is not None or self._hung

    def wake(self) -> None:
        if self._hung:
            self._warn(f"a batch has been under way for over {_HUNG_SECONDS:.0f} s")
        self._wakeup.set()

    def finish_by(self, deadline: float) -> None:
        """It ends when nothing waits, or the destination seems to be down, or at this monotonic time."""
        self._deadline = deadline
        self._stopping.set()
        self._wakeup.set()

    def join(self) -> None:
        self._thread.join(max(self._deadline - time.monotonic(), 0))

    def _work(self) -> None:
        while time.monotonic() < self._deadline:
            self._wakeup.clear()
            stopping = self._stopping.is_set()
            try:
                if not self._send_next_batch():
                    if stopping:
                        return
                    self._wakeup.wait()
            except (Unavailable, OutputError) as problem:
                self._warn(problem)
                if not self._pause(problem.wait if isinstance(problem, Unavailable) else 0.0):
                    return

    def _send_next_batch(self) -> bool:
        """One batch. False if nothing waits."""
        self._remove_finished()
        waiting = self._spool.oldest(self.name, self._batch_size)
        if not waiting:
            self._batch_size, self._first_refused_at = self._destination.batch, {}
            return False
        try:
            receipt = self._send(list(waiting.values()))
        except TooSlow:
            self._batch_size = max(len(waiting) // 2, 1)
            raise
        except BadBatch as error:
            if len(waiting) > 1:
                self._batch_size = len(waiting) // 2
                return True
            receipt = Receipt(refused={0: str(error)})
        refusal = self._apply_receipt(waiting, receipt)
        if receipt.retry:
            raise Unavailable(receipt.problem, receipt.wait)
        if refusal:
            self._refusals += 1
            if self._refusals >= min(self._spool.lengths()[self.name], _REFUSALS_A_ROUND):
                self._refusals = 0
                raise Unavailable(refusal)
        elif self._warned_at is not None:
            self._warned_at = None
            log.info("%s takes alerts again", self.name)
        return True

    def _send(self, alerts: Sequence[Alert]) -> Receipt:
        self._sending_since = time.monotonic()
        self.tries += 1
        try:
            return self._destination.send(alerts)
        except (BadBatch, Unavailable):
            raise
        except Exception as error:  # other packages' code runs here, and a dead thread would be silent
            raise Unavailable(f"{type(error).__name__}: {error}") from error
        finally:
            self._sending_since = math.inf

    def _apply_receipt(self, waiting: dict[int, Alert], receipt: Receipt) -> str | None:
        """Removes, drops or postpones each alert. Returns the server's reason if any was postponed.

        A server that is set up wrongly refuses every alert, so one is dropped only once another was taken.
        Until then it goes to the back of the queue, unless the server has kept it.
        """
        before, postponed = self.delivered, {}
        self.delivered += len(waiting) - len(receipt.retry) - len(receipt.refused)
        for index, (number, alert) in enumerate(waiting.items()):
            if index in receipt.refused:
                is_in_doubt = self._first_refused_at.setdefault(alert.id, before) == self.delivered
                if is_in_doubt and index not in receipt.kept:
                    postponed[number] = receipt.refused[index]
                    continue
                log.error(
                    "%s refused alert %s, which is dropped: %s", self.name, alert.id, receipt.refused[index]
                )
                self.refused += 1
            if index not in receipt.retry:
                self._first_refused_at.pop(alert.id, None)
                self._finished.append(number)
        if self._finished:
            self._failures = self._refusals = 0
            self._batch_size = min(self._batch_size * 2, self._destination.batch)
        self._remove_finished()
        if postponed:
            self._batch_size = 1
            self._spool.put_last(postponed)
        return next(iter(postponed.values()), None)

    def _remove_finished(self) -> None:
        """On a full disk this fails, and must succeed before more is sent, or one batch would go for ever."""
        if self._finished:
            self._spool.remove(self._finished)
            self._finished = []

    def _warn(self, problem: object) -> None:
        if self._warned_at is None or time.monotonic() - self._warned_at > _REMINDER_SECONDS:
            self._warned_at = time.monotonic()
            log.warning("can't send to %s, so its alerts wait: %s", self.name, problem)

    def _pause(self, asked: float) -> bool:
        """False if it is time to give up."""
        started = time.monotonic()
        # Jitter keeps many sensors from coming back at the same moment.
        pause = min(FIRST_PAUSE * 2 ** min(self._failures, 20), LONGEST_PAUSE) * random.uniform(0.5, 1)
        self._failures += 1
        if self._stopping.is_set():
            if self._failures >= _TRIES_AT_EXIT:
                return False
            asked = max(asked, pause)
        else:
            self._stopping.wait(max(asked, pause))  # an exit cuts our own pause short, but not the server's
        if started + asked > self._deadline:
            return False
        time.sleep(max(started + asked - time.monotonic(), 0))
        return True
