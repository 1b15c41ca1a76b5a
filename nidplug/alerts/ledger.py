"""The tables of open incidents and their peers. They grow with the site, and know what memory they hold."""

import numpy as np
from numpy.typing import NDArray

from nidplug.base import lists
from nidplug.base.jit import inlined, kernel
from nidplug.base.lists import HELD, ROOM, SPAN, Arena
from nidplug.base.stored import Stored
from nidplug.flows import Record, Records

MOST_OPEN = 1 << 16
_TOTALS = [
    *((name, "f8") for name in ("first_ts", "last_ts", "sent", "score_sum")),
    *((name, "i8") for name in ("flows", "failed", "to_login", "unidentified", "to_odd_port")),
    ("longest", "f4"),
]
# `open` has the connections that aren't over: a digest of each uid, and its bytes so far.
# `callers` has the first sources of one that is about its target: each address in two words, and its flows.
_INCIDENT_LISTS = ("uids", "sources", "hosts", "ports", "open", "trace", "callers")
_PEER_LISTS = ("name", "gaps", "sizes", "starts")
INCIDENT = np.dtype(
    [
        ("key", "i8"),
        ("number", "i8"),
        # Its first flow
        ("src", "u8", 2),
        ("dst", "u8", 2),
        ("ts", "f8"),
        ("src_port", "u2"),
        ("dst_port", "u2"),
        ("id_salt", "u4"),  # its segment, so that a copy of it in another gives another id
        ("proto", "u1"),
        # What it is
        *((name, "u1") for name in ("role", "severity", "uid_count")),
        *((name, "?") for name in ("is_open", "spreads", "lasts", "many_protos")),
        ("kind", "i4"),
        ("segment", "u4"),
        # Its flows
        *_TOTALS,
        *((name, *SPAN) for name in _INCIDENT_LISTS),
        ("first_peer", "i4"),
        ("peers", "i2"),
        # What has been told
        ("due_peers", "i2"),
        ("notices_until", "f8"),  # the flows' time up to which notices of new peers have used the allowance
        *((name, "f8") for name in ("news_flows", "news_sent", "news_at", "grew_at")),
        *((name, "u1") for name in ("news_severity", "pauses")),
        ("alerted", "?"),  # it has enough evidence
        ("told", "?"),  # some state of it has been given out
        ("changed", "?"),  # since then
        ("has_news", "?"),  # it has changed since a SIEM last heard of it
        ("any_segment", "?"),  # it is from a checkpoint without segments, and takes its next flow's
        ("rank", "u1"),  # of its kind; 0 unless that is conclusive
        ("grounds", "u1"),  # a bit for each kind of evidence
        ("doubt", "u1"),  # the latest
        ("trace_halvings", "u1"),
        ("traced", "i8"),
    ],
    align=True,
)
UNCONFIRMED, DUE, TOLD = range(3)
PEER = np.dtype(
    [
        ("dst", "u8", 2),
        ("weight", "i8"),  # its flows, and those of the peers whose place it took
        ("name_key", "i8"),
        ("last_start", "f8"),
        ("port_lead", "i8"),  # how far `dst_port` leads all others
        *_TOTALS,
        *((name, *SPAN) for name in _PEER_LISTS),
        ("next", "i4"),
        ("dst_port", "u2"),
        ("proto", "u1"),
        ("notice", "u1"),
    ],
    align=True,
)
USE = np.dtype([(name, "i8") for name in ("incidents", "peers", "held", "opened")])
"""The rows taken, dead ones too; the bytes of the live rows; and how many incidents there have ever been."""

Tables = tuple[Records, NDArray[np.int32], Records, Arena, Records]
INCIDENT_BYTES, PEER_BYTES = INCIDENT.itemsize + 16, PEER.itemsize  # the first with its share of the index
SPARE_WORDS = 2 * MOST_OPEN + (1 << 15)
"""No finding adds more than this to the arena."""
_LEAST_ROWS = 64


@inlined
def peer_words(peer: Record) -> int:
    return int(peer["name"][ROOM] + peer["gaps"][ROOM] + peer["sizes"][ROOM] + peer["starts"][ROOM])


@kernel
def close(incident: Record, peers: Records, arena: Arena, use: Record) -> None:
    """It can still be read, until the ledger is packed."""
    words = incident["uids"][ROOM] + incident["sources"][ROOM] + incident["hosts"][ROOM]
    words += (
        incident["ports"][ROOM] + incident["open"][ROOM] + incident["trace"][ROOM] + incident["callers"][ROOM]
    )
    at = incident["first_peer"]
    while at >= 0:
        words += peer_words(peers[at])
        at = peers[at]["next"]
    incident["is_open"] = False
    use["held"] -= INCIDENT_BYTES + incident["peers"] * PEER_BYTES
    arena[HELD] -= words


