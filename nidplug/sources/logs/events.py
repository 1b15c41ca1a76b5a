"""Turns an Arrow table of events in the normal form into EVENT records. Every reader of events ends here."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from nidplug import events
from nidplug.base.addresses import parse_address
from nidplug.base.arrays import codes_of, from_numpy, string_buffers, to_numpy
from nidplug.base.jit import lean
from nidplug.base.padded import Padded, padded
from nidplug.base.wide import find_byte
from nidplug.events import ATTEMPT, EVENT, HANDSHAKE, LOGS, LOOKUP, METHODS, NO_CODE, REQUEST
from nidplug.flows import AGENT_BYTES, FINGERPRINT_BYTES, NAME_BYTES, TCP, UDP, Flows, Records
from nidplug.sources.logs import columns, segments
from nidplug.sources.logs.network_text import BEFORE_QUERY, DOMAIN, HOST, URL_HOST, respelt, sizes_of

Columns = Mapping[str, pa.Array]
"""Those of `columns.ENDS`, `log`, and any others of NORMAL. One `log` may stand for every row."""
NORMAL = {
    **dict.fromkeys(("log", "verb"), pa.string()),
    **dict.fromkeys(("name", "uri", "account", "answers", "agent", "fingerprint"), pa.binary()),
    **dict.fromkeys(("code", "failures", "depth", "sent", "received"), pa.float64()),
    **dict.fromkeys(("ok", "untrusted"), pa.bool_()),
}
"""`verb` is a lookup's qtype or a request's method. `answers` are separated by commas."""

_KINDS = np.array(
    [{"dns": LOOKUP, "ssl": HANDSHAKE, "quic": HANDSHAKE, "http": REQUEST}.get(log, ATTEMPT) for log in LOGS]
)
_TRANSPORTS = np.array([UDP if log in ("dns", "quic") else TCP for log in LOGS])
_QTYPE_LIST = (
    "A=1 NS=2 CNAME=5 SOA=6 NULL=10 WKS=11 PTR=12 HINFO=13 MX=15 TXT=16 SIG=24 KEY=25 AAAA=28 LOC=29 SRV=33 "
    "NAPTR=35 DNAME=39 OPT=41 DS=43 SSHFP=44 RRSIG=46 NSEC=47 DNSKEY=48 TLSA=52 SVCB=64 HTTPS=65 SPF=99 "
    "TKEY=249 TSIG=250 IXFR=251 AXFR=252 ANY=255 CAA=257"
)
_QTYPES = dict(pair.split("=") for pair in _QTYPE_LIST.split())
_COMMA, _COLON, _ZERO, _NINE = b",:09"
_ABSOLUTE = r"^[a-zA-Z]{2,8}://"
_LOGIN_PATH = (
    r"(?i)^([a-z]+://[^/?]*)?/[^?]*(log[-_]?(in|on)|sign[-_]?(in|on)|auth($|[^o]|ori[sz])|session|xmlrpc"
    r"|j_security_check|passw(or)?d|wp-admin)"
)


def flags(column: pa.Array) -> NDArray[np.bool_]:
    """Unset is false."""
    return to_numpy(column, np.bool_) > 0


def matches(texts: pa.Array, pattern: str) -> NDArray[np.bool_]:
    return flags(pc.match_substring_regex(texts, pattern))


def _numbers(given: Columns, name: str, most: float, unset: float = 0) -> NDArray[Any] | float:
    if name not in given:
        return unset
    values = to_numpy(given[name], np.float64, np.nan)
    return np.where(values >= 0, np.minimum(values, most), unset)


def _qtype(text: str) -> int:
    """As a signed number, which is all that `codes_of` holds."""
    number = int(text if text.isdecimal() and len(text) < 6 else _QTYPES.get(text.upper(), 0))
    return 0 if number >> 16 else number - (number >> 15 << 16)


def _method(text: str) -> int:
    return METHODS.index(text.upper() if text.upper() in METHODS else "OTHER")


@lean
def _mark_addresses(names: Padded, groups: NDArray[np.uint64], out: NDArray[np.bool_]) -> None:
    for row in range(len(names)):
        name, size = names[row], 0
        if _ZERO <= name[0] <= _NINE or _COLON in (name[0], name[1], name[2], name[3], name[4]):
            while size < len(name) and name[size]:
                size += 1
        out[row] = size > 0 and parse_address(name, 0, size, groups)[0]


@lean
def _list_addresses(
    offsets: NDArray[np.int32], text: Padded, groups: NDArray[np.uint64], out: NDArray[np.int64]
) -> int:
    """Of each row's first addresses: the row, the place among them, and the two halves. Returns their count."""
    count = 0
    for row in range(len(offsets) - 1):
        start, stop, place = np.int64(offsets[row]).item(), np.int64(offsets[row + 1]).item(), 0
        while start < stop and place < events.MOST_ANSWERS:
            end = find_byte(text, start, stop, _COMMA)
            is_sound, out[2, count], out[3, count] = parse_address(text, start, end, groups)
            out[0, count], out[1, count] = row, place
            start, place, count = end + 1, place + is_sound, count + is_sound
    return count


