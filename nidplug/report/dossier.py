"""What `show` says of an incident, a host, a destination or a conversation."""

import statistics
import textwrap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from nidplug.alerts.alert import ALERT, ALLOWED, Alert, endpoint
from nidplug.alerts.classes import class_named
from nidplug.alerts.covering import covering, matches, reaches_of_incident
from nidplug.alerts.doubts import words_of
from nidplug.alerts.reasons import span, volume
from nidplug.alerts.rules import Rule
from nidplug.base.text import counted, printable, utc
from nidplug.errors import InputError
from nidplug.flows import PROTOCOLS
from nidplug.history.incidents import by_ids, ids_about
from nidplug.history.queries import History, Row
from nidplug.hunting.filters import filters_of
from nidplug.hunting.search import Row as Hunted
from nidplug.hunting.search import row_of
from nidplug.names.table import Names
from nidplug.names.words import standing_words
from nidplug.report import sketch
from nidplug.report.columns import WIDTH, brief_count, brief_time, lines
from nidplug.report.hunt_table import ID_LENGTH, incident_lines

Lines = Iterator[str]
_MOST_ROWS, _MOST_CONVERSATIONS = 8, 15
_USUAL_DAYS = 7
_STATUS = {ALERT: "Alert", ALLOWED: "Allowlisted"}


def _wrapped(text: str, first: str = "  ") -> Lines:
    yield from textwrap.wrap(
        printable(text),
        WIDTH,
        break_on_hyphens=False,
        initial_indent=first,
        subsequent_indent=" " * len(first),
    )


def _section(title: str, body: Iterable[str], total: int = 0, shown: int = _MOST_ROWS) -> Lines:
    if body := list(body):
        yield from ("", printable(title), *body)
        if total > shown:
            yield f"... and {total - shown:,} more"


def _service(row: Row) -> str:
    return "several" if row["port"] is None else f"{row['port']}/{PROTOCOLS.get(row['proto'], row['proto'])}"


def _plots(incident: Alert) -> Lines:
    points = incident.points
    if len(ports := [(point.ts, point.port) for point in points if point.port is not None]) > 2:
        hosts = [(point.ts, point.host & 255) for point in points if point.host is not None]
        by_port = incident.evidence.get("ports", 1) >= incident.evidence.get("hosts", 1)
        title = "Ports" if by_port else "Targets, by the last byte of their addresses"
        yield from _section(title, sketch.scatter(ports if by_port else hosts, "{:.0f}".format))
    if len(gaps := [(point.ts, point.gap) for point in points if point.gap]) > 2:
        yield from _section("Gaps between its flows", sketch.scatter(gaps, brief_time))
    if len(sizes := [(point.ts, point.size) for point in points if point.size]) > 2:
        yield from _section("Bytes in each", sketch.scatter(sizes, brief_count))


def _may_hold(sweep: Alert, host: str, conversations: Sequence[Row]) -> bool:
    """Whether these may be among the targets that it doesn't list. With none, they may have been folded."""
    unlisted = sweep.targets[-1]
    fits = (
        unlisted.port in (None, row["port"])
        and row["first_seen"] <= sweep.last_ts
        and row["last_seen"] >= sweep.first_ts - 1
        for row in conversations
    )
    return sweep.src == host and unlisted.dst is None and (any(fits) or not conversations)


