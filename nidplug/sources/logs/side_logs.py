"""Zeek's logs beside conn.log: how each is known, and which of its columns are read."""

from collections.abc import Collection
from dataclasses import dataclass

import pyarrow as pa

from nidplug.sources.logs import columns, segments

_TEXT, _WORD, _NUMBER, _FLAG = pa.binary(), pa.string(), pa.float64(), pa.bool_()


@dataclass(frozen=True)
class SideLog:
    name: str
    marks: tuple[str, ...]
    """Where nothing names the log, any one of these columns shows it."""
    own: dict[str, pa.DataType]
    needs: tuple[str, ...] = ()
    """Those of its own without which no row tells anything. The rest differ between versions and packages."""

    def missing(self, names: Collection[str]) -> list[str]:
        return [name for name in (*columns.ENDS, *self.needs) if name not in names and name != "uid"]

    @property
    def types(self) -> dict[str, pa.DataType]:
        return {name: columns.TYPES[name] for name in (*columns.ENDS, "proto", *segments.COLUMNS)} | self.own


_HELLO = dict.fromkeys(("server_name", "ja3", "ja4"), _TEXT)
_QUIC_MARKS = ("client_initial_dcid", "client_scid", "server_scid")
SIDE_LOGS = {
    log.name: log
    for log in (
        SideLog(
            "dns",
            ("qtype", "qtype_name", "rejected", "query"),
            {"query": _TEXT, "qtype": _NUMBER, "qtype_name": _WORD, "rcode": _NUMBER, "answers": _TEXT}
            | {"rcode_name": _WORD},
            ("query",),
        ),
        SideLog("quic", _QUIC_MARKS, _HELLO),
        SideLog(
            "ssl",
            ("established", "ssl_history", "resumed", "server_name"),
            _HELLO | dict.fromkeys(("subject", "issuer", "validation_status"), _TEXT),
        ),
        SideLog(
            "http",
            ("request_body_len", "status_code", "uri"),
            {
                "method": _WORD,
                **dict.fromkeys(("host", "uri", "user_agent", "username"), _TEXT),
                **dict.fromkeys(("trans_depth", "request_body_len", "response_body_len"), _NUMBER),
                "status_code": _NUMBER,
            },
        ),
        SideLog("ssh", ("auth_attempts", "auth_success"), {"auth_attempts": _NUMBER, "auth_success": _FLAG}),
        SideLog("ftp", ("reply_code",), {"user": _TEXT, "reply_code": _NUMBER}, ("reply_code",)),
        SideLog(
            "ntlm",
            ("domainname", "server_nb_computer_name", "server_dns_computer_name"),
            {"username": _TEXT, "success": _FLAG},
        ),
        SideLog(
            "kerberos",
            ("request_type",),
            {"request_type": _TEXT, "client": _TEXT, "success": _FLAG, "error_msg": _TEXT},
            ("request_type", "success"),
        ),
    )
}
UNLIKE = ("conn_state", "orig_ip_bytes", "request_path", "call_id")
"""Columns of conn.log and sip.log, which may have some of the marks too."""


def canonical(name: str) -> str:
    return columns.canonical(name).lower().replace(" ", "_")
