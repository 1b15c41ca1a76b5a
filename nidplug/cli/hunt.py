"""`nidplug hunt`."""

import json
import logging
import re
import sys
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from ipaddress import ip_network
from pathlib import Path
from typing import Any

import click

from nidplug.alerts.allowlist import plain_label
from nidplug.alerts.classes import BEHAVIOURS, CLASSES
from nidplug.alerts.rules import moment
from nidplug.base.text import counted
from nidplug.cli.hunting import SETTINGS, allowlist_of, opened
from nidplug.cli.options import PATH, with_settings
from nidplug.errors import InputError
from nidplug.history.incidents import labels
from nidplug.history.queries import History
from nidplug.hunting import search
from nidplug.hunting.ranking import Clue, rank_hosts
from nidplug.report.hunt_table import host_lines, incident_lines
from nidplug.settings import Settings

log = logging.getLogger(__name__)

_TABLE_ROWS, _TABLE_HOSTS = 30, 5
_UNITS = {"m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}
_CSV_COLUMNS = (
    *(
        "id",
        "alerted",
        "score",
        "severity",
        "label",
        "behaviour",
        "sensor",
        "host",
        "src",
        "dst",
        "name",
        "dst_port",
    ),
    *(
        "flows",
        "hours",
        "period_seconds",
        "jitter",
        "sent_bytes",
        "sharing_hosts",
        "first_seen",
        "first_ts",
        "last_ts",
    ),
    "reasons",
)


def _time(text: str, option: str, history: History, is_end: bool = False) -> float:
    """A length of time counts back from the history's end, so that it means the same for old logs."""
    if ago := re.fullmatch(r"(\d+(?:\.\d+)?) ?([mhdw])", text):
        return (history.last_seen() or 0) - float(ago[1]) * _UNITS[ago[2]]
    try:
        return moment(float(text) if re.fullmatch(r"\d{9,}(\.\d+)?", text) else text, is_end)
    except ValueError:
        raise InputError(f"{option}: {text!r} is no time like 2027-01-31, 2027-01-31T09:00 or 12h") from None


def _require_kinds(kinds: Iterable[str], history: History) -> None:
    known = set(map(plain_label, (*CLASSES, *BEHAVIOURS, *labels(history))))
    for kind in kinds:
        if plain_label(kind) not in known:
            raise InputError(f"--class: {kind!r} is none of {', '.join(sorted(known))}")


def _write_csv(records: Iterable[dict[str, Any]], columns: Sequence[str]) -> None:
    import pyarrow as pa  # slow to import

    from nidplug.sinks.files.csv_text import csv_rows, inert

    def cell(value: Any) -> str | None:
        return None if value is None else "; ".join(value) if isinstance(value, tuple) else str(value)

    rows = list(records)
    table = pa.table(
        {name: inert(pa.array([cell(row[name]) for row in rows], pa.string())) for name in columns}
    )
    sys.stdout.buffer.writelines([",".join(columns).encode() + b"\n", csv_rows(table)])


def _write_tables(history: History, found: list[Clue], limit: int, only_hosts: bool) -> None:
    if not found:
        print("No alerts and no leads.")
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
@click.option("--host", "hosts", multiple=True, metavar="CIDR", help="Only about this address or network.")
@click.option("--class", "kinds", multiple=True, metavar="NAME", help="Only this class or behaviour.")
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
    only_hosts: bool,
    limit: int | None,
    as_json: bool,
    as_csv: bool,
    report: Path | None,
) -> None:
    """Rank what deserves a look, alerts and leads together.

    LOGS are as for `score`. Without them it reads --state, and doesn't disturb a service that is running.
    """
    if as_json and as_csv:
        raise click.UsageError("give --json or --csv, not both")
    try:
        networks = tuple(ip_network(host.strip(), strict=False) for some in hosts for host in some.split(","))
    except ValueError as error:
        raise InputError(f"--host: {error}") from None
    with opened(settings, inputs) as history:
        _require_kinds(kinds, history)
        wanted = search.Filter(
            _time(since, "--since", history) if since else search.Filter.since,
            _time(until, "--until", history, is_end=True) if until else search.Filter.until,
            networks,
            kinds,
            _time(new_since, "--new-since", history) if new_since else None,
            allowlist_of(settings),
        )
        found = search.clues(history, wanted)
        if report:
            from nidplug.cli.reporting import report_hunted  # slow to import

            shown = found[:limit]
            report_hunted(report, search.rows(history, shown), len(found) - len(shown), settings, inputs)
        if not (as_json or as_csv):
            _write_tables(history, found, limit or _TABLE_ROWS, only_hosts)
            return
        records = (
            map(asdict, rank_hosts(found)[:limit])
            if only_hosts
            else (row.to_json() for row in search.rows(history, found[:limit]))
        )
        if as_csv:
            _write_csv(
                records,
                ("host", "sensor", "score", "alerts", "leads", "behaviours") if only_hosts else _CSV_COLUMNS,
            )
        else:
            sys.stdout.writelines(json.dumps(record) + "\n" for record in records)