def _fill_answers(records: Records, answers: pa.Array) -> None:
    records["answer_bytes"] = sizes_of(answers)
    offsets, text = string_buffers(answers)
    found = np.empty((4, min(len(text) // 2, len(answers) * events.MOST_ANSWERS) + 1), np.int64)
    found = found[:, : _list_addresses(offsets, text, np.zeros(8, np.uint64), found)]
    records["answers"][found[0], found[1]] = events.address_digests(found[2:].view(np.uint64).T)


def _fill_names(records: Records, given: Columns) -> None:
    names = given.get("name", pa.nulls(len(records), pa.binary())).cast(pa.binary())
    parts = np.where(records["kind"] == LOOKUP, DOMAIN, HOST).astype(np.uint8)
    if (requests := records["kind"] == REQUEST).any() and "uri" in given:
        uris = given["uri"].cast(pa.binary())
        connects = requests & (records["verb"] == METHODS.index("CONNECT"))
        absolute = requests & matches(uris, _ABSOLUTE)
        records["proxied"], parts[absolute] = connects | absolute, URL_HOST
        names = pc.if_else(from_numpy(absolute | (connects & matches(uris, "^[^/]"))), uris, names)
        records["path"] = respelt(uris, part=BEFORE_QUERY).digests
        records["to_login"] = requests & matches(uris, _LOGIN_PATH)
    found = respelt(names, NAME_BYTES, parts, lower=True)
    records["name"], records["whole_name"], records["name_bytes"], records["port"] = found
    _mark_addresses(found.padded, np.zeros(8, np.uint64), records["is_address"])


def _fill_logins(records: Records, given: Columns) -> None:
    if "account" in given:
        records["account"] = respelt(given["account"], lower=True).digests
    ok = to_numpy(given["ok"], np.bool_, -1) if "ok" in given else np.full(len(records), -1)
    code, with_credentials = records["code"], (records["kind"] == REQUEST) & (records["account"] != 0)
    refused = ((records["kind"] == ATTEMPT) & (ok == 0)) | (with_credentials & np.isin(code, (401, 407)))
    records["failures"] = np.maximum(_numbers(given, "failures", 0xFFFF), refused)
    records["succeeded"] = (ok > 0) | (with_credentials & (code >= 200) & (code < 400))


def _tell_something(records: Records) -> NDArray[np.bool_]:
    """A handshake always does: that it named no server is worth knowing."""
    kind, named = records["kind"], records["name_bytes"] > 0
    found: NDArray[np.bool_] = (
        (kind == HANDSHAKE)
        | ((kind == LOOKUP) & named)
        | ((kind == REQUEST) & (named | (records["verb"] > 0) | (records["code"] != NO_CODE)))
        | ((kind == ATTEMPT) & (records["succeeded"] | (records["failures"] > 0)))
    )
    return found


def to_events(given: Columns, reject: Callable[[int, str], None]) -> Flows | None:
    """The sound rows that tell something, if any. `reject` is told each unsound one, as by `to_flows`."""
    records = np.zeros(len(given["ts"]), EVENT)
    given = {
        name: column
        for name, column in given.items()
        if name == "log" or name not in NORMAL or column.null_count < len(records)
    }
    flow = records["flow"]
    faults = columns.fill_ends(given, flow)
    logs = codes_of(given["log"], lambda text: LOGS.index(text) if text in LOGS else -1)
    logs = np.broadcast_to(logs, len(records))
    faults["log"] = logs < 0, f"one of {', '.join(LOGS)}"
    kinds = _KINDS[logs]
    records["log"], records["kind"], flow["proto"] = logs, kinds, _TRANSPORTS[logs]
    if "proto" in given:
        stated = codes_of(given["proto"], lambda text: {"tcp": TCP, "udp": UDP}.get(text.lower(), 0))
        flow["proto"] = np.where(stated, stated, flow["proto"])
    flow["local_orig"] = flow["local_resp"] = -1
    flow["orig_bytes"], flow["resp_bytes"] = (_numbers(given, name, 2.0**64) for name in ("sent", "received"))
    records["code"], records["depth"] = (
        _numbers(given, "code", 0x7FFF, NO_CODE),
        _numbers(given, "depth", 0xFFFF),
    )
    records["uid"] = padded(columns.uids_of(given, flow), events.UID_BYTES)
    if "verb" in given:
        for kind, code in ((LOOKUP, _qtype), (REQUEST, _method)):
            if (rows := kinds == kind).any():
                np.copyto(records["verb"], codes_of(given["verb"], code), "unsafe", rows)
    for name, width in (("agent", AGENT_BYTES), ("fingerprint", FINGERPRINT_BYTES)):
        if name in given:
            records[name] = respelt(given[name], width).padded
    if "answers" in given:
        _fill_answers(records, given["answers"])
    if "untrusted" in given:
        records["untrusted"] = flags(given["untrusted"])
    _fill_names(records, given)
    if given.keys() & {"account", "ok", "failures"}:
        _fill_logins(records, given)

    names = segments.segments_of(given, flow["segment"])
    kept = ~columns.reject_faults(given, faults, reject) & _tell_something(records)
    if not kept.any():
        return None
    return Flows.of_events(records if kept.all() else records.take(np.flatnonzero(kept)), names)
