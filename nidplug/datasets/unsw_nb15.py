"""UNSW-NB15: the two partitions, and the raw files, which have no header and other names."""

from collections.abc import Sequence

import numpy as np

from nidplug.datasets.layout import Columns, Layout, plain
from nidplug.features.classic.unsw_nb15 import NAMES, SET

# fmt: off
_RAW = (
    "srcip", "sport", "dstip", "dsport", "proto", "state", "dur", "sbytes", "dbytes", "sttl", "dttl", "sloss",
    "dloss", "service", "sload", "dload", "spkts", "dpkts", "swin", "dwin", "stcpb", "dtcpb", "smean", "dmean",
    "trans_depth", "response_body_len", "sjit", "djit", "stime", "ltime", "sinpkt", "dinpkt", "tcprtt", "synack",
    "ackdat", "is_sm_ips_ports", "ct_state_ttl", "ct_flw_http_mthd", "is_ftp_login", "ct_ftp_cmd", "ct_srv_src",
    "ct_srv_dst", "ct_dst_ltm", "ct_src_ltm", "ct_src_dport_ltm", "ct_dst_sport_ltm", "ct_dst_src_ltm",
    "attack_cat", "label",
)
# fmt: on
_ALIASES = {
    "smeansz": "smean",
    "dmeansz": "dmean",
    "res_bdy_len": "response_body_len",
    "sintpkt": "sinpkt",
    "dintpkt": "dinpkt",
}
# The raw files leave a normal row's category blank, so there `label` speaks, with 0 or 1.
_SPELLINGS = {"0": "Benign", "1": "Attack", "normal": "Benign", "backdoors": "Backdoor", "dos": "DoS"}


def _header_for(row: Sequence[str]) -> Sequence[str]:
    return _RAW if len(row) == len(_RAW) and row[0].count(".") == row[2].count(".") == 3 else ()


def _with_rate(columns: Columns) -> Columns:
    if "rate" in columns or not {"spkts", "dpkts", "dur"} <= columns.keys():
        return columns
    gaps, seconds = columns["spkts"] + columns["dpkts"] - 1, columns["dur"]
    return columns | {"rate": np.divide(gaps, seconds, out=np.zeros_like(gaps), where=seconds > 0)}


LAYOUT = Layout(
    "unsw-nb15",
    NAMES,
    tuple(SET.vocabularies),
    ("attack_cat", "label"),
    lambda label: _SPELLINGS.get(plain(label), label.capitalize()),
    _ALIASES,
    _header_for,
    ("rate", "ct_flw_http_mthd", "is_ftp_login", "ct_ftp_cmd"),
    _with_rate,
)