@dataclass(frozen=True)
class Dossier:
    history: History
    names: Names
    allowlist: Sequence[Rule] = ()
    marks: Mapping[str, str] = field(default_factory=dict)
    """By id: what an analyst has said of it."""

    def _incidents(self, title: str, ids: Sequence[str]) -> Lines:
        rows = [row_of(self.history, one) for one in by_ids(self.history, ids[:_MOST_ROWS])]
        return _section(title, incident_lines(rows) if rows else (), len(ids))

    def _allowed(self, incident: Alert) -> Lines:
        rules = {number: self.allowlist[number - 1] for number in covering(self.allowlist, incident)}
        if numbers := [str(number) for number, rule in rules.items() if not rule.is_own]:
            yield from _wrapped(f"it is covered by the allowlist's entry number {', '.join(numbers)}", "  - ")
        for what in dict.fromkeys(rule.comment for rule in rules.values() if rule.is_own):
            yield from _wrapped(f"it raises nothing, since these are {what}", "  - ")
        if incident.status == ALLOWED and not rules:
            yield "  - the allowlist covered it; give --allowlist to see by which entry,"
            yield "    or the destinations to see whether it is nidplug's own traffic"

    def _entry(self, at: int) -> str:
        return "own" if self.allowlist[at].is_own else f"entry {at + 1}"

    def _standing(self, place: str, address: str | None) -> str:
        return "; ".join(standing_words(self.names, place, address))

    def _usual(self, host: str, until: float, began: float = 0) -> Lines:
        """What an incident did is not usual, so the hours since it `began` count only if there are no others."""
        if not (recent := self.history.hours(host, since=until - _USUAL_DAYS * 86400, until=until)):
            return
        before = [hour for hour in recent if hour["start"] + 3600 <= began]
        hours, when = before or recent, " before this" if before else ""
        middle = {
            name: statistics.median(hour[name] for hour in hours)
            for name in ("flows", "destinations", "sent")
        }
        yield from _wrapped(
            f"In {counted(len(hours), 'active hour')}{when}, the usual one has "
            f"{counted(round(middle['flows']), 'flow')} to "
            f"{counted(round(middle['destinations']), 'destination')}, and sends {volume(middle['sent'])}. "
            f"The most that it sent in one is {volume(max(hour['sent'] for hour in hours))}."
        )
        for name in ("flows", "sent"):
            counts = [(hour["start"], hour[name]) for hour in recent]
            bar, axis = sketch.strip(counts, recent[0]["start"], recent[-1]["start"] + 3600, name)
            yield bar
        yield axis

    def _course(self, host: str, to: str) -> Lines:
        """Over the whole history, so that what is new or nightly shows as such."""
        if (
            (hours := self.history.hours(host, to))
            and (whole := self.history.span())
            and whole[1] - whole[0] > 3600
        ):
            flows = [(hour["start"], hour["flows"]) for hour in hours]
            days = counted(len({hour["start"] // 86400 for hour in hours}), "day")
            yield from _section(f"When this host went there: on {days}", sketch.strip(flows, *whole, "flows"))

    def _talkers(
        self, title: str, place: str, but: str | None = None, its_sensor: str | None = None
    ) -> Lines:
        talkers = self.history.talkers(place, _MOST_ROWS + 1)
        sensors = [f"{row['sensor']} {row['segment']}".strip() for row in talkers]
        rows = [
            (
                row["src"],
                sensor if len({*sensors, its_sensor or sensor}) > 1 else "",
                "" if row["name"] == place else row["name"] or "several",
                _service(row),
                utc(row["first_seen"])[:16],
                utc(row["last_seen"])[:16],
            )
            for row, sensor in zip(talkers, sensors, strict=True)
            if row["src"] != but or its_sensor not in (None, sensor)
        ][:_MOST_ROWS]
        table = (
            lines(("Host", "Sensor", "As", "Port", "First", "Last"), rows, ("Host", "Sensor", "As"))
            if rows
            else ["  Nobody."]
        )
        return _section(title, table, talkers[0]["of"] - (but is not None)) if talkers else iter(())

    def _software(self, conversations: Iterable[Row]) -> Lines:
        for key, title in (("agent", "agent or issuer"), ("fingerprint", "TLS fingerprint")):
            for text in list(dict.fromkeys(filter(None, (row[key] for row in conversations))))[:3]:
                yield from _wrapped(f"{title}: {text}")

    def _ends(self, row: Hunted) -> Lines:
        one = row.incident
        callers = [(address, f"{flows:,}") for address, flows in one.callers[:_MOST_ROWS]]
        title = f"Sources: the busiest of the first {len(one.callers)}"
        table = lines(("Address", "Flows"), callers, right=("Flows",)) if callers else ()
        yield from _section(title, table, int(one.evidence.get("sources", 0)))
        firsts = {other.peer: utc(other.first_seen)[:16] for other in row.others}
        firsts |= {one.peers[0]: utc(row.first_seen)[:16]} if firsts else {}
        entries = matches(self.allowlist, reaches_of_incident(one)).T
        peers = [
            (
                *(
                    peer.dst,
                    peer.name or "",
                    str(peer.dst_port or ""),
                    f"{peer.flows:,}",
                    firsts.get(peer, ""),
                ),
                self._entry(int(met.argmax())) if met.any() else "",
            )
            for peer, met in zip(one.peers, entries, strict=False)
        ]
        table = lines(
            ("Address", "Name", "Port", "Flows", "First seen", "Allowed"), peers, ("Name",), ("Flows",)
        )
        yield from _section("Peers", table, int(one.evidence.get("hosts", 0)), len(peers))

    def incident(self, incident: Alert) -> Lines:
        row, host, place = row_of(self.history, incident), incident.host, incident.name or incident.dst
        technique = f", {incident.technique}" if incident.technique else ""
        yield printable(
            f"{_STATUS.get(incident.status, 'Lead')} {incident.id}: {incident.label}, {incident.behaviour}{technique}"
        )
        yield from _wrapped(
            f"{incident.src or 'many sources'} to {host if '/' in host else incident.target}", ""
        )
        times = f"{utc(incident.first_ts)} to {utc(incident.last_ts)} UTC"
        yield f"{times}; score {incident.score:.2f}, {incident.severity}"
        yield from _wrapped(f"by {incident.model}, on {incident.sensor}", "")
        if mark := self.marks.get(incident.id):
            yield from _wrapped(mark, "")
        why = [line for reason in incident.reasons for line in _wrapped(reason, "  - ")]
        yield from _section("Why", [*why, *self._allowed(incident)])
        yield from _plots(incident)
        yield from _section(
            "Names that it asked for", (line for name in incident.examples[:5] for line in _wrapped(name))
        )
        yield from self._ends(row)
        if place:
            own = (
                self.history.conversations(incident.src, place, incident.first_ts, incident.last_ts + 1)
                if incident.src
                else []
            )
            address = None if incident.is_of_lookups or any(one["proxied"] for one in own) else incident.dst
            known = f"{self._standing(place, address)}; first seen {utc(row.first_seen)[:16]}"
            if (whole := self.history.span()) and row.first_seen < whole[0] + 3600:
                known += ", which is when the history begins"
            totals = [sum(one[name] for one in own) for name in ("sent", "received", "failed")]
            amounts = f"{volume(totals[0])} sent and {volume(totals[1])} received; {totals[2]:,} flows failed"
            body = [
                *_wrapped(known),
                *(_wrapped(amounts) if own and not class_named(incident.label).spreads else ()),
                *self._software(own),
            ]
            yield from _section(f"About {place}"[:WIDTH], body)
            if incident.src:
                yield from self._course(incident.src, place)
            yield from self._talkers("Who else talks to it", place, incident.src, incident.sensor)
        yield from _section(f"Usual for {host}", self._usual(host, incident.last_ts + 1, incident.first_ts))
        own_ids = dict.fromkeys(ids_about(self.history, host))
        yield from self._incidents(
            "Its other alerts and leads", [one for one in own_ids if one != incident.id]
        )
        if place and place != host:
            others = [one for one in ids_about(self.history, place) if one not in own_ids]
            yield from self._incidents("Other hosts' alerts and leads there", others)
        filters = (
            line for tool, text in filters_of(incident).items() for line in (f"  # {tool}", f"  {text}")
        )
        yield from _section("Filters", filters)
        if incident.status != ALLOWED:
            yield from ("", f"If it is ordinary: nidplug allow {incident.id[:ID_LENGTH]}")

    def place(self, what: str) -> Lines:
        """An address or a name, as a host and as a destination."""
        conversations = self.history.conversations(what, most=_MOST_CONVERSATIONS)
        known, incidents = (
            self.history.destination(what),
            list(self._incidents("Alerts and leads", ids_about(self.history, what))),
        )
        if not (conversations or known or incidents):
            similar = self.history.names_under(what, _MOST_CONVERSATIONS)
            if not similar:
                raise InputError(
                    f"the history knows nothing of {what!r}: give an id, an address or a name. "
                    "Most targets of a sweep are not kept, and a running service's last minute may be missing"
                )
            yield from _wrapped(f"{what} itself was never reached; {self._standing(what, None)}", "")
            yield from _section("Names under it", (line for name in similar for line in _wrapped(name)))
            return
        yield from _wrapped(f"{what}: {self._standing(what, None)}", "")
        if known:
            times = f"first on {utc(known['first_seen'])[:16]} and last on {utc(known['last_seen'])[:16]} UTC"
            yield f"Reached by {counted(known['hosts'], 'inside host')}, {times}"
        yield from incidents or ("", "No alert or lead is about it.")
        if conversations and (whole := self.history.span()):
            yield from _section("Usual for it", self._usual(what, self.history.last_seen(what) or whole[1]))
            rows = [
                (
                    row["name"] or "(folded)",
                    _service(row),
                    *map(brief_count, (row[key] for key in ("flows", "sent", "received"))),
                    str(row["hours"]),
                    utc(row["first_seen"])[5:16],
                )
                for row in conversations
            ]
            headings = "Destination", "Port", "Flows", "Out", "In", "Hours", "First"
            table = lines(headings, rows, headings[:1], headings[2:6])
            yield from _section(
                "What it talked to, busiest first", table, conversations[0]["of"], _MOST_CONVERSATIONS
            )
            yield from ("", f"For one of these: nidplug show {what} --to DESTINATION")
        yield from self._talkers("Who talks to it", what)

    def _why_not(self, row: Row) -> Lines:
        score = f"the flow model's highest score was {row['score'] / 100:.2f}"
        doubt = words_of(row["flow_doubt"])
        yield from _wrapped(score + (f"; it found the flows odd, but {doubt}" if doubt else ""), "  - ")
        belief = f" (the model gave it {row['belief'] / 100:.2f})" if row["belief"] else ""
        doubt = words_of(row["beacon_doubt"])
        if doubt or not belief:
            doubt = doubt or ("it is not from an inside host" if row["src"] == "outside" else None)
            doubt = (
                doubt or "its rhythm was never judged, which takes nine TCP or UDP calls over five minutes"
            )
            yield from _wrapped(f"it is no beacon, since {doubt}{belief}", "  - ")
        doubt = words_of(row["upload_doubt"]) or f"it sent {volume(row['sent'])} in all"
        yield from _wrapped(f"it is no upload, since {doubt}", "  - ")

    def conversation(self, host: str, to: str) -> Lines:
        conversations = self.history.conversations(host, to)
        of_both = set(ids_about(self.history, to))
        of_host = by_ids(self.history, ids_about(self.history, host))
        sweeps = [one for one in of_host if one.id not in of_both and _may_hold(one, host, conversations)]
        incidents = [one for one in of_host if one.id in of_both] + sweeps
        if not (conversations or incidents):
            raise InputError(
                f"the history has no flow from {host!r} to {to!r}: `nidplug show {host}` lists its own"
            )
        yield from _wrapped(f"{host} to {to}: {self._standing(to, None)}", "")
        rows = [row_of(self.history, one) for one in incidents[:_MOST_ROWS]]
        notes = [line for one in incidents[:_MOST_ROWS] for line in self._status(one)]
        notes += [
            f"  - {one.id[:ID_LENGTH]} has more targets than it lists, and this may be one"
            for one in sweeps[:_MOST_ROWS]
        ]
        yield from _section(
            "Alerts and leads", [*incident_lines(rows), *notes] if rows else (), len(incidents)
        )
        raised = {target.port or 0 for one in incidents if one.status for target in one.targets}
        for row in conversations[:_MOST_ROWS]:
            way = " through a proxy" if row["proxied"] else ""
            summary = (
                f"{counted(row['flows'], 'flow')} in {counted(row['hours'], 'hour')}, "
                f"{row['failed']:,} of them failed; "
                f"{volume(row['sent'])} sent and {volume(row['received'])} received; connected for "
                f"{span(row['seconds'])}; from {utc(row['first_seen'])[:16]} to {utc(row['last_seen'])[:16]} UTC"
            )
            body = [*_wrapped(summary), *self._software([row])]
            if not (row["port"] in raised or 0 in raised or (raised and row["proxied"])):
                body += ["  It raised no alert:", *self._why_not(row)]
            yield from _section(
                f"{row['name']} at {endpoint(row['dst'], None)}{way}, {_service(row)}"[-WIDTH:], body
            )
        if len(conversations) > _MOST_ROWS:
            yield from ("", f"... and {len(conversations) - _MOST_ROWS:,} more ports or names")
        yield from self._course(host, to)
        yield from self._talkers("Who else talks to it", to, host)

    def _status(self, incident: Alert) -> Lines:
        if incident.doubt and incident.status != ALLOWED:
            yield from _wrapped(f"{incident.id[:ID_LENGTH]} is only a lead, since {incident.doubt}", "  - ")
        yield from self._allowed(incident)
