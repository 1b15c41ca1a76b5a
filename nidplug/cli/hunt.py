"""`nidplug hunt`."""

import logging
import sys
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from itertools import islice
from pathlib import Path
from typing import Any

import click

from nidplug.alerts.allowlist import allowlist_of
from nidplug.base.json_out import to_text
from nidplug.base.memory import seldom_collected
from nidplug.base.text import counted
from nidplug.cli.hunting import SETTINGS, opened
from nidplug.cli.options import PATH, with_settings
from nidplug.history.queries import History
from nidplug.hunting import search
from nidplug.hunting.question import Question, parse_hosts
from nidplug.hunting.ranking import Clue, rank_hosts
from nidplug.hunting.tables import HOST_COLUMNS, INCIDENT_COLUMNS
from nidplug.report.hunt_table import host_lines, incident_lines
from nidplug.settings import Settings
from nidplug.sinks.outputs import with_own_traffic

log = logging.getLogger(__name__)

_TABLE_ROWS, _TABLE_HOSTS = 30, 5
_CSV_ROWS = 2000  # at once


def _write_csv(records: Iterator[dict[str, Any]], columns: Sequence[str]) -> None:
    import pyarrow as pa  # slow to import

    from nidplug.sinks.files.csv_text import csv_rows, inert

    def cell(value: Any) -> str | None:
        return None if value is None else "; ".join(value) if isinstance(value, tuple) else str(value)

    blocks = []
    while rows := list(islice(records, _CSV_ROWS)):
        cells = {name: inert(pa.array([cell(row[name]) for row in rows], pa.string())) for name in columns}
        blocks.append(pa.record_batch(cells))
    table = pa.Table.from_batches(blocks, pa.schema(dict.fromkeys(columns, pa.string())))
    sys.stdout.buffer.writelines([",".join(columns).encode() + b"\n", csv_rows(table)])


def _write_tables(
    history: History, found: list[Clue], limit: int, only_hosts: bool, is_filtered: bool
) -> None:
    if not found:
        print("No alert or lead passes these filters." if is_filtered else "No alerts and no leads.")
        return
    hosts = rank_hosts(found)
    if only_hosts:
        print(*host_lines(hosts[:limit]), sep="\n")
        return
    print(*incident_lines(list(search.rows(history, found[:limit]))), sep="\n")
    if len(hosts) > 1:
        print("", *host_lines(hosts[:_TABLE_HOSTS]), sep="\n")
    alerts = sum(clue.alerted for clue in found)
    shown = f"; these are the first {limit:,}" if len(found) > limit else ""
    log.info(
        f"{counted(alerts, 'alert')} (!) and {counted(len(found) - alerts, 'lead')} on {counted(len(hosts), 'host')}"
        f"{shown}. Next: nidplug show ID"
    )


@click.command()
@click.argument("inputs", nargs=-1, type=PATH, metavar="[LOGS]...")
@click.option(
    "--since", metavar="TIME", help="A date, a time in UTC, or how long before the end: 90m, 12h, 7d."
)
@click.option("--until", metavar="TIME", help="Likewise.")
@click.option("--new-since", metavar="TIME", help="Only destinations that were first seen then or later.")
@click.option(
    "--host", "hosts", multiple=True, metavar="CIDR", help="Only with this address or network at an end."
)
@click.option("--class", "kinds", multiple=True, metavar="NAME", help="Only this class or behaviour.")
@click.option("--marked", is_flag=True, help="Also those that are marked false.")
@click.option("--hosts", "only_hosts", is_flag=True, help="Rank the hosts instead.")
@click.option(
    "--limit", type=click.IntRange(1), metavar="N", help="The most rows. [default: 30 in a table, else all]"
)
@click.option("--json", "as_json", is_flag=True, help="One object a line.")
@click.option("--csv", "as_csv", is_flag=True, help="With a header row.")
@click.option("--report", type=PATH, metavar="FILE", help="Also write them as one HTML page.")
@with_settings(*SETTINGS)
def command(
    settings: Settings,
    inputs: tuple[Path, ...],
    since: str | None,
    until: str | None,
    new_since: str | None,
    hosts: tuple[str, ...],
    kinds: tuple[str, ...],
    marked: bool,
    only_hosts: bool,
    limit: int | None,
    as_json: bool,
    as_csv: bool,
    report: Path | None,
) -> None:
    """Rank what deserves a look, alerts and leads together.

    LOGS are as for `score`. Without them it reads --state, and doesn't disturb a service that is running.
    It sends destinations nothing: they only tell it which traffic is nidplug's own.
    """
    if as_json and as_csv:
        raise click.UsageError("give --json or --csv, not both")
    question = Question(since, until, new_since, parse_hosts(hosts), kinds)
    with opened(settings, inputs, is_brief=True) as history, seldom_collected():
        allowlist = with_own_traffic(allowlist_of(settings), settings)
        found = question.answer(history, allowlist, None if marked else settings.state_folder)
        if report:
            from nidplug.cli.reporting import report_hunted  # slow to import

            shown = found[:limit]
            report_hunted(report, search.rows(history, shown), len(found) - len(shown), settings, inputs)
        if not (as_json or as_csv):
            _write_tables(history, found, limit or _TABLE_ROWS, only_hosts, question != Question())
            return
        records = (
            map(asdict, rank_hosts(found)[:limit])
            if only_hosts
            else (row.to_json() for row in search.rows(history, found[:limit]))
        )
        if as_csv:
            _write_csv(records, list(HOST_COLUMNS if only_hosts else INCIDENT_COLUMNS))
        else:
            sys.stdout.writelines(to_text(record) + "\n" for record in records)
