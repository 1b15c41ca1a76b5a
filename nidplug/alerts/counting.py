"""The kernel that counts findings into the ledger, one at a time, so that no cut of a stream changes an alert."""

import numpy as np
from numpy.typing import NDArray

from nidplug.alerts import ledger, trace
from nidplug.alerts.classes import LASTING_SECONDS, QUIET_SECONDS
from nidplug.alerts.finding import NEVER
from nidplug.alerts.ledger import (
    DUE,
    INCIDENT_BYTES,
    MOST_OPEN,
    PEER_BYTES,
    SPARE_WORDS,
    UNCONFIRMED,
)
from nidplug.alerts.policy import FROM, WITHIN
from nidplug.alerts.votes import MOST_LEAD
from nidplug.base import lists
from nidplug.base.jit import inlined, kernel
from nidplug.base.lists import END, HELD, START, USED, Arena
from nidplug.flows import Record, Records

MOST_UIDS = 20
MOST_PEERS, MOST_SPREAD_PEERS = 256, 8
LATE_SECONDS = 6 * 3600.0
"""How far a flow's end may lie from an incident that it belongs to, since a long one is logged late."""
NOTICE_SECONDS, NOTICE_BURST = 600.0, 5
"""An incident may tell of new peers so often, and this many times at once."""
MOST_EVENTS = 3
ALLIED = 1 << 7
"""The ground of an incident whose host has an alert of another class."""
_CRITICAL = 3
_MOST_APART = 4  # open incidents of one class and host, in different stretches of time
_MOST_STARTS, _MOST_LASTING_STARTS = 512, 8192  # a long story may come from logs that overlap
_GAP_DIGITS, _SIZE_DIGITS = 7, 8  # right to 0.4% and 0.2%

Texts = tuple[NDArray[np.int32], NDArray[np.uint8]]


@inlined
def _fits(incident: Record, start: float, end: float) -> bool:
    quiet = LASTING_SECONDS if incident["lasts"] and incident["alerted"] else QUIET_SECONDS
    is_too_early = incident["first_ts"] - end > max(quiet, LATE_SECONDS)
    return bool(start - incident["last_ts"] <= quiet and not is_too_early)


@kernel
def _find(
    incidents: Records, index: NDArray[np.int32], key: int, flow: Record, end: float
) -> tuple[int, int]:
    """The newest open incident that the flow belongs to; and one to close if there are too many. Else -1."""
    found, least, apart, place = -1, -1, 0, key & len(index) - 1
    while index[place] >= 0:
        row, place = index[place], place + 1 & len(index) - 1
        incident = incidents[row]
        is_here = incident["segment"] == flow["segment"] or incident["any_segment"]
        if incident["key"] == key and incident["is_open"] and is_here:
            apart += 1
            if _fits(incident, flow["ts"], end):
                found = max(found, row)
            if least < 0 or (incident["alerted"], row) < (incidents[least]["alerted"], least):
                least = row
    return found, least if apart >= _MOST_APART else -1


@inlined
def _begin(incident: Record, ruling: Record, flow: Record, use: Record) -> None:
    incident["key"], incident["number"] = ruling["key"], use["opened"]
    incident["role"], incident["spreads"], incident["lasts"] = (
        ruling["role"],
        ruling["spreads"],
        ruling["lasts"],
    )
    for half in range(2):
        incident["src"][half], incident["dst"][half] = flow["src"][half], flow["dst"][half]
    incident["src_port"], incident["dst_port"], incident["proto"] = (
        flow["src_port"],
        flow["dst_port"],
        flow["proto"],
    )
    incident["ts"], incident["first_peer"], incident["is_open"] = flow["ts"], -1, True
    incident["id_salt"] = flow["segment"]
    use["opened"] += 1
    use["incidents"] += 1
    use["held"] += INCIDENT_BYTES


@kernel
def _find_peer(incident: Record, peers: Records, flow: Record, name: int) -> tuple[int, int, int]:
    """The flow's peer or -1; the one before it, or else the last; and the one that weighs least.

    Behind a proxy or a resolver, only their names tell two servers apart. `name` is a digest, or 0 for any.
    """
    at, before, lightest = np.int64(incident["first_peer"]).item(), -1, -1
    while at >= 0:
        peer = peers[at]
        is_host = peer["dst"][1] == flow["dst"][1] and peer["dst"][0] == flow["dst"][0]
        is_port = peer["dst_port"] == flow["dst_port"] and peer["proto"] == flow["proto"]
        is_name = name == 0 or peer["name_key"] in (0, name)
        if is_host and ((is_port and is_name) or incident["spreads"]):
            break
        if lightest < 0 or peer["weight"] <= peers[lightest]["weight"]:
            lightest = at
        before, at = at, peer["next"]
    return at, before, lightest


