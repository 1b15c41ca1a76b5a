"""A line now and then that shows the service is working, and a warning when it isn't."""

import logging

from nidplug.base.text import counted
from nidplug.service.pipeline import Pipeline

log = logging.getLogger(__name__)

STATUS_SECONDS = 300.0


class Status:
    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline = pipeline
        self._told = (0, 0, 0, 0, 0)

    def tell(self) -> None:
        """Of the time since the last call."""
        pipeline = self._pipeline
        evictions = pipeline.vitals.evictions
        totals = (pipeline.flows, pipeline.alerts, pipeline.reading.skipped, evictions, pipeline.budget.shed)
        flows, alerts, skipped, evicted, shed = (
            now - then for now, then in zip(totals, self._told, strict=True)
        )
        self._told, period = totals, f"in the last {STATUS_SECONDS / 60:.0f} min"
        if flows:
            troubles = f"{skipped:,} places skipped, {evicted:,} evictions"
            log.info(f"{period}: {counted(flows, 'flow')}, {counted(alerts, 'alert')}, {troubles}")
            for problem in pipeline.vitals.late():
                log.warning("%s", problem)
        else:
            log.warning(f"no flows {period}: is the sensor running?")
        if shed:
            log.warning(f"the GLT was over its budget, so the screen decided {counted(shed, 'unclear flow')}")
