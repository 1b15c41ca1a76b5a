"""The NSL-KDD features, counted as they are in the data."""

import numpy as np
from numpy.typing import NDArray

from nidplug.base.jit import kernel
from nidplug.features import per_flow
from nidplug.features.classic.common import ClassicSet, Columns, Past, host_keys
from nidplug.flows import FROM_NOWHERE, FROM_PACKAGE, ICMP, ICMP6, STATES, TCP, UDP, Records

# fmt: off
NAMES = (
    "duration", "protocol_type", "service", "flag", "src_bytes", "dst_bytes", "land", "wrong_fragment",
    "urgent", "hot", "num_failed_logins", "logged_in", "num_compromised", "root_shell", "su_attempted",
    "num_root", "num_file_creations", "num_shells", "num_access_files", "num_outbound_cmds",
    "is_host_login", "is_guest_login", "count", "srv_count", "serror_rate", "srv_serror_rate",
    "rerror_rate", "srv_rerror_rate", "same_srv_rate", "diff_srv_rate", "srv_diff_host_rate",
    "dst_host_count", "dst_host_srv_count", "dst_host_same_srv_rate", "dst_host_diff_srv_rate",
    "dst_host_same_src_port_rate", "dst_host_srv_diff_host_rate", "dst_host_serror_rate",
    "dst_host_srv_serror_rate", "dst_host_rerror_rate", "dst_host_srv_rerror_rate",
)
# fmt: on
_FROM_PACKAGE = ("num_failed_logins", "logged_in", "is_guest_login")
_UNOBSERVED = set(NAMES[NAMES.index("wrong_fragment") : NAMES.index("count")]) - set(_FROM_PACKAGE)

# fmt: off
_TCP_PORTS = {
    5: "rje", 7: "echo", 9: "discard", 11: "systat", 13: "daytime", 15: "netstat", 20: "ftp_data", 21: "ftp",
    22: "ssh", 23: "telnet", 25: "smtp", 37: "time", 42: "name", 43: "whois", 53: "domain", 57: "mtp",
    70: "gopher", 71: "remote_job", 79: "finger", 80: "http", 84: "ctf", 95: "supdup", 101: "hostnames",
    102: "iso_tsap", 105: "csnet_ns", 109: "pop_2", 110: "pop_3", 111: "sunrpc", 113: "auth", 117: "uucp_path",
    119: "nntp", 137: "netbios_ns", 138: "netbios_dgm", 139: "netbios_ssn", 143: "imap4", 150: "sql_net",
    175: "vmnet", 179: "bgp", 194: "IRC", 210: "Z39_50", 245: "link", 389: "ldap", 433: "nnsp", 443: "http_443",
    512: "exec", 513: "login", 514: "shell", 515: "printer", 520: "efs", 530: "courier", 540: "uucp",
    543: "klogin", 544: "kshell", 2784: "http_2784", 5190: "aol", 6000: "X11", 6667: "IRC", 8001: "http_8001",
}
# fmt: on
_UDP_PORTS = {53: "domain_u", 69: "tftp_u", 123: "ntp_u"}
_ICMP_TYPES = {8: "eco_i", 128: "eco_i", 0: "ecr_i", 129: "ecr_i", 3: "urp_i", 5: "red_i", 11: "tim_i"}
_SERVICES = (
    "other",
    "private",
    "urh_i",
    *dict.fromkeys([*_TCP_PORTS.values(), *_UDP_PORTS.values(), *_ICMP_TYPES.values()]),
)
_SERVICE = np.zeros((3, 65536), np.int64)  # TCP, UDP, ICMP
_SERVICE[:2, :1024] = _SERVICE[:2, 49152:] = _SERVICES.index("private")
for _kind, _named in enumerate((_TCP_PORTS, _UDP_PORTS, _ICMP_TYPES)):
    _SERVICE[_kind, list(_named)] = list(map(_SERVICES.index, _named.values()))

_FLAGS = tuple(state for state in STATES if state not in ("SHR", "RSTRH"))
_FLAG = np.array([_FLAGS.index(state if state in _FLAGS else "OTH") for state in STATES])
_SYN_ERROR = np.isin(_FLAGS, ("S0", "S1", "S2", "S3", "SH"))
_REJ_ERROR = np.isin(_FLAGS, ("REJ", "RSTO", "RSTR", "RSTOS0"))

_DEPTH = 1 << 15  # flows that the two-second window can look back over
_MOST_VISITS = 2048
_LATEST_LOGGING = 3700.0
_SUMS = ("count", "syn_errors", "rej_errors", "alike", "distinct", "same_src_port")


