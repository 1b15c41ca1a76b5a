"""How Zeek logs each kind of exchange. Each function fills in flows whose ends and starts are set."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nidplug import flows
from nidplug.flows import FLOW, ICMP, ICMP6, STATES, TCP, UDP, Records

STATE = {name: code for code, name in enumerate(STATES)}
_SEGMENT = 1448


def ends(ts: ArrayLike, src: ArrayLike, src_port: ArrayLike, dst: ArrayLike, dst_port: ArrayLike) -> Records:
    records = np.zeros(np.size(ts), FLOW)
    records["ts"], records["src"], records["dst"] = ts, src, dst
    records["src_port"], records["dst_port"] = src_port, dst_port
    records["local_orig"] = records["local_resp"] = -1
    return records


def _ipv6_extra(records: Records) -> NDArray[Any]:
    return np.where(records["src"][:, 0] != 0, 20, 0)


def _fill(
    records: Records, proto: int, state: ArrayLike, duration: ArrayLike, **sides: tuple[Any, ...]
) -> Records:
    """Each side is its packets, its payload, and all its header bytes as in IPv4."""
    records = records.copy()
    records["proto"], records["state"], records["duration"] = proto, state, duration
    for side in ("orig", "resp"):
        packets, payload, headers = sides.get(side, (0, 0, 0))
        records[f"{side}_pkts"], records[f"{side}_bytes"] = packets, np.round(payload)
        records[f"{side}_ip_bytes"] = records[f"{side}_bytes"] + headers + packets * _ipv6_extra(records)
    lone = records["orig_pkts"] + records["resp_pkts"] <= 1
    records["duration"][lone] = 0
    records["orig_bytes"][lone] = records["resp_bytes"][lone] = np.nan
    return records


def unanswered(records: Records, syn_size: Any, tries: Any = 1, pause: Any = 1.0) -> Records:
    """SYNs into silence, with a doubling pause."""
    return _fill(
        records, TCP, STATE["S0"], pause * (2.0 ** (tries - 1) - 1), orig=(tries, 0, tries * syn_size)
    )


def refused(records: Records, syn_size: Any, rtt: Any) -> Records:
    return _fill(records, TCP, STATE["REJ"], rtt, orig=(1, 0, syn_size), resp=(1, 0, 40))


def half_open(records: Records, syn_size: Any, rtt: Any, reset: bool) -> Records:
    """A SYN and its SYN-ACK, then a reset or nothing."""
    orig = (2, 0, syn_size + 40) if reset else (1, 0, syn_size)
    return _fill(records, TCP, STATE["RSTO" if reset else "S1"], rtt, orig=orig, resp=(1, 0, syn_size))


def stray(records: Records, state: str, answered: bool, payload: Any = 0) -> Records:
    """One segment outside any connection, and perhaps the reset that it draws."""
    resp = (1, 0, 40) if answered else (0, 0, 0)
    return _fill(records, TCP, STATE[state], 1e-3, orig=(1, payload, 40), resp=resp)


def session(
    records: Records,
    up: Any,
    down: Any,
    duration: Any,
    service: int = flows.UNIDENTIFIED,
    turns: Any = 1,
    state: ArrayLike = STATE["SF"],
    header: int = 52,
) -> Records:
    """A TCP connection in which the sides take `turns` turns to speak."""
    turns = np.round(turns)
    data = [
        np.where(size > 0, np.maximum(np.ceil(size / _SEGMENT), np.minimum(turns, size)), 0)
        for size in (up, down)
    ]
    sent = np.round(4 + data[0] + np.floor(data[1] / 2))  # SYN, ACK, FIN and the last ACK
    received = np.round(2 + data[1] + np.floor(data[0] / 2))
    records = _fill(
        records,
        TCP,
        state,
        duration,
        orig=(sent, up, sent * header + 8),
        resp=(received, down, received * header + 8),
    )
    records["service"] = service
    return records


def datagrams(
    records: Records, up: Any, down: Any, duration: Any, service: int = flows.UNIDENTIFIED, packets: Any = 1
) -> Records:
    """UDP, with `up` and `down` bytes in each packet. No answer where `down` is 0."""
    packets = np.round(packets)
    answers = np.where(np.asarray(down) > 0, packets, 0)
    state = np.where(answers > 0, STATE["SF"], STATE["S0"])
    orig, resp = (
        (packets, np.round(up) * packets, 28 * packets),
        (answers, np.round(down) * answers, 28 * answers),
    )
    records = _fill(records, UDP, state, duration, orig=orig, resp=resp)
    records["service"] = service
    return records


def icmp(records: Records, kind: int, size: Any, answered: Any, duration: Any, packets: Any = 1) -> Records:
    records = datagrams(records, size, np.where(answered, size, 0), duration, packets=packets)
    ipv6 = _ipv6_extra(records) > 0
    records["proto"], records["state"] = np.where(ipv6, ICMP6, ICMP), STATE["OTH"]
    records["src_port"] = np.where(ipv6 & (kind == 8), 128, kind)
    records["dst_port"] = np.where(ipv6 & (kind == 8), 129, 3 if kind == 3 else 0)
    return records


def logged_at(records: Records) -> NDArray[np.float64]:
    """When Zeek writes each flow: soon after a close or a lone SYN, else after a silence."""
    lingers = np.isin(records["state"], [STATE[name] for name in ("OTH", "S1", "S2", "S3")])
    wait = np.where(
        records["proto"] == TCP, np.where(lingers, 300, 5), np.where(records["service"] == flows.DNS, 10, 60)
    )
    moment: NDArray[np.float64] = records["ts"] + records["duration"] + wait
    return moment
