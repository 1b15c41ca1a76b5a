"""Rolls findings up into incidents, one for each class and host, and gives out their alerts."""

import logging
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nidplug.alerts import news
from nidplug.alerts.alert import Alert
from nidplug.alerts.classes import LASTING_SECONDS, QUIET_SECONDS
from nidplug.alerts.counting import (
    LATE_SECONDS,
    MOST_EVENTS,
    MOST_PEERS,
    NOTICE_SECONDS,
    count_findings,
    may_notice,
    withdraw,
)
from nidplug.alerts.describe import describe
from nidplug.alerts.entries import entries_of
from nidplug.alerts.finding import MOST_EXHIBITS, Findings, Kind
from nidplug.alerts.ledger import DUE, TOLD, Ledger
from nidplug.alerts.migration import from_version_1
from nidplug.alerts.policy import WITHIN, Kinds, Policy
from nidplug.alerts.votes import Votes
from nidplug.base.arrays import string_buffers, strings
from nidplug.base.stored import Snapshot, Stored
from nidplug.counts import Counts
from nidplug.features.clocks import Clock
from nidplug.flows import Records

log = logging.getLogger(__name__)

_SWEEP_SECONDS = 600.0
_MOST_NEW_PEERS = 10  # in one notice
MOST_ENDED_LEADS = 10_000
_KEPT_SHARE = 0.85  # of the budget, after evicting
_NO_NAMES = strings([])


def _columns(findings: Findings, rulings: Records) -> tuple[Records, Records, Records]:
    records = np.ascontiguousarray(findings.flows.records)
    return rulings, entries_of(records, findings.scores, findings.earlier, findings.names), records