@kernel
def _sum_over_window(
    past: Records,
    preceding: NDArray[np.int64],
    flows: Records,
    seconds: float,
    last: int,
    out: NDArray[np.int64],
) -> None:
    """For each flow, _SUMS over itself and the earlier flows with its `key`, within `last` flows.

    With `seconds`, only those that started up to that long before it, and at most 511.
    """
    groups = max(past["key"].max() if len(past) else 0, flows["key"].max()) + 1
    others = max(past["other"].max() if len(past) else 0, flows["other"].max()) + 1
    newest, earlier, last_counted_for = (
        np.full(groups, -1),
        np.empty(len(past), np.int64),
        np.full(others, -1),
    )
    linked = 0
    for row, flow in enumerate(flows):
        while linked < preceding[row]:
            earlier[linked], newest[past[linked]["key"]] = newest[past[linked]["key"]], linked
            linked += 1
        count = alike = distinct = same_port = 1
        syn_errors, rej_errors, at = int(flow["syn_error"]), int(flow["rej_error"]), newest[flow["key"]]
        last_counted_for[flow["other"]] = row
        for _ in range(_MOST_VISITS):
            if at <= max(linked - last, -1) or count == 511:
                break
            other, at = past[at], earlier[at]
            if seconds and not 0 <= flow["ts"] - other["ts"] <= seconds:
                if other["end"] < flow["ts"] - _LATEST_LOGGING:
                    break
                continue
            count += 1
            syn_errors += other["syn_error"]
            rej_errors += other["rej_error"]
            alike += other["other"] == flow["other"]
            same_port += other["src_port"] == flow["src_port"]
            distinct += last_counted_for[other["other"]] != row
            last_counted_for[other["other"]] = row
        for place, value in enumerate((count, syn_errors, rej_errors, alike, distinct, same_port)):
            out[place, row] = value


_ROW = np.dtype(
    [
        ("ts", "f8"),
        ("end", "f8"),
        ("key", "i8"),
        ("other", "i8"),
        ("src_port", "u2"),
        ("syn_error", "?"),
        ("rej_error", "?"),
    ],
    align=True,
)


def _extract(past: Past, records: Records, details: Records) -> Columns:
    proto, own = records["proto"], np.empty((len(per_flow.NAMES), len(records)), np.float32)
    per_flow.describe(records, own)
    icmp = (proto == ICMP) | (proto == ICMP6)
    kind = np.select([proto == TCP, proto == UDP, icmp], [0, 1, 2], 3)
    service = _SERVICE[kind % 3, np.where(icmp, records["src_port"], records["dst_port"])] * (kind < 3)
    service[(proto == ICMP) & (records["src_port"] == 3) & (records["dst_port"] == 1)] = _SERVICES.index(
        "urh_i"
    )
    flag, dst = (
        np.where(proto == TCP, _FLAG[records["state"]], _FLAGS.index("SF")),
        host_keys(records, "dst"),
    )
    found = {name: details[name] for name in _FROM_PACKAGE} | {
        "duration": np.floor(records["duration"]),
        "protocol_type": kind,
        "service": service,
        "flag": flag,
        "src_bytes": own[per_flow.NAMES.index("orig_payload")],
        "dst_bytes": own[per_flow.NAMES.index("resp_payload")],
        "land": (host_keys(records, "src") == dst) & (records["src_port"] == records["dst_port"]),
    }
    # In the data, a served HTTP request counts as logged in.
    found["logged_in"] = np.maximum(found["logged_in"], details["response_body_len"] > 0)

    rows = np.zeros(len(records), _ROW)
    rows["ts"], rows["end"], rows["src_port"] = (
        records["ts"],
        records["ts"] + records["duration"],
        records["src_port"],
    )
    rows["syn_error"], rows["rej_error"], rows["key"], rows["other"] = (
        _SYN_ERROR[flag],
        _REJ_ERROR[flag],
        dst,
        service,
    )
    columns, preceding = past.before({"rows": rows}, records["interim"])
    both = np.concatenate([columns["rows"], rows], dtype=_ROW)
    both["key"] = np.unique(both["key"], return_inverse=True)[1]
    for by_service in (False, True):
        for prefix, seconds, last in (("", 2.0, _DEPTH), ("dst_host_", 0.0, 255)):
            sums = np.empty((len(_SUMS), len(rows)), np.int64)
            _sum_over_window(both[: -len(rows)], preceding, both[-len(rows) :], seconds, last, sums)
            found |= _rates(prefix + "srv_" * by_service, by_service, dict(zip(_SUMS, sums, strict=True)))
        both["key"], both["other"] = both["other"].copy(), both["key"].copy()
    return found


def _rates(prefix: str, by_service: bool, sums: Columns) -> Columns:
    variety = np.where(sums["distinct"] > 1, sums["distinct"], 0)
    parts = {"serror_rate": sums["syn_errors"], "rerror_rate": sums["rej_errors"]} | (
        {"diff_host_rate": variety}
        if by_service
        else {
            "same_srv_rate": sums["alike"],
            "diff_srv_rate": variety,
            "same_src_port_rate": sums["same_src_port"],
        }
    )
    return {f"{prefix}count": sums["count"]} | {
        prefix + name: (part / sums["count"]).round(2) for name, part in parts.items()
    }


SET = ClassicSet(
    NAMES,
    dict.fromkeys(_FROM_PACKAGE, FROM_PACKAGE) | dict.fromkeys(_UNOBSERVED, FROM_NOWHERE),
    _DEPTH,
    _extract,
    {"protocol_type": ("tcp", "udp", "icmp", "other"), "service": _SERVICES, "flag": _FLAGS},
    frozenset(name for name in NAMES if name.endswith("_rate")),
)