@kernel
def _take_peer(incident: Record, peers: Records, use: Record, flow: Record, name: int) -> int:
    """Where there is no room, a newcomer takes the lightest one's place and weight, so a busy one gets to stay."""
    at, last, lightest = _find_peer(incident, peers, flow, name)
    if at >= 0:
        return at
    if incident["peers"] < (MOST_SPREAD_PEERS if incident["spreads"] else MOST_PEERS):
        at = use["peers"]
        peers[at]["next"] = -1
        if last < 0:
            incident["first_peer"] = at
        else:
            peers[last]["next"] = at
        incident["peers"] += 1
        use["peers"] += 1
        use["held"] += PEER_BYTES
    else:
        at = lightest
    peer = peers[at]
    peer["dst"][0], peer["dst"][1] = flow["dst"][0], flow["dst"][1]
    peer["flows"] = peer["failed"] = peer["to_login"] = peer["unidentified"] = peer["to_odd_port"] = 0
    peer["sent"] = peer["score_sum"] = peer["longest"] = peer["port_lead"] = peer["name_key"] = peer[
        "last_start"
    ] = 0
    peer["name"][USED] = peer["gaps"][USED] = peer["sizes"][USED] = peer["starts"][USED] = 0
    return at


@kernel
def _earlier_look(incident: Record, arena: Arena, flow: Record, sent: float, uids: Texts, row: int) -> float:
    """The bytes that were counted for this connection while it was open, or -1 if it is new."""
    span, key = incident["open"], 0
    for at in range(uids[0][row], uids[0][row + 1]):
        key = (key ^ uids[1][at]) * 16777619 % 2147483647
    place = lists.place_of(arena, span, key << 32)
    if not lists.holds(arena, span, place, key):
        if flow["interim"]:
            if span[USED] == MOST_OPEN:
                return sent  # as if nothing were new: it counts when it ends
            lists.insert(arena, span, place, key << 32 | lists.as_bits(sent))
        return -1
    earlier: float = lists.from_bits(arena[place])
    if flow["interim"]:
        arena[place] = key << 32 | lists.as_bits(sent)
    else:
        lists.remove(arena, span, place)
    return earlier


@inlined
def _add_up(totals: Record, entry: Record, start: float, earlier: float) -> None:
    if totals["flows"] == 0:
        totals["first_ts"], totals["last_ts"] = start, entry["last_ts"]
    totals["first_ts"], totals["last_ts"] = (
        min(totals["first_ts"], start),
        max(totals["last_ts"], entry["last_ts"]),
    )
    totals["longest"] = max(totals["longest"], entry["end"] - start)
    totals["sent"] += entry["sent"] - max(earlier, 0)
    if earlier < 0 or totals["flows"] == 0:
        totals["flows"] += entry["flows"]
        totals["score_sum"] += entry["score"] * entry["flows"]
        totals["failed"] += entry["failed"]
        totals["to_login"] += entry["to_login"] * entry["flows"]
        totals["unidentified"] += entry["unidentified"] * entry["flows"]
        totals["to_odd_port"] += entry["to_odd_port"] * entry["flows"]


@kernel
def _note_rhythm(peer: Record, arena: Arena, start: float, size: float, most_starts: int) -> None:
    """Logs aren't in order, so the starts are kept sorted. When they are many, the older half become gaps."""
    starts, micros = peer["starts"], np.int64(start * 1e6 + 0.5).item()
    lists.insert(arena, starts, lists.place_of(arena, starts, micros), micros)
    if starts[USED] >= most_starts:
        half = most_starts // 2
        for at in range(starts[START], starts[START] + half):
            lists.count_in(arena, peer["gaps"], (arena[at + 1] - arena[at]) / 1e6, _GAP_DIGITS)
        starts[USED] -= half
        for at in range(starts[START], starts[START] + starts[USED]):
            arena[at] = arena[at + half]
    lists.count_in(arena, peer["sizes"], np.float64(size), _SIZE_DIGITS)


