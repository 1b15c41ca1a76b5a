"""The UNSW-NB15 features, by the data set's published definitions."""

import numpy as np
from numpy.typing import NDArray

from nidplug.base.jit import kernel
from nidplug.base.slots import digest
from nidplug.features.classic.common import ClassicSet, Columns, Past, host_keys
from nidplug.flows import (
    FROM_NOWHERE,
    FROM_PACKAGE,
    FROM_ZEEK,
    ICMP,
    ICMP6,
    STATES,
    TCP,
    UDP,
    UNSW_SERVICES,
    Records,
)

# fmt: off
NAMES = (
    "dur", "proto", "service", "state", "spkts", "dpkts", "sbytes", "dbytes", "rate", "sttl", "dttl",
    "sload", "dload", "sloss", "dloss", "sinpkt", "dinpkt", "sjit", "djit", "swin", "stcpb", "dtcpb",
    "dwin", "tcprtt", "synack", "ackdat", "smean", "dmean", "trans_depth", "response_body_len",
    "ct_srv_src", "ct_state_ttl", "ct_dst_ltm", "ct_src_dport_ltm", "ct_dst_sport_ltm", "ct_dst_src_ltm",
    "is_ftp_login", "ct_ftp_cmd", "ct_flw_http_mthd", "ct_src_ltm", "ct_srv_dst", "is_sm_ips_ports",
)
# fmt: on
_LAST = 100
_PROTOCOLS = {
    TCP: "tcp",
    UDP: "udp",
    ICMP: "icmp",
    ICMP6: "ipv6-icmp",
    2: "igmp",
    47: "gre",
    89: "ospf",
    132: "sctp",
}
_PROTO = np.array([[*_PROTOCOLS, number].index(number) for number in range(256)])
_STATES = ("FIN", "CON", "INT", "REQ", "RST", "ECO", "URH")
_TCP = {
    "SF": "FIN",
    "S0": "REQ",
    "S2": "FIN",
    "S3": "FIN",
    "SH": "FIN",
    "SHR": "FIN",
    "S1": "CON",
    "OTH": "CON",
}
_TCP_STATE = np.array([_STATES.index(_TCP.get(state, "RST")) for state in STATES])
_AS_READ = (
    "sttl",
    "dttl",
    "sloss",
    "dloss",
    "synack",
    "ackdat",
    "trans_depth",
    "response_body_len",
    "is_ftp_login",
)


@kernel
def _count_alike(
    past: NDArray[np.int64], preceding: NDArray[np.int64], keys: NDArray[np.int64], out: NDArray[np.int64]
) -> None:
    for row, key in enumerate(keys):
        alike = 1  # the flow itself
        for other in past[max(preceding[row] - (_LAST - 1), 0) : preceding[row]]:
            alike += other == key
        out[row] = alike if key else 0


def _state_and_ttl(
    state: NDArray[np.int64], sttl: NDArray[np.float32], dttl: NDArray[np.float32]
) -> NDArray[np.int64]:
    """The published rule, which lists the TTLs of the testbed's own machines."""
    rules = (
        ("FIN", (62, 63, 254, 255), (252, 253)),
        ("INT", (0, 62, 254), (0,)),
        ("CON", (62, 254), (60, 252, 253)),
        (None, (), ()),  # 4 and 5 are for states that Zeek doesn't have
        (None, (), ()),
        ("REQ", (254,), (0,)),
    )
    conditions = [
        (state == (*_STATES, None).index(name)) & np.isin(sttl, src) & np.isin(dttl, dst)
        for name, src, dst in rules
    ]
    return np.select(conditions, list(range(1, 7)), 0)


def _extract(past: Past, records: Records, details: Records) -> Columns:
    proto, dur, answered = records["proto"], records["duration"], records["resp_pkts"] > 0
    icmp = (proto == ICMP) | (proto == ICMP6)
    cases = {
        "ECO": icmp & np.isin(records["src_port"], (8, 128)),
        "URH": icmp & (records["src_port"] == np.where(proto == ICMP, 3, 1)),
        "CON": answered,
    }
    other = np.select(list(cases.values()), list(map(_STATES.index, cases)), _STATES.index("INT"))
    found = {name: details[name] for name in (*_AS_READ, "ct_ftp_cmd", "service")}
    found |= {"dur": dur, "proto": _PROTO[proto], "tcprtt": details["synack"] + details["ackdat"]}
    found["state"] = np.where(proto == TCP, _TCP_STATE[records["state"]], other)
    found["ct_state_ttl"] = _state_and_ttl(found["state"], details["sttl"], details["dttl"])

    per_second = np.divide(1, np.maximum(dur, 1e-6), out=np.zeros(len(dur)), where=dur > 0)
    for side, way in (("s", "orig"), ("d", "resp")):
        packets, size = (
            records[f"{way}_pkts"].astype(np.float64),
            records[f"{way}_ip_bytes"].astype(np.float64),
        )
        found[f"{side}pkts"], found[f"{side}bytes"] = packets, size
        found[f"{side}mean"] = np.round(size / np.maximum(packets, 1))
        found[f"{side}load"] = 8 * (size - size // np.maximum(packets, 1)) * per_second
        found[f"{side}inpkt"] = np.where(packets > 1, 1000 * dur / np.maximum(packets - 1, 1), 0)
        found[f"{side}win"] = np.minimum(details[f"{side}win"], 255)  # as in the data
    found["rate"] = np.maximum(found["spkts"] + found["dpkts"] - 1, 0) * per_second

    src, dst = host_keys(records, "src"), host_keys(records, "dst")
    found["is_sm_ips_ports"] = (src == dst) & (records["src_port"] == records["dst_port"])
    keys = {
        "ct_srv_src": digest(src, details["service"]),
        "ct_srv_dst": digest(dst, details["service"]),
        "ct_dst_ltm": dst,
        "ct_src_ltm": src,
        "ct_src_dport_ltm": digest(src, records["dst_port"]),
        "ct_dst_sport_ltm": digest(dst, records["src_port"]),
        "ct_dst_src_ltm": digest(src, dst),
        "ct_flw_http_mthd": digest(src, dst) * (details["trans_depth"] > 0),
    }
    earlier, preceding = past.before(keys, records["interim"])
    for name, key in keys.items():
        found[name] = np.empty(len(records), np.int64)
        _count_alike(earlier[name], preceding, key, found[name])
    return found


SET = ClassicSet(
    NAMES,
    dict.fromkeys(
        (*_AS_READ, "swin", "dwin", "tcprtt", "ct_state_ttl", "ct_ftp_cmd", "ct_flw_http_mthd"), FROM_PACKAGE
    )
    | dict.fromkeys(("sloss", "dloss"), FROM_ZEEK)
    | dict.fromkeys(("sjit", "djit", "stcpb", "dtcpb"), FROM_NOWHERE),
    _LAST,
    _extract,
    {"proto": (*_PROTOCOLS.values(), "unas"), "service": UNSW_SERVICES, "state": _STATES},
    frozenset(("dur", "rate", "sload", "dload", "sinpkt", "dinpkt", "tcprtt", "synack", "ackdat")),
    frozenset(("sttl", "dttl", "ct_state_ttl", "swin", "dwin")),
)
