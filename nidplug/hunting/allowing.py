"""Adds entries to an allowlist's file, and finds what each entry covers in a history."""

import fcntl
import os
import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from nidplug.alerts.alert import Alert
from nidplug.alerts.covering import matches, reaches_of_incident
from nidplug.alerts.narrowest import Entry, as_toml
from nidplug.alerts.rules import Rule
from nidplug.base.files import append_whole, give_to_folders_owner
from nidplug.errors import InputError, OutputError
from nidplug.history.incidents import by_ids, reaches_of
from nidplug.history.queries import History


def append_entries(path: Path, entries: Sequence[Entry]) -> None:
    """In place, which keeps the user's text, and the file's mode, owner, links and mounts."""
    try:
        is_new = not path.exists()
        path.parent.mkdir(parents=True, exist_ok=True)
        with open(path, "a+b", buffering=0, opener=lambda name, flags: os.open(name, flags, 0o644)) as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            if is_new:
                give_to_folders_owner(path)
            file.seek(0)
            old = file.readall()
            gap = "" if not old else "\n" if old.endswith(b"\n") else "\n\n"
            text = gap + "\n\n".join(map(as_toml, entries)) + "\n"
            new = (text.replace("\n", "\r\n") if b"\r\n" in old else text).encode()
            tomllib.loads((old + new).decode("utf-8-sig"))
            append_whole(file, new)
            os.fsync(file.fileno())
    except OSError as error:
        raise OutputError(f"can't add to {path}: {error.strerror}") from error
    except ValueError as error:
        raise InputError(f"can't add to {path}: start each of its entries with [[allow]]: {error}") from error


def nameless_places(history: History, incident: Alert) -> set[tuple[str, int | None]]:
    """Its peers that its source has also reached with no name known, as when a lookup was missed."""
    query = """SELECT destinations.name, port FROM conversations
    JOIN destinations ON destinations.id = destination
    WHERE host IN (SELECT id FROM hosts WHERE address = :host) AND destinations.name = :dst"""
    servers = {peer.dst for peer in incident.peers if peer.name}
    return {
        (dst, port)
        for server in servers
        for dst, port in history.rows(query, {"host": incident.src, "dst": server})
    }


class Hits(NamedTuple):
    """What one entry silenced, or would have."""

    incidents: int
    flows: int
    last_ts: float | None


def _flows(rule: Rule, incident: Alert) -> int:
    [are_met] = matches([rule], reaches_of_incident(incident), is_whole=False).tolist()
    if all(are_met):
        return incident.flows
    return sum(peer.flows for peer, is_met in zip(incident.peers, are_met, strict=False) if is_met)


def hits_of(history: History, rules: Sequence[Rule]) -> list[Hits]:
    """An incident counts for each entry that covers any of it."""
    reaches, found = reaches_of(history), []
    for rule, are_met in zip(rules, matches(rules, reaches, is_whole=False), strict=True):
        incidents = by_ids(history, list({reaches[at][0] for at in are_met.nonzero()[0].tolist()}))
        flows = sum(_flows(rule, incident) for incident in incidents)
        found.append(Hits(len(incidents), flows, max((one.last_ts for one in incidents), default=None)))
    return found
