"""A line now and then that shows the service is working, and a warning when it isn't."""

import logging

from nidplug.base.text import counted
from nidplug.counts import Counts
from nidplug.service.delivery import Delivery
from nidplug.service.sensors import Sensors

log = logging.getLogger(__name__)

STATUS_SECONDS = 300.0


class Status:
    def __init__(self, sensors: Sensors, delivery: Delivery) -> None:
        self._sensors, self._delivery = sensors, delivery
        self._told = Counts(), 0, 0

    def tell(self) -> None:
        """Of the time since the last call."""
        now = self._sensors.counts, self._delivery.opened.total(), self._sensors.reading.skipped
        counts, alerts, skipped = now[0] - self._told[0], now[1] - self._told[1], now[2] - self._told[2]
        self._told, period = now, f"in the last {STATUS_SECONDS / 60:.0f} min"
        if counts.flows:
            troubles = f"{skipped:,} places skipped, {counts.evictions:,} evictions"
            log.info(f"{period}: {counted(counts.flows, 'flow')}, {counted(alerts, 'alert')}, {troubles}")
            for problem in self._sensors.vitals.late():
                log.warning("%s", problem)
        else:
            log.warning(f"no flows {period}: is the sensor running?")
        if counts.shed:
            log.warning(
                f"the GLT was over its budget, so the screen decided {counted(counts.shed, 'unclear flow')}"
            )
        if counts.evicted:
            log.warning(f"{period}: {counts.evicted}")
