"""From an incident's rows to its alert."""

import hashlib
from collections.abc import Mapping, Sequence
from functools import lru_cache
from ipaddress import IPv4Address, IPv6Address, ip_network
from operator import attrgetter
from socket import inet_ntoa
from typing import Any

from nidplug.alerts.alert import ALERT, LEAD, Alert, Peer, Sample
from nidplug.alerts.classes import SEVERITIES, class_named
from nidplug.alerts.community_id import community_id
from nidplug.alerts.counting import ALLIED
from nidplug.alerts.doubts import Doubt, words_of
from nidplug.alerts.evidence import evidence_of, ranking_score
from nidplug.alerts.finding import Kind
from nidplug.alerts.ledger import Ledger
from nidplug.alerts.plain_rows import plain_incident, plain_peer
from nidplug.alerts.policy import FROM, ROLES
from nidplug.alerts.reasons import reasons
from nidplug.alerts.trace import callers_of
from nidplug.base import lists
from nidplug.base.addresses import from_pair
from nidplug.flows import PROTOCOLS, TCP, UDP

_MOST_BEATS = 16
Measured = Mapping[str, Sequence[Any]]
"""A judge's own evidence by name: its value and its wording."""


@lru_cache(1024)
def _address(pair: Any) -> tuple[IPv4Address | IPv6Address, str]:
    address = from_pair(pair)
    return address, inet_ntoa(address.packed) if address.version == 4 else str(address)


def _peer(peer: Any, ledger: Ledger) -> Peer:
    has_port = peer.proto in (TCP, UDP) and peer.port_lead * 2 > peer.flows
    name = lists.texts(ledger.arena, peer.name)[0] if peer.name[lists.USED] else None
    return Peer(_address(peer.dst)[1], name, peer.dst_port if has_port else None, peer.flows)


def _transport(number: int) -> str:
    return PROTOCOLS.get(number, "unknown_transport")


def describe(
    ledger: Ledger,
    row: int,
    kind: Kind,
    sensor: str,
    measured: Measured,
    exhibits: Sequence[Any],
    new_peers: Sequence[int],
    **flags: bool,
) -> Alert:
    incident = plain_incident(ledger.incidents, row)
    rows = {at: plain_peer(ledger.peers, at) for at in ledger.peers_of(row)}
    busiest = sorted(rows.values(), key=attrgetter("flows"), reverse=True)
    peers = tuple(_peer(peer, ledger) for peer in busiest)
    # Any control server is worth naming. Other classes have a target only if most of their flows go to it.
    leads = incident.lasts or busiest[0].flows * 2 > incident.flows
    seen = evidence_of(incident, busiest, busiest[0] if leads else None, ledger.arena)
    has_host = leads or seen["hosts"] == 1
    has_port = (leads or seen["ports"] == 1) and peers[0].dst_port is not None
    proto = busiest[0].proto if has_port or not incident.many_protos else None

    uids = tuple(dict.fromkeys(lists.texts(ledger.arena, incident.uids)))
    (src, src_text), (dst, dst_text) = _address(incident.src), _address(incident.dst)
    sample = Sample(
        uids[0],
        src_text,
        incident.src_port,
        dst_text,
        incident.dst_port,
        _transport(incident.proto),
        incident.ts,
    )
    host = sample.src if incident.role == FROM else sample.dst
    if kind.is_wide:
        host = str(ip_network((dst, 16 if dst.version == 4 else 48), strict=False))
    # Not from the uid, which Zeek draws afresh each time it reads a capture.
    identity = (
        f"{kind.label} {host} {sample.src} {sample.src_port} {sample.dst} {sample.dst_port} {incident.ts:.6f}"
    )
    if incident.id_salt:
        identity += f" {incident.id_salt}"
    from_judge = [wording.format(value) for value, wording in measured.values() if wording]
    judged = {name: value for name, (value, _) in measured.items()}
    # A judge's rhythm is of a few beats, of any peer. But it counts a burst as one, and knows the earlier flows.
    is_off = not 0.2 < seen.get("period_seconds", 0) / judged.get("period_seconds", 1) < 2
    seen = seen | judged if is_off and len(peers) == 1 else judged | seen
    seen["grounds"] = max(incident.grounds.bit_count(), 1)
    if kind.is_wide:
        from_judge.insert(0, f"spread over {host}")
    if incident.grounds & ALLIED:
        from_judge.append(
            f"the host also has an alert for {str(class_named(kind.label).ally).replace('_', ' ')}"
        )
    is_lead = kind.is_lead or not incident.alerted
    doubt = (words_of(incident.doubt) or Doubt.TOO_FEW.words) if is_lead else None
    said = reasons(seen, peers if leads and not incident.spreads else (), from_judge, kind.noun)
    return Alert(
        id=hashlib.sha256(identity.encode()).hexdigest()[:16],
        first_ts=round(incident.first_ts, 6),
        last_ts=round(incident.last_ts, 6),
        label=kind.label,
        score=ranking_score(incident.score_sum / incident.flows, seen, incident.severity, is_lead),
        severity=SEVERITIES[0 if is_lead else incident.severity],
        src=sample.src if seen["sources"] == 1 else None,
        dst=peers[0].dst if has_host else None,
        dst_port=peers[0].dst_port if has_port else None,
        proto=None if proto is None else _transport(proto),
        flows=incident.flows,
        uids=uids,
        community_id=community_id(src, sample.src_port, dst, sample.dst_port, incident.proto),
        reasons=(*said, f"no alert, since {doubt}") if doubt else said,
        technique=kind.technique,
        model=kind.judge,
        sensor=sensor,
        behaviour=kind.behaviour,
        name=peers[0].name if has_host else None,
        evidence=seen,
        peers=peers,
        sample=sample,
        subject=f"{ROLES[incident.role]} {host}",
        is_new=not incident.told,
        new_peers=tuple(_peer(rows[at], ledger) for at in new_peers),
        status=LEAD if is_lead else ALERT,
        doubt=doubt,
        trace=tuple(lists.words_of(ledger.arena, incident.trace).tolist()),
        beats=tuple(tuple(beat) for exhibit in exhibits if not isinstance(exhibit, str) for beat in exhibit)[
            :_MOST_BEATS
        ],
        examples=tuple(exhibit for exhibit in exhibits if isinstance(exhibit, str)),
        callers=callers_of(lists.words_of(ledger.arena, incident.callers)) if seen["sources"] > 1 else (),
        peer_starts=tuple(peer.first_ts for peer in busiest),
        segment=incident.segment,
        **flags,
    )
