"""The `nidplug` feature set: each flow's own features, and the context of five keys."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from nidplug.base.slots import digest
from nidplug.base.stored import Snapshot, Stored
from nidplug.features import per_flow
from nidplug.features.clocks import Clock, Clocks
from nidplug.features.context import STATISTICS, Context, Facts
from nidplug.flows import ICMP, ICMP6, Records

FEATURE_SET = "nidplug"
SOURCE_CAPACITY = 1 << 16
CAPACITIES = {
    "channel": 1 << 18,  # source, destination and port
    "pair": 1 << 18,  # source and destination
    "sweep": 1 << 17,  # source and port
    "source": SOURCE_CAPACITY,
    "target": 1 << 17,  # destination
}
NAMES = (*per_flow.NAMES, *(f"{key}_{statistic}" for key in CAPACITIES for statistic in STATISTICS))
_QUIET_REPEATS, _HEAD_START = 15, 4
ROW = {name: row for row, name in enumerate(NAMES)}


@dataclass(frozen=True)
class Features:
    values: NDArray[np.float32]
    """NAMES x flows, unscaled and never negative."""
    inputs: NDArray[np.float32]
    """The model's features x flows: those that it names, from these or from a classic set."""
    sources: NDArray[np.int32]
    """The slot of each flow's source host."""
    new_source: NDArray[np.bool_]
    interim: NDArray[np.bool_]
    clock: Clock
    """The flows' own time, after these."""
    evictions: int
    """The context entries that these flows pushed out."""

    def __getitem__(self, name: str) -> NDArray[np.float32]:
        column: NDArray[np.float32] = self.values[ROW[name]]
        return column


class FeatureStream:
    """Features of one sensor's flows. Any cut of the stream into batches gives the same values."""

    version = 1

    def __init__(self, capacities: dict[str, int] = CAPACITIES) -> None:
        self._contexts = {key: Context(capacity) for key, capacity in capacities.items()}
        self.clocks = Clocks()

    @property
    def evictions(self) -> int:
        return sum(context.slots.evictions for context in self._contexts.values())

    def _tables(self) -> dict[str, Records]:
        return {
            f"{key}.{part}": table
            for key, context in self._contexts.items()
            for part, table in context.tables().items()
        }

    def snapshot(self) -> Snapshot:
        return Snapshot(self._tables())

    def restore(self, stored: Stored) -> None:
        stored.fill(self._tables())

    def extract(self, records: Records) -> Features:
        evictions = self.evictions
        values = np.empty((len(NAMES), len(records)), np.float32)
        per_flow.describe(records, values[: len(per_flow.NAMES)])

        starts = records["ts"].copy()
        log_sizes = np.log(1 + values[ROW["orig_payload"]] + values[ROW["resp_payload"]])
        facts = Facts(
            starts,
            starts + records["duration"],
            log_sizes,
            per_flow.failed(values),
            records["interim"].copy(),
        )
        src_port, proto = records["src_port"].astype(np.int64), records["proto"].astype(np.int64)
        port = proto << 16 | np.where((proto == ICMP) | (proto == ICMP6), src_port, records["dst_port"])
        src, dst = digest(*records["src"].T), digest(*records["dst"].T)
        # The same address on another sensor or VLAN is another host.
        clocks = self.clocks.assign(records)
        if clocks.any() or records["segment"].any():
            places = np.where(records["segment"] > 0, records["segment"], clocks)
            src, dst = (np.where(places > 0, digest(host, places), host) for host in (src, dst))
        pair = digest(src, dst)
        subnet = (records["dst"][:, 0] ^ records["dst"][:, 1] >> 8).view(np.int64)

        # A first flow to a quiet host may start a slow scan, so it outlasts the millions of a flood.
        repeats = np.zeros(len(records), np.int8)
        at_target = self._contexts["target"].slots.claim(dst, repeats)
        head_start = (repeats < _QUIET_REPEATS) * np.int8(_HEAD_START)

        def roll(
            name: str, keys: NDArray[np.int64] | None, novel: NDArray[np.bool_], tokens: NDArray[np.int64]
        ) -> tuple[NDArray[np.int32], NDArray[np.bool_]]:
            context, first = self._contexts[name], ROW[f"{name}_flows"]
            claimed = at_target if keys is None else context.slots.claim(keys, head_start.copy())
            return context.roll(claimed, facts, novel, tokens, values[first : first + len(STATISTICS)])

        # A channel has no peers or ports to count, so it counts the flows that carried nothing.
        _, new_channel = roll("channel", digest(pair, port), log_sizes == 0, src_port)
        _, new_pair = roll("pair", pair, new_channel, src_port)
        roll("sweep", digest(src, port), new_channel, subnet)
        roll("target", None, new_pair, src_port)
        sources = roll("source", src, new_pair, port)
        return Features(values, values, *sources, facts.interim, self.clocks.time, self.evictions - evictions)
