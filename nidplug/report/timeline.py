"""`score --report`: the incidents on one time axis."""

from collections.abc import Sequence
from pathlib import Path

from nidplug.alerts.alert import Alert
from nidplug.base.text import counted, utc
from nidplug.report.page import Html, table, tag, write_page


def _row(alert: Alert, start: float, seconds: float) -> list[Html]:
    left, width = (alert.first_ts - start) / seconds, (alert.last_ts - alert.first_ts) / seconds
    bar = tag("div", style=f"left: {left:.2%}; width: {width:.2%}")
    detail = f"{alert.severity}, score {alert.score:.2f}" + (
        f", {alert.technique}" if alert.technique else ""
    )
    return [
        tag("div", tag("div", bar, class_=f"track {alert.severity}"), tag("small", utc(alert.first_ts))),
        tag("div", tag("b", alert.label, class_=alert.severity), tag("br"), tag("small", detail)),
        tag("div", alert.src or "many", tag("br"), "→ ", alert.target, style="white-space: nowrap"),
        tag(
            "div",
            "; ".join(alert.reasons),
            tag("br"),
            tag("small", f"alert {alert.id}, flow {alert.uids[0]}"),
        ),
    ]


def write_timeline(path: Path, alerts: Sequence[Alert], flows: int) -> None:
    parts = [tag("p", f"{counted(len(alerts), 'alert')} in {counted(flows, 'flow')}.")]
    if alerts:
        start, end = min(alert.first_ts for alert in alerts), max(alert.last_ts for alert in alerts)
        parts.append(tag("p", f"The bars run from {utc(start)} to {utc(end)} UTC."))
        rows = (_row(alert, start, max(end - start, 1e-3)) for alert in alerts)
        parts.append(table(("When (UTC)", "What", "Hosts", "Why"), rows))
    write_page(path, "Incidents", *parts)
