"""Alerts as a table for a person."""

from collections.abc import Sequence

from nidplug.alerts.alert import Alert
from nidplug.base.text import printable, utc

_HEADINGS = ("Start (UTC)", "Label", "Severity", "Score", "Source", "Target", "Why")
_COLOURS = {"low": "dim", "medium": "yellow", "high": "red", "critical": "bold red"}
_MOST_DRAWN = 500  # rich lays out about a thousand rows a second


def _cells(alert: Alert) -> tuple[str, ...]:
    cells = (
        utc(alert.first_ts),
        alert.label,
        alert.severity,
        f"{alert.score:.2f}",
        alert.src or "many",
        alert.target,
        "; ".join(alert.reasons),
    )
    return tuple(map(printable, cells))


def print_table(alerts: Sequence[Alert], to_terminal: bool) -> None:
    """Off a terminal, each alert is one line that is never wrapped or cut, for grep."""
    if not alerts:
        print("No alerts.")
        return
    rows = [_cells(alert) for alert in alerts]
    if not to_terminal or len(rows) > _MOST_DRAWN:
        widths = [max(map(len, column)) for column in zip(_HEADINGS, *rows, strict=True)]
        for row in (_HEADINGS, *rows):
            print("  ".join(map(str.ljust, row, widths)).rstrip())
        return

    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    table = Table(
        *(Column(heading, overflow="fold") for heading in ("Start (UTC)", "Alert", "Hosts", "Why")), box=None
    )
    for start, label, severity, score, source, target, why in rows:
        what = Text.assemble((label, "bold"), "\n", (severity, _COLOURS[severity]), f", {score}")
        table.add_row(start.replace(" ", "\n"), what, Text(f"{source}\n> {target}"), Text(why + "\n"))
    for column in table.columns[:3]:
        column.no_wrap = True
    Console().print(table)