@kernel
def _close_until(
    incidents: Records, peers: Records, arena: Arena, use: Records, rows: NDArray[np.intp], most: int
) -> int:
    for closed, row in enumerate(rows):
        if use[0]["held"] + 8 * arena[HELD] <= most:
            return closed
        close(incidents[row], peers, arena, use[0])
    return len(rows)


@inlined
def enter(index: NDArray[np.int32], key: int, row: int) -> None:
    place = key & len(index) - 1
    while index[place] >= 0:
        place = place + 1 & len(index) - 1
    index[place] = row


@kernel
def _relink(incidents: Records, index: NDArray[np.int32], old_peers: Records, peers: Records) -> None:
    taken = 0
    for row, incident in enumerate(incidents):
        enter(index, incident["key"], row)
        at, incident["first_peer"] = incident["first_peer"], taken
        while at >= 0:
            peers[taken] = old_peers[at]
            at = old_peers[at]["next"]
            peers[taken]["next"] = taken + 1 if at >= 0 else -1
            taken += 1


def _with_room(count: int) -> int:
    return count * 3 // 2 + _LEAST_ROWS


class Ledger:
    def __init__(self) -> None:
        self.incidents, self.peers, self.arena = np.zeros(0, INCIDENT), np.zeros(0, PEER), lists.new_arena()
        self.index, self.use = np.zeros(0, np.int32), np.zeros(1, USE)

    @property
    def rows(self) -> Records:
        """Closed incidents too."""
        return self.incidents[: self.use[0]["incidents"]]

    @property
    def for_kernel(self) -> Tables:
        return self.incidents, self.index, self.peers, self.arena, self.use

    @property
    def held_bytes(self) -> int:
        return int(self.use[0]["held"] + 8 * self.arena[HELD])

    def peers_of(self, row: int) -> list[int]:
        """In the order of their coming."""
        found, at, following = [], int(self.incidents["first_peer"][row]), self.peers["next"]
        while at >= 0:
            found.append(at)
            at = int(following[at])
        return found

    def close(self, rows: NDArray[np.intp], until_bytes: int = -1) -> NDArray[np.intp]:
        """Closes these in turn, until no more than this is held. Returns those that it did."""
        return rows[: _close_until(self.incidents, self.peers, self.arena, self.use, rows, until_bytes)]

    def pack(self) -> None:
        """Drops what is closed, and makes room in proportion to what is left. Rows get new numbers."""
        kept = np.flatnonzero(self.rows["is_open"])
        incidents = np.zeros(_with_room(len(kept)), INCIDENT)
        self.rows.take(kept, out=incidents[: len(kept)], mode="clip")
        self.incidents, self.index = incidents, np.full(2 << len(incidents).bit_length(), -1, np.int32)
        live, taken = incidents[: len(kept)], int(incidents["peers"].sum())
        self.peers, old_peers = np.zeros(_with_room(taken), PEER), self.peers
        _relink(live, self.index, old_peers, self.peers)
        spans = [live[name] for name in _INCIDENT_LISTS] + [self.peers[:taken][name] for name in _PEER_LISTS]
        lists.compact(self.arena, spans, int(self.arena[HELD]) // 4 + 2 * SPARE_WORDS)
        self.use["incidents"], self.use["peers"] = len(kept), taken

    def tables(self) -> dict[str, Records]:
        peers, words = self.peers[: self.use[0]["peers"]], self.arena[: self.arena[lists.END]]
        return {"incidents": self.rows, "peers": peers, "arena": words, "use": self.use}

    def restore(self, stored: Stored) -> None:
        use = np.zeros(1, USE)
        stored.fill({"use": use})
        incidents, peers = np.zeros(use[0]["incidents"], INCIDENT), np.zeros(use[0]["peers"], PEER)
        arena = np.zeros(stored.tables["arena"].values[lists.END], np.int64)
        stored.fill({"incidents": incidents, "peers": peers, "arena": arena})
        self.incidents, self.peers, self.arena, self.use = incidents, peers, arena, use
        # By today's rows, which may have gained columns.
        is_open = incidents["is_open"]
        use["held"] = is_open.sum() * INCIDENT_BYTES + incidents["peers"][is_open].sum() * PEER_BYTES
        self.pack()
