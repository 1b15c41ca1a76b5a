"""The flow batch: the record that every source makes."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from nidplug.base.arrays import end_to_end, from_numpy, strings

ICMP, TCP, UDP, ICMP6 = 1, 6, 17, 58
PROTOCOLS = {TCP: "tcp", UDP: "udp", ICMP6: "icmp", ICMP: "icmp"}
UNKNOWN_TRANSPORT = 255
MAX_UID_BYTES = 64

STATES = ("OTH", "S0", "S1", "S2", "S3", "SF", "SH", "SHR", "REJ", "RSTO", "RSTR", "RSTOS0", "RSTRH")

# What was spoken, by kind: the model must not depend on which analyzers a sensor was built with.
UNIDENTIFIED, DNS, HTTP, TLS, LOGIN, OTHER_SERVICE = range(6)
_SERVICE_KINDS = (
    (LOGIN, {"ssh", "ftp", "rdp", "rfb", "telnet", "pop3", "imap", "mysql", "postgresql", "smb", "ntlm"}),
    (TLS, {"ssl", "tls", "quic", "dtls"}),
    (HTTP, {"http", "websocket"}),
    (DNS, {"dns"}),
)

FLOW = np.dtype(
    [
        ("ts", "f8"),
        ("duration", "f8"),
        ("src", "u8", 2),  # 128 bits, high half first; IPv4 is mapped into IPv6
        ("dst", "u8", 2),
        ("orig_bytes", "f4"),  # payload; NaN where the sensor left it unset
        ("resp_bytes", "f4"),
        ("orig_pkts", "f4"),
        ("resp_pkts", "f4"),
        ("orig_ip_bytes", "f4"),
        ("resp_ip_bytes", "f4"),
        ("src_port", "u2"),  # for ICMP, the type
        ("dst_port", "u2"),  # for ICMP, the code or the reply's type
        ("proto", "u1"),  # the IP protocol number
        ("state", "u1"),  # an index into STATES
        ("service", "u1"),
        ("local_orig", "i1"),  # 1, 0, or -1 where the sensor doesn't say
        ("local_resp", "i1"),
        ("interim", "?"),  # a look at a connection that is still open; its final row comes later
        ("segment", "u4"),  # a digest of the sensor and VLAN that the log names, or 0
    ],
    align=True,
)

# How much a source tells: EVE, Zeek's conn log, the rows of nidplug's Zeek package.
FROM_ANY, FROM_ZEEK, FROM_PACKAGE, FROM_NOWHERE = range(4)
UNSW_SERVICES = (
    "-",
    "http",
    "ftp",
    "ftp-data",
    "smtp",
    "pop3",
    "ssh",
    "dns",
    "irc",
    "dhcp",
    "snmp",
    "radius",
    "ssl",
)
_AMOUNTS = (
    *(
        "sloss",
        "dloss",
        "sttl",
        "dttl",
        "swin",
        "dwin",
        "synack",
        "ackdat",
        "trans_depth",
        "response_body_len",
    ),
    *("ct_ftp_cmd", "num_failed_logins", "logged_in", "is_ftp_login", "is_guest_login"),
)
DETAIL = np.dtype([("source", "u1"), ("service", "u1"), *((name, "f4") for name in _AMOUNTS)])
"""What the classic feature sets need beyond FLOW."""

NAME_BYTES, AGENT_BYTES, FINGERPRINT_BYTES = 128, 96, 40
NO_NAME, BY_LOOKUP, BY_HANDSHAKE, BY_REQUEST, BY_PROXY = range(5)
NAMED = np.dtype(
    [
        ("name", "u1", NAME_BYTES),  # these three as in an event
        ("agent", "u1", AGENT_BYTES),
        ("fingerprint", "u1", FINGERPRINT_BYTES),
        ("port", "u2"),  # the destination's: through a proxy, the one asked for
        ("by", "u1"),  # what gave the name
        ("log", "u1"),  # the kind of the event of its own connection, or 0
        ("looked_up", "?"),  # some lookup gave its address
        ("untrusted", "?"),
        ("logged_in", "?"),
    ],
    align=True,
)
"""What the other logs tell of a flow."""

Records = NDArray[Any]
Record = Any
"""One row of such an array."""


def service_kind(service: str) -> int:
    """The kind of Zeek's comma-separated `service`. A leading dash marks an analyzer that gave up."""
    names = {name for name in service.lower().split(",") if name and name[0] not in "-("}
    return next(
        (kind for kind, known in _SERVICE_KINDS if names & known), OTHER_SERVICE if names else UNIDENTIFIED
    )


