"""What a file holds: by its name if that tells, as it does throughout Zeek's archive, or else by its start."""

import re
import stat
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

import pyarrow as pa

from nidplug.base.compression import READ_ERRORS, decompressed, read_some
from nidplug.errors import InputError
from nidplug.events import LOGS
from nidplug.sources.logs.other_kinds import PARQUET, refuse_other_kinds
from nidplug.sources.logs.parser import kind_of
from nidplug.sources.logs.stdin import STDIN
from nidplug.sources.looks import LOOK_LOGS, is_look_log

FLOWS, OTHER_LOG, LOOKS, OWN, EMPTY, UNKNOWN = "conn", "other log", "looks", "own", "empty", "unknown"
"""With the names of the side logs, the kinds of file."""

_HEAD_BYTES = 1 << 18
# conn.log, conn.09:00:00-10:00:00.log.gz and site.conn.log, but not conn-summary or open_conn.
_FLOW_LOG = re.compile(r"(^|[.-]|^json_streaming_)conn(\.|[-_]+\d|$)", re.IGNORECASE)
_EVE_LOG = re.compile(r"(^|[.-])eve([.-].*)?\.json", re.IGNORECASE)
# Likewise, but ssl.conf and dns.pcap are no logs.
_SIDE_LOG = re.compile(
    rf"(?:^|[.-]|^json_streaming_)({'|'.join(LOGS)})(?=\.|[-_]+\d)(?!.*cap)"
    r".*\.(log|(nd)?jsonl?|[ct]sv|parquet|gz|zst|bz2|xz)\b",
    re.IGNORECASE,
)
_TAGS = re.compile(r" ?\(.*\)")  # Malcolm's conn(site,pcap,1767258000).log
_ROTATED = r"([.-][\d-]+)?(\.(gz|zst|bz2|xz))?"
_ZEEKS_NAME = re.compile(
    rf"(?:json_streaming_)?([a-z][\w-]*?)(\.\d+|\.\d\d[\d:_-]{{6}}[\w:-]+)?\.log{_ROTATED}"
)
_SURICATAS_NAME = re.compile(rf"eve[\d.-]*\.json{_ROTATED}")
# Some have columns of the logs that are read, and their JSON doesn't say which log it is.
_OTHER_LOGS = re.compile(
    "analyzer|broker|capture_loss|cluster|conn-summary|dce_rpc|dhcp|dnp3|dpd|files|intel|irc|known_.*|ldap.*"
    "|loaded_scripts|modbus|mqtt_.*|mysql|notice.*|ntp|ocsp|open_.*|packet_filter|pe|postgresql|radius|rdp|redis"
    "|reporter|rfb|signatures|sip|smb_.*|smtp|snmp|socks|software|stats|stderr|stdout|telemetry|traceroute"
    "|tunnel|websocket|weird.*|x509|fast|suricata"
)
_USED_EVE = re.compile(rb"event_type\W+(flow|dns|tls|quic|http)\b")
_OWN_NAME = re.compile(r"nidplug\.|(alerts|leads)\.jsonl|allowlist\.toml$")
_OWN_START = re.compile(
    rb'uid,score,label\b|\{"timestamp": "[^"]+", "event_type": "alert", "alert": \{"signature": "NIDPLUG'
    rb'|\{"@timestamp": "[^"]+", "observer": \{"product": "nidplug"|\{"metadata": \{"product": \{"name": "nidplug"'
)


def zeeks_log_in(name: str) -> str | None:
    """The log that a file is of, if it is named as Zeek and its archivers name them."""
    return found[1] if (found := _ZEEKS_NAME.fullmatch(name)) else None


def has_sensors_name(path: Path) -> bool:
    """Then it is no export or copy, which may repeat other files or lie in any order."""
    return zeeks_log_in(path.name) in (FLOWS, *LOGS) or bool(_SURICATAS_NAME.fullmatch(path.name))


def kind_by_name(path: Path) -> str | None:
    name = _TAGS.sub("", path.name)
    if _OWN_NAME.match(name):
        return OWN
    if _FLOW_LOG.search(name) or _EVE_LOG.search(name):
        return FLOWS
    if is_look_log(path):
        return LOOKS
    if found := _SIDE_LOG.search(name):
        return found[1].lower()
    return OTHER_LOG if _OTHER_LOGS.fullmatch(zeeks_log_in(name) or "") else None


def _head(path: Path) -> bytes:
    with path.open("rb") as file:
        stream = decompressed(file)
        refuse_other_kinds(stream, str(path), but=PARQUET)
        if not stream.peek(4).startswith(PARQUET):
            return read_some(stream, _HEAD_BYTES)
        from nidplug.sources.logs.tables import parquet_head  # slow to import

        return parquet_head(stream, str(path))


def _kind_of_text(head: bytes) -> str:
    kind = kind_of(head)
    # A stream of all logs may start with others.
    if kind not in (FLOWS, *LOOK_LOGS) and (at := head.find(b"conn_state")) > 0:
        kind = FLOWS if kind_of(head[head.rfind(b"\n", 0, at) + 1 :]) == FLOWS else kind
    if kind == "eve":
        return FLOWS if _USED_EVE.search(head) else OTHER_LOG
    if kind in LOOK_LOGS:
        return LOOKS
    return kind or (OTHER_LOG if head.startswith(b"#separator") else UNKNOWN)


@lru_cache(1 << 16)
def _kind_by_start(path: Path, named: str | None, *_stamp: int) -> str:
    with suppress(InputError, pa.ArrowException, ValueError, OverflowError, *READ_ERRORS):
        if _OWN_START.match(head := _head(path)):
            return OWN
        return named or (_kind_of_text(head) if head.strip() else EMPTY)
    return named or UNKNOWN


def kind_of_file(path: Path) -> str:
    """A pipe is not opened, since it can be read only once. nidplug's outputs may be named like logs."""
    named = kind_by_name(path)
    if path != STDIN and named != OWN and not (named and zeeks_log_in(path.name)):
        with suppress(OSError):
            if stat.S_ISREG((status := path.stat()).st_mode):
                return _kind_by_start(path, named, status.st_ino, status.st_size, status.st_mtime_ns)
    return named or UNKNOWN


def side_log_of(path: Path) -> str | None:
    return kind if (kind := kind_of_file(path)) in LOGS else None


def by_kind(paths: Iterable[Path]) -> tuple[list[Path], dict[str, list[Path]]]:
    """The side logs of each kind, after all the rest, which are taken for logs of flows."""
    flows: list[Path] = []
    sides: dict[str, list[Path]] = {}
    for path in paths:
        (sides.setdefault(kind, []) if (kind := side_log_of(path)) else flows).append(path)
    return flows, sides
