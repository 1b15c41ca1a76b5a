"""Takes alerts to the outputs. One that fails stops neither detection nor the others."""

import io
import logging
from collections import Counter
from collections.abc import Sequence

from nidplug.alerts.alert import Alert
from nidplug.base.text import printable
from nidplug.errors import OutputError
from nidplug.sinks import Sink

log = logging.getLogger(__name__)

_MOST_WAITING = 100_000


class Delivery:
    """Written by the loop alone. Other threads may read its counts."""

    def __init__(self, sinks: Sequence[Sink], terminal: io.TextIOBase | None = None) -> None:
        self._sinks, self._terminal = sinks, terminal
        self._queues: list[list[Alert]] = [[] for _ in sinks]
        self.opened: Counter[tuple[str, str]] = Counter()
        """Incidents, by label and severity."""
        self.dropped = 0

    @property
    def waiting(self) -> int:
        """Alerts that a failing output has yet to take."""
        return sum(map(len, self._queues))

    def undelivered(self) -> list[Alert]:
        """Which output lacked one isn't told, since the settings may change. The others get a repeat."""
        return list(dict.fromkeys(alert for queue in self._queues for alert in queue))

    def deliver(self, alerts: Sequence[Alert], retry: bool = False) -> None:
        for sink, queue in zip(self._sinks, self._queues, strict=True):
            failing = bool(queue)
            queue += alerts
            try:
                # Not at every batch: writing all that waits again would become a busy service's main job.
                if queue and (retry or not failing):
                    sink.write(list(queue))
                    queue.clear()
            except OutputError as error:
                log.error(
                    "%s; %d alerts wait, and past %d they are dropped", error, len(queue), _MOST_WAITING
                )
            self.dropped += max(len(queue) - _MOST_WAITING, 0)
            del queue[_MOST_WAITING:]
        self.opened.update((alert.label, alert.severity) for alert in alerts if alert.is_new)
        if self._terminal:
            self._terminal.write(
                "".join(printable(alert.message) + "\n" for alert in alerts if alert.is_notice)
            )