class Incidents:
    """One sensor's. Any cut of its findings into batches opens the same incidents, at the same findings.

    The exceptions are a table at its budget, and a flow that is logged over seven hours late.
    """

    version = 2

    def __init__(self, policy: Policy, counts: Counts, sensor: str = "", live: bool = True) -> None:
        """Unless `live`, an incident gives no alert until it ends or `updates` is called."""
        self._policy, self.counts, self._sensor, self._live = policy, counts, sensor, live
        self._ledger, self._votes, self._kinds = Ledger(), Votes(), Kinds()
        self._segments: dict[int, str] = {}
        self._measured: dict[int, dict[str, Sequence[Any]]] = {}
        """The judges' own evidence, by the incident's number."""
        self._exhibits: dict[int, list[Any]] = {}
        self._swept, self._warn_at = -math.inf, 1
        self._ended_leads: list[Alert] = []

    def add(self, findings: Findings) -> list[Alert]:
        """The alerts that these findings open, that they give a new server, and that they end."""
        if not len(findings):
            return []
        numbers = self._kinds.numbers(findings.kinds)[findings.codes]
        voted = self._votes.cast(findings.flows.records, self._kinds, numbers)
        rulings = self._policy.rule_on(findings, self._kinds, *voted, self.counts)
        counted = rulings["least"] > 0
        findings, rulings = findings.where(counted), rulings.compress(counted)

        flows, ledger = findings.flows, self._ledger
        columns = _columns(findings, rulings)
        texts = string_buffers(flows.uids), string_buffers(findings.names or _NO_NAMES)
        owners, events = np.empty(len(flows), np.int64), np.empty(MOST_EVENTS, np.int64)
        alerts: list[Alert] = []
        row = 0
        while row < len(flows):
            start, budget = row, self._policy.incident_bytes
            row, made = count_findings(
                ledger.for_kernel, columns, *texts, start, budget, self._live, owners, events
            )
            self._segments |= flows.segments
            for name, (values, wording) in findings.evidence.items():
                self._measure(owners[start:row], name, values[start:row], wording)
            for at in (
                () if findings.exhibits is None else start + np.flatnonzero(findings.exhibits[start:row])
            ):
                self._exhibit(int(owners[at]), findings.exhibits[at])  # type: ignore[index]
            for at in events[:made].tolist():
                is_open = ledger.incidents[at]["is_open"]
                alerts += [self._tell(at, _MOST_NEW_PEERS)] if is_open else self._last(np.array([at]))
            if not made and row < len(flows):
                alerts += self._make_room()
        return alerts

    def _measure(self, owners: NDArray[np.int64], name: str, values: NDArray[Any], wording: str) -> None:
        given = np.flatnonzero(~np.isnan(values))[::-1]
        latest = given[np.unique(owners[given], return_index=True)[1]]
        for owner, value in zip(owners[latest].tolist(), values[latest].tolist(), strict=True):
            self._measured.setdefault(owner, {})[name] = int(value) if value == int(value) else value, wording

    def _exhibit(self, owner: int, exhibit: Any) -> None:
        kept = self._exhibits.setdefault(owner, [])
        if len(kept) < MOST_EXHIBITS and exhibit not in kept:
            kept.append(exhibit)

    def withdraw(self, findings: Findings) -> None:
        """Takes their conversations out of the leads that have them."""
        if len(self._ledger.rows):
            as_leads = [kind._replace(is_lead=True) for kind in findings.kinds]
            numbers = self._kinds.numbers(as_leads)[findings.codes]
            rulings = self._policy.rule_on(
                findings, self._kinds, numbers, np.full(len(numbers), -1), Counts()
            )
            withdraw(self._ledger.for_kernel, *_columns(findings, rulings))

    def advance(self, clock: Clock) -> list[Alert]:
        """Ends the incidents that no flow can join any more, and tells of servers that the rate limit held back."""
        if clock.now // _SWEEP_SECONDS == self._swept or not len(rows := self._ledger.rows):
            return []
        self._swept = clock.now // _SWEEP_SECONDS
        longest_wait = (
            np.where(rows["lasts"] & rows["alerted"], LASTING_SECONDS, LATE_SECONDS) + QUIET_SECONDS
        )
        over = np.flatnonzero(rows["is_open"] & (clock.earliest - rows["last_ts"] > longest_wait))
        alerts = self._last(self._ledger.close(over)) if len(over) else []
        if self._live:
            due = rows["is_open"] & rows["told"] & (rows["due_peers"] > 0)
            for row in np.flatnonzero(due).tolist():
                if may_notice(float(rows["notices_until"][row]), clock.now):
                    alerts.append(self._tell(row, _MOST_NEW_PEERS))
        return alerts

    def updates(self, now: float | None = None) -> list[Alert]:
        """The present state of each alert that has changed. Without the wall clock's `now`, each may be the last."""
        if now is None:
            return list(self.last_states())
        rows = self._ledger.rows
        alerted = rows["is_open"] & rows["alerted"]
        milestones = news.milestones(rows, now)
        due = np.flatnonzero(alerted & rows["changed"] | milestones).tolist()
        return [self._tell(row, is_milestone=bool(milestones[row])) for row in due]

    def last_states(self) -> Iterator[Alert]:
        """Of the open alerts that have more to tell. Each is made when it is taken."""
        return self._tell_last(np.flatnonzero(self._ledger.rows["is_open"]))

    def leads(self) -> list[Alert]:
        """The incidents that have changed, and have their class's flows but not its evidence."""
        ended, self._ended_leads = self._ended_leads, []
        return ended + self._short_of_alerts(np.flatnonzero(self._ledger.rows["is_open"]))

    def _short_of_alerts(self, rows: NDArray[np.intp]) -> list[Alert]:
        table = self._ledger.incidents
        if not len(rows := rows[table["changed"][rows] & ~table["alerted"][rows]]):
            return []
        is_lead = table["flows"][rows] >= self._kinds.columns["least_flows"][table["kind"][rows]]
        rows = rows[is_lead & (table["role"][rows] != WITHIN)]
        table["changed"][rows] = False
        return [self._describe(row, ()) for row in rows.tolist()]

    def _describe(self, row: int, new_peers: Sequence[int], **flags: bool) -> Alert:
        incident = self._ledger.incidents[row]
        sensor = " ".join(filter(None, (self._sensor, self._segments.get(int(incident["segment"])))))
        measured = self._measured.get(int(incident["number"]), {})
        exhibits = self._exhibits.get(int(incident["number"]), [])
        return describe(
            self._ledger,
            row,
            self._kinds.all[incident["kind"]],
            sensor,
            measured,
            exhibits,
            new_peers,
            **flags,
        )

    def _last(self, rows: NDArray[np.intp]) -> list[Alert]:
        """The final states of these, which have ended."""
        self._ended_leads += self._short_of_alerts(rows)
        del self._ended_leads[:-MOST_ENDED_LEADS]
        return list(self._tell_last(rows))

    def _tell_last(self, rows: NDArray[np.intp]) -> Iterator[Alert]:
        """Those that have more to tell. Now no rate limit may hold a server back."""
        table = self._ledger.incidents
        has_more = table["alerted"][rows] & (table["has_news"][rows] | (table["due_peers"][rows] > 0))
        return (self._tell(row, MOST_PEERS, is_milestone=True) for row in rows[has_more].tolist())

    def _tell(self, row: int, most_new_peers: int = 0, is_milestone: bool = False) -> Alert:
        ledger, new_peers = self._ledger, []
        incident = ledger.incidents[row]
        if most_new_peers and incident["due_peers"]:
            due = [at for at in ledger.peers_of(row) if ledger.peers["notice"][at] == DUE]
            new_peers = due[:most_new_peers]
            ledger.peers["notice"][new_peers] = TOLD
            incident["due_peers"] -= len(new_peers)
            if incident["told"]:
                incident["notices_until"] = (
                    max(incident["notices_until"], incident["last_ts"]) + NOTICE_SECONDS
                )
        is_repeat = not (incident["changed"] or new_peers)
        alert = self._describe(
            row, new_peers if incident["told"] else (), is_milestone=is_milestone, is_repeat=is_repeat
        )
        incident["told"], incident["changed"] = True, False
        if alert.is_news:
            news.note_news(incident)
        return alert

    def _make_room(self) -> list[Alert]:
        alerts = self._evict() if self._ledger.held_bytes > self._policy.incident_bytes else []
        self._ledger.pack()
        rows = self._ledger.rows
        self._segments = {
            key: self._segments[key] for key in self._segments.keys() & set(rows["segment"].tolist())
        }
        numbers = set(rows["number"].tolist())
        self._measured = {key: self._measured[key] for key in self._measured.keys() & numbers}
        self._exhibits = {key: self._exhibits[key] for key in self._exhibits.keys() & numbers}
        return alerts

    def _evict(self) -> list[Alert]:
        """Low severity goes first. Within one: lone findings, then those that have alerted, and the rest last.

        Of those still short of an alert the newest go, so that some get there however many come round in turn.
        """
        ledger, counts = self._ledger, self.counts
        places = np.flatnonzero(ledger.rows["is_open"])
        alerted, flows, severity = (ledger.rows[name][places] for name in ("alerted", "flows", "severity"))
        has_had_time = np.arange(len(places)) < len(places) * 0.95 - 1
        is_lone = (flows == 1) & has_had_time
        stage = np.where(alerted, 1, np.where(is_lone, 0, 2))
        order = np.lexsort((np.where(alerted, ledger.rows["last_ts"][places], -places), stage, severity))
        evicted = ledger.close(places[order], int(self._policy.incident_bytes * _KEPT_SHARE))
        had_alerted = int(np.count_nonzero(ledger.rows["alerted"][evicted]))
        counts.evicted_alerts += had_alerted
        counts.evicted_unalerted += len(evicted) - had_alerted
        if self._live and (total := counts.evicted_alerts + counts.evicted_unalerted) >= self._warn_at:
            self._warn_at = 2 * total
            log.warning("%s", counts.evicted)
        return self._last(evicted)

    def snapshot(self) -> Snapshot:
        notes = {
            "kinds": self._kinds.all,
            "segments": list(self._segments.items()),
            "measured": list(self._measured.items()),
            "exhibits": list(self._exhibits.items()),
        }
        return Snapshot(self._ledger.tables() | self._votes.tables(), notes)

    def restore(self, stored: Stored) -> None:
        if stored.version == 1:
            self._ledger, self._votes, self._kinds = from_version_1(stored)
            return
        ledger, votes, notes = Ledger(), Votes(), stored.notes
        ledger.restore(stored)
        stored.fill(votes.tables())
        self._kinds = Kinds([Kind(*fields) for fields in notes["kinds"]])
        self._segments, self._measured = dict(notes["segments"]), dict(notes["measured"])
        self._exhibits = dict(notes.get("exhibits", ()))
        self._ledger, self._votes = ledger, votes
