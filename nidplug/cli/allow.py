"""`nidplug allow`."""

import logging
import math
import time
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, date, datetime
from pathlib import Path

import click

from nidplug.alerts.alert import Alert
from nidplug.alerts.allowlist import NAME, allowlist_of, allowlist_paths, read_allowlist
from nidplug.alerts.classes import class_named
from nidplug.alerts.covering import covering
from nidplug.alerts.narrowest import Entry, as_toml, narrowest
from nidplug.alerts.rules import Rule, moment, rule_of
from nidplug.base.text import counted, utc
from nidplug.cli.hunting import SETTINGS, opened
from nidplug.cli.options import PATH, with_settings
from nidplug.errors import InputError
from nidplug.history.incidents import by_ids
from nidplug.history.queries import History, usual_form
from nidplug.hunting import search
from nidplug.hunting.allowing import append_entries, hits_of, nameless_places
from nidplug.report.allow_table import entry_lines, standing
from nidplug.report.hunt_table import incident_lines
from nidplug.settings import Settings

log = logging.getLogger(__name__)

_DAYS, _MOST_ROWS = 90, 10


def _now(last_ts: float | None) -> float:
    """Expiry goes by the flows' own time, which is behind the clock in old logs, and may be ahead of it."""
    return max(time.time(), last_ts or 0)


def _expiry(incident: Alert, days: int | None, until: str | None) -> date | None:
    if until is None:
        return datetime.fromtimestamp(_now(incident.last_ts) + (days or _DAYS) * 86400, UTC).date()
    if until.lower() == "never":
        return None
    try:
        day = date.fromisoformat(until)
    except ValueError:
        raise InputError(f"--until: {until!r} is neither a date like 2027-06-30 nor never") from None
    if moment(day, is_end=True) < incident.last_ts:
        raise InputError(f"--until: the incident goes on past that, to {utc(incident.last_ts)} UTC")
    return day


def _part(incident: Alert, place: str) -> Alert:
    """With only the peers of this name or address: one incident may hold a false server and a true one."""
    peers = tuple(peer for peer in incident.peers if usual_form(place) in (peer.dst, peer.name))
    if not peers or "/" in incident.host:
        raise InputError(f"--to: {place!r} is not one of its servers: see nidplug show {incident.id}")
    proto = incident.proto if peers[0].dst_port == incident.peers[0].dst_port else None
    part = replace(incident, peers=peers, proto=proto, evidence=incident.evidence | {"hosts": len(peers)})
    return replace(part, dst=peers[0].dst, name=peers[0].name, dst_port=peers[0].dst_port)


def _lacking(entries: Sequence[Entry], incident: Alert, rules: Sequence[Rule]) -> list[Entry]:
    """Those that add something to the entries that haven't expired."""
    rules = [rule for rule in rules if rule.end >= min(_now(incident.last_ts), rule_of(entries[0]).end)]
    if covering(rules, incident):
        return []
    known = {replace(rule, end=math.inf) for rule in rules}
    return [entry for entry in entries if replace(rule_of(entry), end=math.inf) not in known]


def _print_others(history: History, incident: Alert, old: Sequence[Rule], new: Sequence[Rule]) -> None:
    ids = search.covered(history, [*old, *new]) - search.covered(history, old) - {incident.id}
    if not ids:
        print("It would have silenced nothing else in the history.")
        return
    others = sorted(by_ids(history, sorted(ids)), key=lambda one: -one.score)
    shown = f"; these are the first {_MOST_ROWS}" if len(others) > _MOST_ROWS else ""
    print(f"It would also have silenced {counted(len(others), 'other incident')}{shown}:\n")
    print(*incident_lines([search.row_of(history, one) for one in others[:_MOST_ROWS]]), sep="\n")


