"""Brings the rows of each of Zeek's side logs to the normal form of events."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from nidplug.base.arrays import from_numpy, strings, to_numpy
from nidplug.flows import Flows
from nidplug.sources.logs.blocks import POOL
from nidplug.sources.logs.events import Columns, flags, matches, to_events
from nidplug.sources.logs.side_logs import SideLog

# Never PREAUTH_REQUIRED, which is how every ordinary login starts.
_REFUSED_TICKET = (
    r"(?i)PREAUTH_FAILED|C_PRINCIPAL_UNKNOWN|CLIENT_(REVOKED|NOT_FOUND|NOTYET|LOCKED_OUT)|LOCKED OUT"
    r"|(KEY|NAME)_EXP|BAD_INTEGRITY"
)
_RCODES = ("NOERROR", "FORMERR", "SERVFAIL", "NXDOMAIN", "NOTIMP", "REFUSED")
_NUMERALS = tuple(map(str, range(24)))  # ECS gives a name, and Security Onion a number


def with_commas(lists: pa.Array) -> pa.Array:
    return pc.binary_join(lists, strings([","]).cast(lists.type.value_type)[0])


def _login(accepted: NDArray[np.bool_], refused: NDArray[np.bool_]) -> dict[str, pa.Array]:
    return {"ok": pc.if_else(from_numpy(accepted | refused), from_numpy(accepted), pa.nulls(len(refused)))}


def _rcodes(numbers: pa.Array, names: pa.Array) -> pa.Array:
    if names.null_count == len(names) or numbers.is_valid().equals(names.is_valid()):
        return numbers
    named = (pc.index_in(names, strings(codes)).cast(pa.float64()) for codes in (_RCODES, _NUMERALS))
    return pc.coalesce(numbers, *named)


def _dns(row: Columns) -> Columns:
    answers = row["answers"]
    return {
        "name": row["query"],
        "verb": pc.coalesce(row["qtype"].cast(pa.int64(), safe=False).cast(pa.string()), row["qtype_name"]),
        "code": _rcodes(row["rcode"], row["rcode_name"]),
        "answers": with_commas(answers) if pa.types.is_list(answers.type) else answers,
    }


def _quic(row: Columns) -> Columns:
    return {"name": row["server_name"], "fingerprint": pc.coalesce(row["ja4"], row["ja3"])}


def _ssl(row: Columns) -> Columns:
    status = row["validation_status"]
    invalid = matches(status, "^[^-]") & ~matches(status, "^ok$")
    untrusted = invalid | flags(pc.equal(row["subject"], row["issuer"]))
    return {**_quic(row), "agent": row["issuer"], "untrusted": from_numpy(untrusted)}


def _http(row: Columns) -> Columns:
    return {
        "name": row["host"],
        "verb": row["method"],
        "code": row["status_code"],
        "account": row["username"],
        "depth": row["trans_depth"],
        "sent": row["request_body_len"],
        "received": row["response_body_len"],
        "agent": row["user_agent"],
    }


def _ssh(row: Columns) -> Columns:
    failures = to_numpy(row["auth_attempts"], np.float64) - flags(row["auth_success"])
    return {"ok": row["auth_success"], "failures": from_numpy(failures)}


def _ftp(row: Columns) -> Columns:
    code = to_numpy(row["reply_code"], np.float64)
    return {"account": row["user"], **_login(code == 230, code == 530)}


def _ntlm(row: Columns) -> Columns:
    return {"account": row["username"], "ok": row["success"]}


def _kerberos(row: Columns) -> Columns:
    first, accepted = matches(row["request_type"], "^AS$"), flags(row["success"])
    return {
        "account": pc.replace_substring_regex(row["client"], "/[^/]*$", ""),  # without its realm
        **_login(first & accepted, first & ~accepted & matches(row["error_msg"], _REFUSED_TICKET)),
    }


_NORMAL_FORMS = {form.__name__[1:]: form for form in (_dns, _ssl, _quic, _http, _ssh, _ftp, _ntlm, _kerberos)}


def side_events(log: SideLog, table: pa.Table, reject: Callable[[int, str], None]) -> Flows | None:
    """As `to_events`, for a table with the log's own columns."""
    table = table.combine_chunks(POOL)
    row = {name: table[name].chunk(0) for name in table.column_names}
    if form := _NORMAL_FORMS.get(log.name):  # else they are in the normal form already
        row |= {name: pa.nulls(len(table), kind) for name, kind in log.own.items() if name not in row}
        row |= {**form(row), "log": strings([log.name])}
    return to_events(row, reject)
