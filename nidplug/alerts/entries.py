"""What each finding adds to its incident, worked out from its flow."""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from nidplug.base.padded import digests, padded
from nidplug.base.slots import digest
from nidplug.features import per_flow
from nidplug.flows import NAME_BYTES, UNIDENTIFIED, Records

ENTRY = np.dtype(
    [
        *((name, "i8") for name in ("source", "host", "port", "name")),  # digests
        ("end", "f8"),
        ("last_ts", "f8"),  # the end of the last flow that it stands for
        *((name, "i4") for name in ("flows", "failed", "all")),
        *((name, "f4") for name in ("score", "sent", "size")),
        *((name, "?") for name in ("to_login", "unidentified", "to_odd_port", "is_enough", "is_earlier")),
    ],
    align=True,
)
_LONG_SECONDS, _MANY_PACKETS = 1500.0, 1e5  # one flagged connection of either size is evidence enough
_MOST_IDLE_SECONDS, _MOST_SECONDS = 3600.0, 366 * 86400.0


def _durations(records: Records) -> NDArray[np.float64]:
    """Zero where it can't be true: no sensor waits over an hour for a connection's next packet."""
    pauses = np.maximum(records["orig_pkts"] + records["resp_pkts"] - 1, 0)
    return np.where(
        records["duration"] <= np.minimum(pauses * _MOST_IDLE_SECONDS, _MOST_SECONDS), records["duration"], 0
    )


def entries_of(
    records: Records,
    scores: NDArray[np.float32],
    earlier: Records | None = None,
    names: pa.StringArray | None = None,
) -> Records:
    values = np.empty((len(per_flow.NAMES), len(records)), np.float32)
    per_flow.describe(records, values)
    flow, durations = dict(zip(per_flow.NAMES, values, strict=True)), _durations(records)
    entries = np.zeros(len(records), ENTRY)
    entries["source"], entries["host"] = digest(*records["src"].T), digest(*records["dst"].T)
    entries["port"] = digest(records["dst_port"])
    entries["end"], entries["score"] = records["ts"] + durations, scores
    entries["sent"], entries["size"] = flow["orig_payload"], flow["orig_payload"] + flow["resp_payload"]
    entries["failed"] = per_flow.failed(values) & (
        records["orig_pkts"] + records["resp_pkts"] > 0
    )  # not events
    entries["to_login"] = flow["service_login"] + flow["port_login"] > 0
    entries["unidentified"] = (entries["size"] > 0) & (records["service"] == UNIDENTIFIED)
    entries["to_odd_port"] = flow["port_unusual"] + flow["port_ephemeral"] > 0
    entries["is_enough"] = (durations >= _LONG_SECONDS) | (records["orig_pkts"] >= _MANY_PACKETS)
    entries["flows"], entries["last_ts"] = 1, entries["end"]
    if names is not None:
        entries["name"] = digests(padded(names, NAME_BYTES))
    if earlier is not None:
        entries["is_earlier"] = earlier["flows"] > 0
        for name in earlier.dtype.names or ():
            entries[name] = np.where(entries["is_earlier"], earlier[name], entries[name])
    return entries