def _list(settings: Settings, inputs: tuple[Path, ...]) -> None:
    files = {path: read_allowlist(path, None) for path in allowlist_paths(settings)}
    if not (rules := [rule for some in files.values() for rule in some]):
        if not (files or settings.state_folder):
            raise InputError("give --allowlist, or the --state that holds one")
        print("The allowlist is empty.")
        return
    if not (inputs or settings.state_folder):
        print(*entry_lines(rules, None, _now(None)), sep="\n")
        log.info("give logs or --state to see each entry's hits")
        return
    with opened(settings, inputs, changes_state=True) as history:
        hits, now, first = hits_of(history, rules), _now(history.last_seen()), 1
        print(*entry_lines(rules, hits, now), sep="\n")
        for path, some in files.items():
            if some:
                log.info("entries %d to %d are in %s", first, first + len(some) - 1, path)
            first += len(some)
        if "stale" in (standing(rule, own, now) for rule, own in zip(rules, hits, strict=True)):
            log.info("a stale entry covers nothing in the history")


def _tell_where(settings: Settings, path: Path, count: int) -> None:
    added = f"added {'1 entry' if count == 1 else f'{count} entries'} to {path}"
    if settings.allowlist:
        log.info("%s. A service with that --allowlist takes it up within seconds", added)
    elif settings.state_folder:
        log.info("%s. Every command on that state reads it, and a running service within seconds", added)
    else:
        log.info("%s. To use it, give --allowlist %s", added, path)


@click.command()
@click.argument("prefix", required=False, metavar="ID")
@click.argument("inputs", nargs=-1, type=PATH, metavar="[LOGS]...")
@click.option("--to", metavar="PLACE", help="Only this name or address, of those that it goes to.")
@click.option("--comment", metavar="TEXT", help="Why. [default: what it is, and its id]")
@click.option("--days", type=click.IntRange(1, 36500), metavar="N", help=f"How long. [default: {_DAYS}]")
@click.option("--until", metavar="DATE", help="Its last day instead, in UTC; or never.")
@click.option("--dry-run", is_flag=True, help="Write nothing.")
@click.option("--list", "lists", is_flag=True, help="Show each entry with its hits instead.")
@with_settings(*SETTINGS)
def command(
    settings: Settings,
    prefix: str | None,
    inputs: tuple[Path, ...],
    to: str | None,
    comment: str | None,
    days: int | None,
    until: str | None,
    dry_run: bool,
    lists: bool,
) -> None:
    """Add the narrowest allowlist entry that covers an alert or lead.

    The ID, or its start, is looked for in LOGS, or else in --state. The entry goes to --allowlist; without that,
    to allowlist.toml in --state, which a running service takes up; with neither, to allowlist.toml here.
    """
    if lists:
        if to or comment or days or until or dry_run:
            raise click.UsageError("--list takes only logs and settings")
        _list(settings, (Path(prefix), *inputs) if prefix else ())
        return
    if prefix is None:
        raise click.UsageError("give an ID, or --list")
    if days and until:
        raise click.UsageError("give --days or --until, not both")
    path = settings.allowlist or (settings.state_folder or Path()) / NAME
    present = replace(settings, allowlist=path if path.exists() else None)
    old = allowlist_of(present)
    # With the allowlist that `hunt` had, or the ids might differ.
    with opened(present if settings.allowlist else settings, inputs, changes_state=True) as history:
        incident = search.incident_of(history, prefix)
        incident = _part(incident, to) if to else incident
        expiry = _expiry(incident, days, until)
        why = {"comment": comment or f"{incident.summary}, alert {incident.id}"}
        places = narrowest(incident, nameless_places(history, incident))
        entries = _lacking(
            [why | one | ({"until": expiry} if expiry else {}) for one in places], incident, old
        )
        if not entries:
            log.info("%s is allowed already, so nothing is added: see nidplug allow --list", incident.id)
            return
        new = [rule_of(entry) for entry in entries]
        if not dry_run:
            append_entries(path, entries)
        print(*map(as_toml, entries), sep="\n\n", end="\n\n")
        _print_others(history, incident, old, new)
        if (servers := len({peer.name or peer.dst for peer in incident.peers})) > 1 and class_named(
            incident.label
        ).lasts:
            log.warning("that covers all %d of its servers; --to allows only one", servers)
        if not incident.src:
            log.warning("it came from several sources, so the entry covers any source")
        if not all(rule.dst or rule.names or rule.exact_name for rule in new):
            log.warning("it went to more hosts than are kept, so the entry covers any destination")
        if dry_run:
            log.info("nothing is written to %s", path)
        else:
            _tell_where(settings, path, len(entries))
