"""Payload sizes, estimated for logs that count only whole packets."""

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from nidplug.base.arrays import from_numpy, to_numpy
from nidplug.sources.logs.cells import Numbers, is_set, matching, only

Flags = NDArray[np.bool_]


def payload_sizes(
    tcp: Flags,
    sources: pa.Array,
    packets: Sequence[Numbers],
    sizes: Sequence[Numbers],
    pushed: Sequence[Flags],
    seen: Sequence[Flags],
) -> list[Numbers]:
    """For each side, from its IP bytes. `pushed` is whether it sent TCP data, where its flags were `seen`."""
    ip_header = np.where(matching(sources, ":"), 40, 20)
    # Most TCP carries 12 bytes of timestamps, unless its packets are too small to.
    stamped = np.logical_and.reduce(
        [size >= n * (ip_header + 32) for size, n in zip(sizes, packets, strict=True)]
    )
    header = ip_header + np.where(tcp, 20 + 12 * stamped, 8)
    found = []
    for count, size, has_data, has_flags in zip(packets, sizes, pushed, seen, strict=True):
        silent = tcp & has_flags & ~has_data & (size < count * (ip_header + 60))
        found.append(np.where(silent, 0, np.maximum(size - count * header - 8 * tcp, has_data)))
    return found


def estimated_payloads(conn: Mapping[str, pa.Array]) -> dict[str, pa.Array]:
    """Of Zeek's rows. Zeek leaves them unset where it does the duration."""
    history, tcp = (
        conn.get("history", pa.nulls(len(conn["ts"]), pa.string())),
        matching(conn["proto"], "(?i)tcp"),
    )
    packets, sizes = (
        [to_numpy(conn[f"{side}_{unit}"], np.float64) for side in ("orig", "resp")]
        for unit in ("pkts", "ip_bytes")
    )
    pushed = [tcp & matching(history, letter) for letter in "Dd"]
    orig, resp = payload_sizes(tcp, conn["id.orig_h"], packets, sizes, pushed, [is_set(history)] * 2)
    lasted = is_set(conn["duration"])
    return {"orig_bytes": only(from_numpy(orig), lasted), "resp_bytes": only(from_numpy(resp), lasted)}
