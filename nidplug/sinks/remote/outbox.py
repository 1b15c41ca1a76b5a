"""The sink that stands for all destinations. Writing to it never waits for the network."""

import logging
import time
from collections.abc import Sequence
from contextlib import suppress

from nidplug.alerts.alert import Alert
from nidplug.base.text import counted
from nidplug.errors import OutputError
from nidplug.sinks.news import news_in
from nidplug.sinks.remote import Destination
from nidplug.sinks.remote.courier import Courier
from nidplug.sinks.remote.spool import Spool

log = logging.getLogger(__name__)


class Outbox:
    def __init__(
        self, destinations: Sequence[Destination], spool: Spool, updates: bool, patience: float
    ) -> None:
        """`patience` is the most seconds that `close` may spend on what still waits."""
        self.undelivered = 0
        """Known after `close`: alerts that were refused, dropped or left waiting."""
        self.spool, self._updates, self._patience = spool, updates, patience
        self._names = [destination.name for destination in destinations]
        for name, count in spool.lengths().items():
            if name in self._names:
                log.info("the spool holds %s for %s", counted(count, "alert"), name)
            else:
                log.warning("the spool holds %s for %s, which is not set up", counted(count, "alert"), name)
        self.couriers = [Courier(destination, spool) for destination in destinations]

    @property
    def tries(self) -> int:
        return sum(courier.tries for courier in self.couriers)

    def write(self, alerts: Sequence[Alert]) -> None:
        if wanted := news_in(alerts, self._updates):
            self.spool.add(self._names, wanted)
            for courier in self.couriers:
                courier.wake()

    def close(self) -> None:
        for courier in self.couriers:
            courier.finish_by(time.monotonic() + self._patience)
        try:
            for courier in self.couriers:
                courier.join()
            with suppress(OutputError):  # on a full disk it is left for the next start
                self.spool.trim()
            waiting = self.spool.lengths()
        finally:
            self.spool.close()
        self.undelivered = self.spool.dropped
        fate = (
            f"kept in {self.spool.path} for next time"
            if self.spool.path
            else "lost, for want of --out or --state"
        )
        for courier in self.couriers:
            self.undelivered += courier.refused + waiting[courier.name]
            log.info("sent %s to %s", counted(courier.delivered, "alert"), courier.name)
            if left := waiting[courier.name]:
                log.warning("%s not sent to %s: %s", counted(left, "alert"), courier.name, fate)
