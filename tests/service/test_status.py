import time

from nidplug.alerts.policy import Policy
from nidplug.service.delivery import Delivery
from nidplug.service.monitoring.status import Status
from nidplug.service.sensors import Sensors
from nidplug.service.state.checkpoint import Checkpoint
from tests.support.logs import flows_of, row


def test_a_warning_comes_when_flows_stop_or_are_shed(scorer, tmp_path, warnings):
    sensors = Sensors(scorer, Policy(), Checkpoint(None), delivery := Delivery([]))
    status = Status(sensors, delivery)
    sensors.score(sensor := sensors.open("", "sensor"), [flows_of([row(ts=time.time())], tmp_path)])
    status.tell()
    assert warnings == []
    sensor.counts.shed += 7
    status.tell()
    assert "no flows" in warnings[0]
    assert "7 unclear flows" in warnings[1]
    sensors.score(sensors.open("", "late"), [flows_of([row()], tmp_path)])
    status.tell()
    assert warnings[2].startswith("flows from late are")