@dataclass(frozen=True)
class Flows:
    """Flows in arrival order."""

    records: Records
    uids: pa.StringArray
    table: pa.Table | None = None
    """The columns as they were read, labels included. Like the next, only if the reader was asked for detail."""
    details: Records | None = None
    segments: Mapping[int, str] = field(default_factory=dict)
    """What each segment in the records is called."""
    named: Records | None = None
    """A NAMED for each, once a detector has joined them. None while a sensor has given no events."""
    events: Records | None = None
    """A batch of events holds no flows, and comes no later than the flows that it tells of."""

    @classmethod
    def of_events(cls, events: Records, segments: Mapping[int, str] | None = None) -> Self:
        return cls(np.zeros(0, FLOW), strings([]), segments=segments or {}, events=events)

    def __len__(self) -> int:
        return len(self.records)

    @property
    def finished(self) -> int:
        return len(self) - int(np.count_nonzero(self.records["interim"]))

    @property
    def bare(self) -> Self:
        """Without the table and the details."""
        return type(self)(self.records, self.uids, segments=self.segments, named=self.named)

    def cut(self, start: int, stop: int) -> Self:
        rows = slice(start, stop)
        table, details, named = (
            None if part is None else part[rows] for part in (self.table, self.details, self.named)
        )
        return type(self)(self.records[rows], self.uids[rows], table, details, self.segments, named)

    def steps(self, size: int) -> Iterator[Self]:
        return (self.cut(start, start + size) for start in range(0, len(self), size))

    def take(self, rows: NDArray[np.intp]) -> Self:
        table = None if self.table is None else self.table.take(from_numpy(rows))
        details = None if self.details is None else self.details[rows]
        records = self.records.take(rows)  # many times quicker than indexing, for records
        named = None if self.named is None else self.named.take(rows)
        return type(self)(records, self.uids.take(from_numpy(rows)), table, details, self.segments, named)


def joined(batches: Sequence[Flows]) -> Flows:
    """Of flows as they were read."""
    records, uids, tables, details, segments, *_ = zip(
        *(vars(part).values() for part in batches), strict=True
    )
    return Flows(
        end_to_end(records),
        pa.concat_arrays(uids),
        None if tables[0] is None else pa.concat_tables(tables, promote_options="default"),
        None if details[0] is None else np.concatenate(details),
        {key: name for names in segments for key, name in names.items()},
    )


def in_steps(batches: Iterable[Flows], size: int) -> Iterator[Flows]:
    """The flows in batches of this size, but for the last. A few batches of events may overtake them."""
    held: list[Flows] = []
    overtaking = 0
    for batch in batches:
        if batch.events is None:
            # Its columns as they were read may not fit another file's, and no judge wants them.
            held.append(replace(batch, table=None))
            if sum(map(len, held)) < size:
                continue
        elif (overtaking := overtaking + len(batch.events) * bool(held)) <= 2 * size:
            yield batch
            continue
        whole, overtaking = joined(held), 0
        stop = len(whole) if batch.events is not None else len(whole) // size * size
        yield from whole.cut(0, stop).steps(size)
        held = [whole.cut(stop, len(whole))] if stop < len(whole) else []
        if batch.events is not None:
            yield batch
    if held:
        yield joined(held)
