"""Alerts as a table for a person, and for grep: each line of an alert starts with its id."""

import textwrap
from collections.abc import Iterator, Sequence

import click

from nidplug.alerts.alert import Alert
from nidplug.alerts.classes import SEVERITIES
from nidplug.base.text import utc
from nidplug.report.columns import WIDTH, lines, plain
from nidplug.report.hunt_table import ID_LENGTH

_HEADINGS = ("Id", "Start (UTC)", "Label", "Severity", "Score", "Source", "Target")
_COLOURS = {"medium": "yellow", "high": "red", "critical": "bright_red"}
_ROW_STYLES = {name: click.style("{}", _COLOURS.get(name), bold=True) for name in SEVERITIES}
_ID_STYLE = click.style("{}", dim=True)
_INDENT = " " * 3
_ROOM = WIDTH - ID_LENGTH - len(_INDENT)


def _cells(alert: Alert) -> tuple[str, ...]:
    return (
        alert.id[:ID_LENGTH],
        utc(alert.first_ts),
        alert.label,
        alert.severity,
        f"{alert.score:.2f}",
        alert.src or "many",
        alert.name or alert.target,
    )


def _details(alert: Alert, row: str) -> list[str]:
    """What its row had no room for, then its reasons. A line ends between two of them where it can."""
    facts = {alert.label: "", alert.src or "many": "from ", alert.target: "to "}
    lacking = [word + fact for fact, word in facts.items() if f" {plain(fact)} " not in f"{row} "]
    found: list[str] = []
    for phrase in map(plain, (*lacking, *alert.reasons)):
        if found and len(longer := f"{found[-1]}; {phrase}") <= _ROOM:
            found[-1] = longer
        else:
            found += (
                [phrase] if len(phrase) <= _ROOM else textwrap.wrap(phrase, _ROOM, break_on_hyphens=False)
            )
    return found


def alert_lines(alerts: Sequence[Alert]) -> Iterator[str]:
    """With colours, which `click.echo` drops off a terminal."""
    if not alerts:
        yield "No alerts."
        return
    rows = lines(_HEADINGS, map(_cells, alerts), ("Label", "Source", "Target"))
    yield next(rows)
    for alert, row in zip(alerts, rows, strict=True):
        yield _ROW_STYLES[alert.severity].format(row)
        start = _ID_STYLE.format(row[:ID_LENGTH]) + _INDENT
        for line in _details(alert, row):
            yield start + line