@kernel
def _count(
    incident: Record, peer: Record, arena: Arena, entry: Record, flow: Record, uids: Texts, row: int
) -> None:
    earlier = -1.0
    if flow["interim"] or incident["open"][USED]:
        earlier = _earlier_look(incident, arena, flow, entry["sent"], uids, row)
    if earlier < 0 or peer["flows"] == 0:
        peer["weight"] += entry["flows"]
        if peer["port_lead"] == 0:  # a majority vote
            peer["dst_port"], peer["proto"] = flow["dst_port"], flow["proto"]
        is_same = peer["dst_port"] == flow["dst_port"] and peer["proto"] == flow["proto"]
        peer["port_lead"] += entry["flows"] if is_same else -1
        if not (incident["spreads"] or entry["is_earlier"]):  # those come as one, and would be one long gap
            most_starts = _MOST_LASTING_STARTS if incident["lasts"] else _MOST_STARTS
            _note_rhythm(peer, arena, flow["ts"], entry["size"], most_starts)
        if not entry["is_earlier"]:
            trace.note(incident, peer, arena, flow, entry["size"])
        if incident["role"] != FROM:
            trace.note_caller(incident, arena, flow, entry["flows"])
        lists.add_distinct(arena, incident["sources"], entry["source"])
        lists.add_distinct(arena, incident["hosts"], entry["host"])
        lists.add_distinct(arena, incident["ports"], entry["port"])
    if earlier < 0 and incident["uid_count"] < MOST_UIDS:
        lists.add_text(arena, incident["uids"], uids[1], uids[0][row], uids[0][row + 1])
        incident["uid_count"] += 1
    _add_up(incident, entry, flow["ts"], earlier)
    _add_up(peer, entry, flow["ts"], earlier)
    incident["many_protos"] |= flow["proto"] != incident["proto"]
    incident["segment"], incident["any_segment"] = flow["segment"], False
    incident["changed"] = incident["has_news"] = True


@kernel
def _yield_conversation(rival: Record, peers: Records, arena: Arena, use: Record, flow: Record) -> bool:
    """The flow's conversation now alerts under another class. True if that ends the rival, which had it before.

    If it was a small part of the rival, its first flows were only misjudged, and are taken out again.
    """
    at, before, _ = _find_peer(rival, peers, flow, 0)
    if at < 0 or rival["sources"][USED] > 1:
        return False
    peer = peers[at]
    if rival["spreads"]:
        return bool(peer["port_lead"] == rival["flows"] and peer["dst_port"] == flow["dst_port"])
    if peer["flows"] > MOST_LEAD or 2 * peer["flows"] > rival["flows"] or rival["peers"] == 1:
        return True
    _take_out(rival, peers, arena, use, at, before)
    return False


@kernel
def _take_out(rival: Record, peers: Records, arena: Arena, use: Record, at: int, before: int) -> None:
    peer = peers[at]
    rival["flows"] -= peer["flows"]
    rival["sent"] -= peer["sent"]
    rival["score_sum"] -= peer["score_sum"]
    rival["failed"] -= peer["failed"]
    rival["to_login"] -= peer["to_login"]
    rival["unidentified"] -= peer["unidentified"]
    rival["to_odd_port"] -= peer["to_odd_port"]
    rival["due_peers"] -= peer["notice"] == DUE
    rival["peers"] -= 1
    if before < 0:
        rival["first_peer"] = peer["next"]
    else:
        peers[before]["next"] = peer["next"]
    use["held"] -= PEER_BYTES
    arena[HELD] -= ledger.peer_words(peer)
    at, rival["first_ts"], rival["last_ts"], rival["longest"] = rival["first_peer"], np.inf, 0, 0
    while at >= 0:
        rival["first_ts"] = min(rival["first_ts"], peers[at]["first_ts"])
        rival["last_ts"] = max(rival["last_ts"], peers[at]["last_ts"])
        rival["longest"] = max(rival["longest"], peers[at]["longest"])
        at = peers[at]["next"]
    rival["changed"] = rival["has_news"] = True


@kernel
def withdraw(tables: ledger.Tables, rulings: Records, entries: Records, records: Records) -> None:
    """Takes these findings' peers out of their incidents. One that has no other ends, and has no more to tell."""
    incidents, index, peers, arena, use = tables
    for row, flow in enumerate(records):
        found = _find(incidents, index, rulings[row]["key"], flow, entries[row]["last_ts"])[0]
        if found < 0:
            continue
        incident = incidents[found]
        at, before, _ = _find_peer(incident, peers, flow, entries[row]["name"])
        if at >= 0 and incident["peers"] > 1:
            _take_out(incident, peers, arena, use[0], at, before)
        elif at >= 0:
            ledger.close(incident, peers, arena, use[0])


@kernel
def may_notice(notices_until: float, clock: float) -> bool:
    return notices_until - clock <= (NOTICE_BURST - 1) * NOTICE_SECONDS


