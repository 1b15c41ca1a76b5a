"""Whether the service is doing its job."""

import time
from dataclasses import dataclass
from typing import TYPE_CHECKING

from nidplug.base.text import counted
from nidplug.service.delivery import Delivery
from nidplug.service.monitoring.vitals import SILENT_SECONDS
from nidplug.service.sensors import Sensors
from nidplug.service.state.checkpoint import Checkpoint

if TYPE_CHECKING:
    from nidplug.sinks.remote.outbox import Outbox

STALLED_SECONDS = 60.0


@dataclass(frozen=True)
class Health:
    sensors: Sensors
    delivery: Delivery
    checkpoint: Checkpoint
    outbox: "Outbox | None" = None

    def problems(self) -> list[str]:
        """Each is true now, and ends by itself when its cause does."""
        vitals, now, found = self.sensors.vitals, time.monotonic(), []
        if now - vitals.ticked_at > STALLED_SECONDS:
            found.append(f"the loop has not turned for {now - vitals.ticked_at:,.0f} s")
        if now - vitals.fed_at > SILENT_SECONDS:
            found.append(f"no flows for {(now - vitals.fed_at) / 60:,.0f} min")
        else:
            found += vitals.late()
        if waiting := self.delivery.waiting:
            found.append(f"an output can't be written, with {counted(waiting, 'alert')} waiting")
        if self.checkpoint.failing:
            found.append("the checkpoint can't be written")
        if self.sensors.history and self.sensors.history.failing:
            found.append("the history can't be written")
        couriers = self.outbox.couriers if self.outbox else []
        return found + [f"can't send to {courier.name}" for courier in couriers if courier.down]
