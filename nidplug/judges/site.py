"""What the site shows of each destination: how many hosts go there, since when, and whether lookups lead there."""

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from nidplug.base.addresses import is_group, is_ipv4
from nidplug.base.arrays import apart
from nidplug.base.jit import AHEAD, fetch_row, lean
from nidplug.base.padded import Padded, unpadded
from nidplug.base.sieve import Marks, Sieve, holds, repeats
from nidplug.base.stored import Part
from nidplug.base.table import Index, Table, claim, find, foresee, mix
from nidplug.events import ATTEMPT, LOOKUP, REQUEST
from nidplug.features import per_flow
from nidplug.features.distortions import is_half_seen
from nidplug.flows import BY_LOOKUP, BY_PROXY, NAMED, UDP, Flows, Record, Records
from nidplug.judges.activity import FACT, NOTE, Activity, Seen
from nidplug.names.join import DNS_PORT, Join
from nidplug.names.table import CDN, KNOWN, NAME, NO_NAME, POPULAR, TRUSTED, TRUSTED_RANGE, Names
from nidplug.names.waiting import Waiting

Inside = Callable[[NDArray[np.uint64], NDArray[np.int8]], NDArray[np.bool_]]

_HOST = np.dtype([("segment", "u4"), ("places", "f4"), ("looked_up", "f4"), ("asks", "i4")])
_DESTINATION = np.dtype([("first_ts", "f8"), ("hosts", "i4", 2), ("visits", "i4")])
_SITE = np.dtype([("first_ts", "f8"), ("hosts", "i4"), ("has_flows", "i4")])
_RARE_HOSTS, _RARE_SHARE = 2, 0.03
_USUALLY = 0.6  # the share of a host's named destinations that came from lookups
_PRIOR_PLACES = 2  # a host that asks at all starts with so many
_WEB_PORT = 80
_FLOW, _RELAY = 0, -1  # beside the kinds of events
_MOST_SEGMENTS = 1 << 14

Tables = tuple[Index, Records, Index, Records, Index, Marks, Records]


@lean
def _key(address: NDArray[np.uint64]) -> int:
    return mix(address[0], address[1])


@lean
def _identify(flow: Record, name: Record, port: int, fact: Record) -> None:
    fact["source"] = mix(_key(flow["src"]), flow["segment"])
    fact["server"] = _key(flow["dst"])
    is_named = fact["standing"] != NO_NAME
    fact["destination"] = name["domain"] if is_named else fact["server"]
    fact["conversation"] = mix(mix(fact["source"], fact["destination"]), port << 8 | flow["proto"])
    fact["port"] = port
    if fact["range"] == TRUSTED_RANGE:
        fact["standing"] = TRUSTED


@lean
def _subnet(address: NDArray[np.uint64]) -> int:
    return mix(address[0], address[1] >> np.uint64(8) if is_ipv4(address) else np.uint64(0))


@lean
def _visit(tables: Tables, flow: Record, fact: Record, kind: int) -> bool:
    """Counts the source in among the destination's hosts, unless it speaks for others. True if it is new there.

    Those that look it up are counted apart, since a host may ask from one address and connect from another.
    """
    _, _, index, destinations, pairs, _, site = tables
    row, is_new = claim(index, fact["destination"])
    destination, source, way = destinations[row], _key(flow["src"]), int(kind == LOOKUP)
    if is_new:
        destination["first_ts"], destination["hosts"][:], destination["visits"] = flow["ts"], 0, 0
    is_first = claim(pairs, mix(source + way, fact["destination"]))[1] or is_new
    if is_first and find(pairs, mix(source, _RELAY)) < 0:
        destination["hosts"][way] += 1
    destination["visits"] += kind == _FLOW and not flow["interim"] and destination["visits"] < 1 << 30
    if not site[0]["first_ts"]:
        site[0]["first_ts"] = flow["ts"]
    fact["hosts"] = max(destination["hosts"][0], destination["hosts"][way], 1)
    fact["is_tracked"], fact["visits"], fact["site_hosts"] = True, destination["visits"], site[0]["hosts"]
    fact["age"], fact["site_age"] = flow["ts"] - destination["first_ts"], flow["ts"] - site[0]["first_ts"]
    fact["is_rare"] = fact["hosts"] <= max(_RARE_HOSTS, _RARE_SHARE * site[0]["hosts"])
    return is_first


@lean
def _relay(pairs: Index, flow: Record, fact: Record, kind: int, to_relay: bool) -> None:
    """A resolver or a proxy is known by the destinations that its clients have asked it for."""
    asked, source = mix(fact["destination"], kind), _key(flow["src"])
    if to_relay and fact["server"] != source:
        claim(pairs, mix(asked, fact["server"]))
    fact["is_relayed"] = find(pairs, mix(asked, source)) >= 0


