"""Whether the service is doing its job."""

import time

from nidplug.base.text import counted
from nidplug.service.monitoring.vitals import SILENT_SECONDS
from nidplug.service.pipeline import Pipeline
from nidplug.sinks.remote.outbox import Outbox

STALLED_SECONDS = 60.0


def problems(pipeline: Pipeline, outbox: Outbox | None) -> list[str]:
    """Each is true now, and ends by itself when its cause does."""
    vitals, now, found = pipeline.vitals, time.monotonic(), []
    if now - vitals.ticked_at > STALLED_SECONDS:
        found.append(f"the loop has not turned for {now - vitals.ticked_at:,.0f} s")
    if now - vitals.fed_at > SILENT_SECONDS:
        found.append(f"no flows for {(now - vitals.fed_at) / 60:,.0f} min")
    else:
        found += vitals.late()
    if waiting := pipeline.waiting:
        found.append(f"an output can't be written, with {counted(waiting, 'alert')} waiting")
    if pipeline.checkpoint.failing:
        found.append("the checkpoint can't be written")
    found += (
        f"can't send to {courier.name}" for courier in (outbox.couriers if outbox else ()) if courier.down
    )
    return found
