"""The `nidplug` feature set: each flow's own features, and the context of five keys."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nidplug.base.arrays import staggered
from nidplug.base.slots import digest
from nidplug.base.stored import Snapshot, Stored
from nidplug.features import per_flow
from nidplug.features.clocks import Clock, Clocks
from nidplug.features.context import STATISTICS, Context, Facts
from nidplug.flows import ICMP, ICMP6, Records
from nidplug.settings import DEFAULT_SCALE

FEATURE_SET = "nidplug"
CAPACITIES = {
    "channel": 1 << 18,  # source, destination and port
    "pair": 1 << 18,  # source and destination
    "sweep": 1 << 17,  # source and port
    "source": 1 << 16,
    "target": 1 << 17,  # destination
}
NAMES = (*per_flow.NAMES, *(f"{key}_{statistic}" for key in CAPACITIES for statistic in STATISTICS))
MARK = 1 << 15
"""Tables grow only after each so many flows, so that no cut of a stream changes what they evict."""
_CROWDED, _FULL = 0.4, 0.5  # shares of a table
_QUIET_REPEATS, _HEAD_START = 15, 4
ROW = {name: row for row, name in enumerate(NAMES)}


class Growth(NamedTuple):
    """What happened at a mark."""

    scale: int
    """How many times its first size the most grown table now is."""
    source_moves: NDArray[np.int32] | None
    """The new slot for each old one, if the sources' table has doubled."""
    is_full: bool
    """A table may grow no more, and is pushing out what is still of use."""
    times: NDArray[np.float64]
    """What each sensor's clock says."""


@dataclass(frozen=True)
class Features:
    values: NDArray[np.float32]
    """NAMES x flows, unscaled and never negative."""
    inputs: NDArray[np.float32]
    """The model's features x flows: those that it names, from these or from a classic set."""
    sources: NDArray[np.int32]
    """The slot of each flow's source host."""
    new_source: NDArray[np.bool_]
    channels: NDArray[np.int64]
    """A key for each flow's source, destination and port."""
    ends: NDArray[np.float64]
    interim: NDArray[np.bool_]
    clock: Clock
    """The flows' own time, after these."""
    evictions: int
    """The context entries that these flows pushed out."""
    source_capacity: int
    growth: Growth | None
    """Just before these flows."""

    def __getitem__(self, name: str) -> NDArray[np.float32]:
        column: NDArray[np.float32] = self.values[ROW[name]]
        return column


class FeatureStream:
    """Features of one sensor's flows. Any cut of the stream into batches gives the same values."""

    version = 1

    def __init__(self, capacities: dict[str, int] = CAPACITIES, most_scale: int = DEFAULT_SCALE) -> None:
        """Each table starts at its capacity, and may grow with the site to `most_scale` times that."""
        self._first_capacities, self._most_scale = capacities, most_scale
        self._contexts = {key: Context(capacity) for key, capacity in capacities.items()}
        self.clocks, self._since_mark = Clocks(), 0

    @property
    def until_mark(self) -> int:
        """The most flows that the next batch may have, for the values not to depend on the cut."""
        return MARK - self._since_mark % MARK

    def _grow(self) -> Growth:
        now, moves, is_full = self.clocks.time.now, {}, False
        for key, context in self._contexts.items():
            share = context.share_in_use(now)
            if share > _CROWDED and context.capacity < self._first_capacities[key] * self._most_scale:
                moves[key] = context.double()
            else:
                is_full |= share > _FULL
        scale = max(
            context.capacity // self._first_capacities[key] for key, context in self._contexts.items()
        )
        return Growth(scale, moves.get("source"), is_full, self.clocks.times)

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
        capacities = {key: context.capacity for key, context in self._contexts.items()}
        return Snapshot(self._tables(), {"capacities": capacities, "since_mark": self._since_mark})

    def restore(self, stored: Stored) -> None:
        if capacities := stored.notes.get("capacities"):  # else they had not grown
            self._contexts = {key: Context(capacity) for key, capacity in capacities.items()}
            self._since_mark = stored.notes["since_mark"]
        stored.fill(self._tables())

    def extract(self, records: Records) -> Features:
        growth = self._grow() if self._since_mark >= MARK else None
        evictions, self._since_mark = self.evictions, self._since_mark % MARK + len(records)
        room = staggered(len(NAMES), len(records))
        values = room[:, : len(records)]
        per_flow.describe(records, room[: len(per_flow.NAMES)])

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
            return context.roll(claimed, facts, novel, tokens, room[first : first + len(STATISTICS)])

        # A channel has no peers or ports to count, so it counts the flows that carried nothing.
        _, new_channel = roll("channel", channels := digest(pair, port), log_sizes == 0, src_port)
        _, new_pair = roll("pair", pair, new_channel, src_port)
        roll("sweep", digest(src, port), new_channel, subnet)
        roll("target", None, new_pair, src_port)
        sources = roll("source", src, new_pair, port)
        evictions, capacity = self.evictions - evictions, self._contexts["source"].capacity
        return Features(
            values,
            values,
            *sources,
            channels,
            facts.ends,
            facts.interim,
            self.clocks.time,
            evictions,
            capacity,
            growth,
        )
