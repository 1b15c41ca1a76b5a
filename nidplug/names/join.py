"""Joins each flow to its name: what its own connection asked for, or else the lookup that gave its address."""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from nidplug.base.jit import AHEAD, fetch_row, lean
from nidplug.base.padded import copy, key_of, keys_of, padded
from nidplug.base.stored import Part
from nidplug.base.table import Index, Table, claim, find, foresee, mix, release
from nidplug.events import LOOKUP, REQUEST, UID_BYTES, address_digests
from nidplug.flows import BY_HANDSHAKE, BY_LOOKUP, BY_PROXY, BY_REQUEST, NAME_BYTES, NAMED, Record, Records

DNS_PORT = 53
_ANSWER = np.dtype([("ts", "f8"), ("name", "u1", NAME_BYTES)], align=True)
_ANSWER_SECONDS = 2 * 86400.0  # programs keep an address far longer than its TTL
_ANYONE = 1
_WEB_PORT = 80

Keys = NDArray[np.int64]


@lean
def _host(flow: Record) -> int:
    return mix(flow["src"][0], flow["src"][1])


@lean
def _connection(flow: Record, uid: int) -> int:
    """With fixed seeds, uids repeat between Zeek's runs."""
    return mix(uid, flow["src_port"] ^ flow["dst_port"])


@lean
def _note_lookup(index: Index, answers: Records, event: Record) -> None:
    host = _host(event["flow"])
    claim(index, mix(host, 0))  # its lookups are seen
    for address in event["answers"]:
        if not address:
            break
        for asker in (host, _ANYONE):
            answer = answers[claim(index, mix(asker, address))[0]]
            answer["ts"] = event["flow"]["ts"]
            copy(event["name"], answer["name"])


@lean
def _note_connection(index: Index, connections: Records, event: Record) -> None:
    key = _connection(event["flow"], key_of(event["uid"]))
    row, is_new = find(index, key), False
    if row < 0:
        row, is_new = claim(index, key)
    known = connections[row]
    if is_new:
        known["name"][:] = known["agent"][:] = known["fingerprint"][:] = 0
        known["by"], known["untrusted"], known["logged_in"], known["port"] = 0, False, False, 0
        known["log"] = event["kind"]
    by = BY_PROXY if event["proxied"] else BY_REQUEST if event["kind"] == REQUEST else BY_HANDSHAKE
    # An address is no name, unless a proxy was asked for it.
    has_name = event["name"][0] and (by == BY_PROXY or not event["is_address"])
    if has_name and (not known["by"] or known["by"] < by == BY_PROXY):
        copy(event["name"], known["name"])
        known["by"], known["port"] = by, (event["port"] or _WEB_PORT) if by == BY_PROXY else 0
    if not known["agent"][0]:
        copy(event["agent"], known["agent"])
    if not known["fingerprint"][0]:
        copy(event["fingerprint"], known["fingerprint"])
    known["untrusted"] |= event["untrusted"]
    known["logged_in"] |= event["succeeded"] and not event["failures"]


@lean
def _look_up(index: Index, answers: Records, flow: Record, address: int, named: Record) -> None:
    row = find(index, mix(_ANYONE, address))
    if row < 0 or flow["ts"] - answers[row]["ts"] > _ANSWER_SECONDS:
        return
    named["looked_up"] = True
    if named["by"]:
        return
    own = find(index, mix(_host(flow), address))
    # Another's lookup names it only where this host's own can't be seen, as behind a resolver.
    if own >= 0 or find(index, mix(_host(flow), 0)) < 0:
        copy(answers[own if own >= 0 else row]["name"], named["name"])
        named["by"] = BY_LOOKUP


@lean
def _foresee_event(lookups: Index, open_index: Index, events: Records, at: int) -> None:
    fetch_row(events, at + 2 * AHEAD)
    event = events[min(at + AHEAD, len(events) - 1)]
    if event["kind"] != LOOKUP:
        foresee(open_index, _connection(event["flow"], key_of(event["uid"])))
    for address in event["answers"]:
        if not address:
            break
        for asker in (_host(event["flow"]), _ANYONE):
            foresee(lookups, mix(asker, address))


@lean
def _join(
    tables: tuple[Index, Records, Index, Records],
    events: Records,
    before: NDArray[np.intp],
    records: Records,
    uids: Keys,
    addresses: NDArray[np.uint32],
    out: Records,
) -> None:
    lookups, answers, open_index, connections = tables
    told = 0
    for row, due in enumerate(before):
        for at in range(told, due):
            _foresee_event(lookups, open_index, events, at)
            event, told = events[at], at + 1
            if event["kind"] == LOOKUP and event["flow"]["dst_port"] == DNS_PORT:
                _note_lookup(lookups, answers, event)
            elif event["kind"] != LOOKUP:
                _note_connection(open_index, connections, event)
        if row < len(records):
            soon = min(row + AHEAD, len(records) - 1)
            foresee(open_index, _connection(records[soon], uids[soon]))
            foresee(lookups, mix(_ANYONE, addresses[soon]))
            foresee(lookups, mix(_host(records[soon]), addresses[soon]))
            flow, key = records[row], _connection(records[row], uids[row])
            known = find(open_index, key)
            if known >= 0:
                out[row] = connections[known]
                if not flow["interim"]:
                    release(open_index, key)
            if out[row]["by"] != BY_PROXY:
                out[row]["port"] = flow["dst_port"]
                _look_up(lookups, answers, flow, addresses[row], out[row])


class Join:
    """One sensor's. It goes by addresses and uids alone, since the other logs don't name a VLAN."""

    def __init__(self) -> None:
        self._answers, self._connections = Table(1 << 18, _ANSWER), Table(1 << 17, NAMED)

    def parts(self) -> dict[str, Part]:
        return {"answers": self._answers, "connections": self._connections}

    def named(
        self, events: Records, before: NDArray[np.intp], records: Records, uids: pa.StringArray
    ) -> Records | None:
        """A NAMED for each flow, which comes after `before` of the events. None while there have been none."""
        answers, connections = self._answers, self._connections
        if not (len(events) or len(answers.used) or len(connections.used)):
            return None
        out = np.zeros(len(records), NAMED)
        _join(
            (answers.index, answers.rows, connections.index, connections.rows),
            events,
            np.append(before, len(events)),
            np.ascontiguousarray(records),
            keys_of(padded(uids, UID_BYTES)),
            address_digests(records["dst"]),
            out,
        )
        return out