@lean
def _see_event(tables: Tables, event: Record, flow: Record, name: Record, fact: Record) -> None:
    index, hosts, _, _, pairs, marks, site = tables
    # The other logs say neither who is inside nor in which VLAN, so the flows do. Before any, a client is inside.
    source = _key(flow["src"])
    row = find(index, source)
    if row >= 0:
        fact["from_inside"], flow["segment"] = True, hosts[row]["segment"]
    elif flow["local_orig"]:
        is_first = not site[0]["has_flows"] and not fact["to_inside"]
        fact["from_inside"] |= is_first or holds(marks, _subnet(flow["src"]))
    flow["local_orig"] = fact["from_inside"]
    # So that its connection counts once, however many events tell of it before its own row does.
    flow["interim"] = event["kind"] == ATTEMPT
    fact["standing"] = NO_NAME if event["is_address"] and not event["proxied"] else name["standing"]
    if event["kind"] == LOOKUP or event["proxied"]:
        fact["to_inside"], fact["range"] = False, 0
    port = (event["port"] or _WEB_PORT) if event["proxied"] else flow["dst_port"]
    _identify(flow, name, port, fact)
    if not fact["from_inside"]:
        return
    is_lookup = event["kind"] == LOOKUP and flow["dst_port"] == DNS_PORT and fact["standing"] != NO_NAME
    if (is_lookup or event["proxied"]) and fact["server"] != source:
        claim(pairs, mix(fact["server"], _RELAY))
    if is_lookup:
        if row >= 0:
            hosts[row]["asks"] = 1
        fact["conversation"] = mix(fact["source"], fact["destination"])
        if repeats(marks, fact["conversation"]) or find(pairs, mix(source + 1, fact["destination"])) >= 0:
            _visit(tables, flow, fact, LOOKUP)
            _relay(pairs, flow, fact, LOOKUP, True)
    elif event["kind"] == REQUEST:
        _visit(tables, flow, fact, REQUEST)
        _relay(pairs, flow, fact, REQUEST, event["proxied"])


@lean
def _see_flow(tables: Tables, flow: Record, named: Record, name: Record, fact: Record) -> None:
    index, hosts, _, _, pairs, marks, site = tables
    is_proxied = named["by"] == BY_PROXY
    fact["standing"] = name["standing"]
    if is_proxied:
        fact["to_inside"], fact["range"] = False, 0
    elif fact["to_inside"] and name["standing"] < KNOWN:
        fact["standing"] = NO_NAME  # within the site, a server is its address
    port = named["port"] if is_proxied else flow["dst_port"]
    _identify(flow, name, port, fact)
    site[0]["has_flows"] = 1
    if fact["from_inside"] or fact["to_inside"]:
        repeats(marks, _subnet(flow["src"] if fact["from_inside"] else flow["dst"]))
    fact["to_group"] = is_group(flow["dst"], flow["proto"] == UDP)
    if not fact["from_inside"] or fact["to_group"]:
        return
    if fact["failed"] and not repeats(marks, fact["conversation"]):
        return

    row, is_new = claim(index, _key(flow["src"]))
    host = hosts[row]
    if is_new:
        host["places"] = host["looked_up"] = host["asks"] = 0
        site[0]["hosts"] += 1
    host["segment"] = flow["segment"]
    goes_out = not (fact["to_inside"] or is_proxied)
    if goes_out and not named["looked_up"] and (host["asks"] or host["looked_up"]):
        fact["is_direct"] = host["looked_up"] + _PRIOR_PLACES >= _USUALLY * (host["places"] + _PRIOR_PLACES)
        is_famous = named["by"] > BY_LOOKUP and KNOWN <= fact["standing"] < TRUSTED
        if fact["is_direct"] and is_famous and fact["range"] < CDN:
            fact["unvouched"], fact["standing"] = True, NO_NAME
            _identify(flow, name, port, fact)
    is_claimed = goes_out and named["by"] > BY_LOOKUP and not named["looked_up"]
    fact["unchecked"] = is_claimed and fact["standing"] == POPULAR and fact["range"] < CDN
    if fact["unchecked"]:  # apart from the host's true visits to that name
        fact["conversation"] = mix(fact["conversation"], fact["server"])
    if _visit(tables, flow, fact, _FLOW) and goes_out and named["by"]:
        host["places"] += 1
        host["looked_up"] += named["looked_up"]
    if named["by"]:
        _relay(pairs, flow, fact, REQUEST, False)


@lean
def _foresee(tables: Tables, flow: Record, name: Record, way: int) -> None:
    """Where `_visit` will most likely look."""
    destination = name["domain"] or _key(flow["dst"])
    foresee(tables[2], destination)
    foresee(tables[4], mix(_key(flow["src"]) + way, destination))


@lean
def _see(
    tables: Tables,
    events: tuple[Records, Records, Records, Records],
    before: NDArray[np.intp],
    flows: tuple[Records, Records, Records, Records],
) -> None:
    """`named` and `names` may have one blank row for all flows."""
    (told, as_flows, asked, event_facts), (records, named, names, facts), done = events, flows, 0
    for row, due in enumerate(before):
        for at in range(done, due):
            soon = min(at + AHEAD, len(told) - 1)
            fetch_row(told, soon)
            _foresee(tables, as_flows[soon], asked[soon], as_flows[soon]["dst_port"] == DNS_PORT)
            _see_event(tables, told[at], as_flows[at], asked[at], event_facts[at])
            done = at + 1
        if row < len(records):
            own, soon = min(row, len(named) - 1), min(row + AHEAD, len(records) - 1)
            _foresee(tables, records[soon], names[min(soon, len(names) - 1)], 0)
            facts[row]["sent"], facts[row]["received"] = per_flow.payloads(records[row])
            facts[row]["failed"], facts[row]["half_seen"] = (
                per_flow.has_failed(records[row]),
                is_half_seen(records[row]),
            )
            _see_flow(tables, records[row], named[own], names[own], facts[row])


