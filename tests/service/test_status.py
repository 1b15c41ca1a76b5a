import time

from nidplug.alerts.site import Site
from nidplug.service.pipeline import Pipeline

from nidplug.service.monitoring.status import Status
from nidplug.service.state.checkpoint import Checkpoint
from tests.support.logs import flows_of, row


def test_a_warning_comes_when_flows_stop_or_are_shed(scorer, tmp_path, warnings):
    pipeline = Pipeline(scorer, Site(), [], Checkpoint(None))
    status = Status(pipeline)
    pipeline.score(pipeline.detector("sensor"), [flows_of([row(ts=time.time())], tmp_path)])
    status.tell()
    assert warnings == []
    pipeline.budget.shed += 7
    status.tell()
    assert "no flows" in warnings[0]
    assert "7 unclear flows" in warnings[1]
    pipeline.score(pipeline.detector("late"), [flows_of([row()], tmp_path)])
    status.tell()
    assert warnings[2].startswith("flows from late are")