@kernel
def count_findings(
    tables: ledger.Tables,
    findings: tuple[Records, Records, Records],
    uids: Texts,
    names: Texts,
    row: int,
    most_bytes: int,
    live: bool,
    numbers: NDArray[np.int64],
    events: NDArray[np.int64],
) -> tuple[int, int]:
    """Counts from `row` on, and stops after a finding that gives something to tell, or before one that finds no room.

    Returns the next row, and how many `events` there are: incidents that ended or, if `live`, have a notice to give.
    `numbers` receives the number of each finding's incident.
    """
    incidents, index, peers, arena, use_row = tables
    rulings, entries, records = findings
    use, made = use_row[0], 0
    while row < len(rulings) and not made:
        is_full = use["incidents"] == len(incidents) or use["peers"] == len(peers)
        if is_full or arena[END] + SPARE_WORDS > len(arena) or use["held"] + 8 * arena[HELD] > most_bytes:
            break
        ruling, entry, flow = rulings[row], entries[row], records[row]
        at, ended = _find(incidents, index, ruling["key"], flow, entry["last_ts"])
        goes_on = False
        if at >= 0:
            ended = -1
            # No server may be forgotten, so one too many starts the next incident.
            is_crowded = incidents[at]["lasts"] and incidents[at]["peers"] == MOST_PEERS
            if is_crowded and _find_peer(incidents[at], peers, flow, entry["name"])[0] < 0:
                at, ended, goes_on = -1, at, True
        if ended >= 0:
            ledger.close(incidents[ended], peers, arena, use)
            events[made], made = ended, made + 1
        if at < 0:
            at = use["incidents"]
            _begin(incidents[at], ruling, flow, use)
            ledger.enter(index, ruling["key"], at)

        incident = incidents[at]
        peer = peers[_take_peer(incident, peers, use, flow, entry["name"])]
        peer["name_key"] = peer["name_key"] or entry["name"]
        # Another judge may have brought some of these in since, unless the peer is older than they are.
        if entry["is_earlier"] and peer["flows"] and peer["first_ts"] >= flow["ts"]:
            share = min(max(entry["all"] - peer["flows"], 0) / entry["flows"], 1)
            entry["flows"], entry["failed"] = round(entry["flows"] * share), round(entry["failed"] * share)
            entry["sent"] *= share
        if entry["flows"]:
            _count(incident, peer, arena, entry, flow, uids, row)
        if len(names[0]) > 1 and not peer["name"][USED] and names[0][row] < names[0][row + 1]:
            lists.add_text(arena, peer["name"], names[1], names[0][row], names[0][row + 1])
        if ruling["rank"] > incident["rank"] or not incident["rank"]:
            incident["kind"], incident["rank"] = ruling["kind"], ruling["rank"]
        incident["doubt"] = ruling["doubt"] or incident["doubt"]
        incident["grounds"] |= ruling["ground"]
        if ruling["ally"] and not incident["grounds"] & ALLIED:
            ally = _find(incidents, index, ruling["ally"], flow, entry["last_ts"])[0]
            incident["grounds"] |= ALLIED if ally >= 0 and incidents[ally]["alerted"] else 0
        has_two = incident["grounds"] & incident["grounds"] - 1 > 0
        incident["severity"] = max(incident["severity"], min(ruling["severity"] + has_two, _CRITICAL))
        numbers[row] = incident["number"]

        is_enough = entry["is_enough"] and ruling["role"] != WITHIN and ruling["least"] < NEVER
        incident["alerted"] |= goes_on or is_enough or incident["flows"] >= ruling["least"]
        is_server = (
            incident["lasts"] and incident["role"] == FROM and (is_enough or peer["flows"] >= ruling["least"])
        )
        if is_server and peer["notice"] == UNCONFIRMED:
            peer["notice"] = DUE
            incident["due_peers"] += 1
        if ruling["rival"] and incident["alerted"]:
            rival = _find(incidents, index, ruling["rival"], flow, entry["last_ts"])[0]
            if rival >= 0 and _yield_conversation(incidents[rival], peers, arena, use, flow):
                ledger.close(incidents[rival], peers, arena, use)
                events[made], made = rival, made + 1
        has_peers = incident["due_peers"] > 0 and may_notice(incident["notices_until"], incident["last_ts"])
        # The finding that made a judge sure follows the one for the flows before, and belongs in the first alert.
        if live and incident["alerted"] and not entry["is_earlier"] and (has_peers or not incident["told"]):
            events[made], made = at, made + 1
        row += 1
    return row, made
