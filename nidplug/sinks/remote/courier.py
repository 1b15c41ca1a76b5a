"""A thread that carries one destination's alerts from the spool, and tries again until they are taken."""

import logging
import math
import random
import threading
import time
from collections.abc import Sequence

from nidplug.alerts.alert import Alert
from nidplug.errors import OutputError
from nidplug.sinks.remote import BadBatch, Destination, Receipt, Unavailable
from nidplug.sinks.remote.spool import Spool

log = logging.getLogger(__name__)

FIRST_PAUSE, LONGEST_PAUSE = 0.5, 60.0
_LAST_TRIES = 3
_REFUSALS_A_ROUND = 20
_HUNG_SECONDS = 60.0
_REMINDER_SECONDS = 300.0


class Courier:
    def __init__(self, destination: Destination, spool: Spool) -> None:
        self.name = destination.name
        self.delivered = self.refused = 0
        self._destination, self._spool = destination, spool
        self._batch, self._failures, self._refusals = destination.batch, 0, 0
        self._doubts: dict[str, int] = {}
        """By the id of a refused alert, how many had been delivered when it first was."""
        self._sending_since = math.inf
        self._settled: list[int] = []
        self._warned_at: float | None = None
        self._deadline = math.inf
        self._news, self._finishing = threading.Event(), threading.Event()
        # A daemon, since a server that never ends its answer must not hold up the exit.
        self._thread = threading.Thread(target=self._work, name=f"courier {self.name}", daemon=True)
        self._thread.start()

    @property
    def _hung(self) -> bool:
        """No timeout ends an answer that trickles, or another package's code."""
        return time.monotonic() - self._sending_since > _HUNG_SECONDS

    @property
    def down(self) -> bool:
        return self._warned_at is not None or self._hung

    def wake(self) -> None:
        if self._hung:
            self._warn(f"a batch has been under way for over {_HUNG_SECONDS:.0f} s")
        self._news.set()

    def finish_by(self, deadline: float) -> None:
        """It ends when nothing waits, or the destination seems to be down, or at this monotonic time."""
        self._deadline = deadline
        self._finishing.set()
        self._news.set()

    def join(self) -> None:
        self._thread.join(max(self._deadline - time.monotonic(), 0))

    def _work(self) -> None:
        while time.monotonic() < self._deadline:
            self._news.clear()
            finishing = self._finishing.is_set()
            try:
                if not self._carry():
                    if finishing:
                        return
                    self._news.wait()
            except (Unavailable, OutputError) as problem:
                self._warn(problem)
                if not self._pause(problem.wait if isinstance(problem, Unavailable) else 0.0):
                    return

    def _carry(self) -> bool:
        """One batch. False if nothing waits."""
        self._forget_settled()
        waiting = self._spool.oldest(self.name, self._batch)
        if not waiting:
            self._batch, self._doubts = self._destination.batch, {}
            return False
        try:
            receipt = self._send(list(waiting.values()))
        except BadBatch as error:
            if len(waiting) > 1:
                self._batch = len(waiting) // 2
                return True
            receipt = Receipt(refused={0: str(error)})
        doubt = self._settle(waiting, receipt)
        if receipt.again:
            raise Unavailable(receipt.problem, receipt.wait)
        if doubt:
            self._refusals += 1
            if self._refusals >= min(self._spool.lengths()[self.name], _REFUSALS_A_ROUND):
                self._refusals = 0
                raise Unavailable(doubt)
        elif self._warned_at is not None:
            self._warned_at = None
            log.info("%s takes alerts again", self.name)
        return True

    def _send(self, alerts: Sequence[Alert]) -> Receipt:
        self._sending_since = time.monotonic()
        try:
            return self._destination.send(alerts)
        except (BadBatch, Unavailable):
            raise
        except Exception as error:  # other packages' code runs here, and a dead thread would be silent
            raise Unavailable(f"{type(error).__name__}: {error}") from error
        finally:
            self._sending_since = math.inf

    def _settle(self, waiting: dict[int, Alert], receipt: Receipt) -> str | None:
        """A server that is set up wrongly refuses every alert, so one is dropped only once another was taken.

        Until then it goes to the back of the queue, and the server's reason is returned.
        """
        before, doubted = self.delivered, {}
        self.delivered += len(waiting) - len(receipt.again) - len(receipt.refused)
        for index, (number, alert) in enumerate(waiting.items()):
            if index in receipt.refused:
                if self._doubts.setdefault(alert.id, before) == self.delivered:
                    doubted[number] = receipt.refused[index]
                    continue
                log.error(
                    "%s refused alert %s, which is dropped: %s", self.name, alert.id, receipt.refused[index]
                )
                self.refused += 1
            if index not in receipt.again:
                self._doubts.pop(alert.id, None)
                self._settled.append(number)
        if self._settled:
            self._failures = self._refusals = 0
            self._batch = min(self._batch * 2, self._destination.batch)
        self._forget_settled()
        if doubted:
            self._batch = 1
            self._spool.put_last(doubted)
        return next(iter(doubted.values()), None)

    def _forget_settled(self) -> None:
        """On a full disk this fails, and must succeed before more is sent, or one batch would go for ever."""
        if self._settled:
            self._spool.remove(self._settled)
            self._settled = []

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
        if self._finishing.is_set():
            if self._failures >= _LAST_TRIES:
                return False
            asked = max(asked, pause)
        else:
            self._finishing.wait(max(asked, pause))  # an exit cuts our own pause short, but not the server's
        if started + asked > self._deadline:
            return False
        time.sleep(max(started + asked - time.monotonic(), 0))
        return True
