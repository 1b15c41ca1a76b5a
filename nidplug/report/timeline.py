"""`score --report`: the incidents on one time axis."""

from collections.abc import Sequence
from pathlib import Path

from nidplug.alerts.alert import Alert
from nidplug.report.page import write_page


def write_timeline(path: Path, alerts: Sequence[Alert], flows: int) -> None:
    write_page(
        path,
        "timeline.html",
        alerts=alerts,
        flows=flows,
        start=min((alert.first_ts for alert in alerts), default=0),
        end=max((alert.last_ts for alert in alerts), default=0),
        has_several_sensors=len({alert.sensor for alert in alerts}) > 1,
    )