@lean
def _destinations(events: Records, asked: Records, out: Padded) -> None:
    for row, event in enumerate(events):
        if event["is_address"] and not event["proxied"]:
            continue
        start = asked[row]["domain_at"] if event["kind"] == LOOKUP else 0
        for at in range(start, out.shape[1]):
            if not event["name"][at]:
                break
            out[row, at - start] = event["name"][at]


class Site:
    """One sensor's flows and events in, in any batches; the same activity out."""

    def __init__(self, names: Names, inside: Inside) -> None:
        self._waiting, self._names, self._inside, self._join = Waiting(), names, inside, Join()
        self._hosts, self._destinations = Table(1 << 18, _HOST), Table(1 << 19, _DESTINATION)
        self._pairs, self._sieve, self._whole = Table(1 << 20, np.dtype("u1")), Sieve(), Table(8, _SITE)
        self._segments: Mapping[int, str] = {}
        self._whole.claim(np.ones(1, np.int64))

    def parts(self) -> dict[str, Part]:
        return self._join.parts() | {
            "waiting events": self._waiting,
            "hosts": self._hosts,
            "destinations": self._destinations,
            "pairs": self._pairs,
            "sieve": self._sieve,
            "site": self._whole,
        }

    def _facts(self, records: Records) -> Records:
        facts = np.zeros(len(records), FACT)
        if len(records):
            facts["from_inside"] = self._inside(records["src"], records["local_orig"])
            facts["to_inside"] = self._inside(records["dst"], records["local_resp"])
            facts["range"] = self._names.ranges(records["dst"])
        return facts

    def see(self, flows: Flows) -> Activity:
        """These flows, among the events that their clock has passed."""
        return self._activity(flows, *self._waiting.before(flows.records))

    def hold(self, batch: Flows) -> Activity | None:
        """Takes a batch of events. Gives the oldest, if too many wait."""
        assert batch.events is not None
        self._waiting.add(batch.events)
        self._note_segments(batch)
        return self._without_flows(self._waiting.overflow())

    def drain(self) -> Activity | None:
        return self._without_flows(self._waiting.until(np.inf))

    def _note_segments(self, batch: Flows) -> None:
        """An event may take its segment from an earlier flow, and needs its name."""
        if not batch.segments.keys() <= self._segments.keys():
            self._segments = {
                **(self._segments if len(self._segments) < _MOST_SEGMENTS else {}),
                **batch.segments,
            }

    def _without_flows(self, events: Records) -> Activity | None:
        if not len(events):
            return None
        return self._activity(Flows.of_events(events, self._segments), events, np.zeros(0, np.intp))

    def _activity(self, flows: Flows, events: Records, before: NDArray[np.intp]) -> Activity:
        """Each flow comes after `before` of the events."""
        records, as_flows = np.ascontiguousarray(flows.records), apart(events, "flow")
        self._note_segments(flows)
        named = self._join.named(events, before, records, flows.uids)
        asked, facts, event_facts = (
            self._names.describe(events["name"]),
            *map(self._facts, (records, as_flows)),
        )
        event_facts["sent"], event_facts["received"] = as_flows["orig_bytes"], as_flows["resp_bytes"]
        if len(events):  # whether it could be inside: --local-nets may rule that out
            as_flows["local_orig"] = self._inside(as_flows["src"], np.ones(len(events), np.int8))
        known = np.zeros(1, NAMED) if named is None else named
        names = np.zeros(1, NAME) if named is None else self._names.describe(named["name"])
        hosts, destinations = self._hosts, self._destinations
        tables = (
            *(hosts.index, hosts.rows, destinations.index, destinations.rows),
            *(self._pairs.index, self._sieve.marks, self._whole.rows),
        )
        _see(
            tables,
            (events, as_flows, asked, event_facts),
            np.append(before, len(events)),
            (records, known, names, facts),
        )

        titles = np.zeros(events["name"].shape, np.uint8)
        _destinations(events, asked, titles)
        rows, own = np.arange(len(events)), np.zeros((len(flows), 0), np.uint8)
        return Activity(
            Seen(
                replace(flows, records=records, named=named),
                facts,
                own if named is None else apart(named, "name"),
                np.arange(len(flows)) + before,
            ),
            Seen(
                Flows(as_flows, unpadded(events["uid"]), segments=self._segments),
                event_facts,
                titles,
                rows + np.searchsorted(before, rows, "right"),
            ),
            events,
            asked,
            np.zeros(len(flows) + len(events), np.int8),
            np.zeros(len(flows), NOTE),
        )
