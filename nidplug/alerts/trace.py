"""A few of an incident's flows, spread over all of it, for plots. Each is one word."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from nidplug.base import lists
from nidplug.base.jit import kernel
from nidplug.base.lists import START, USED, Arena
from nidplug.flows import Record

MOST_POINTS = 64
_STEPS = 2000  # of the 16 bits, for each factor of e


class Point(NamedTuple):
    """A scan's or a flood's has the last two, and any other's the first two."""

    ts: float
    gap: float | None = None
    """Seconds since the flow before it to the same peer; None for the first."""
    size: float | None = None
    port: int | None = None
    host: int | None = None
    """The last 16 bits of its destination."""


@kernel
def _coded(amount: float) -> int:
    return np.int64(min(np.log1p(amount) * _STEPS + 0.5, 0xFFFF)).item()


@kernel
def note(incident: Record, peer: Record, arena: Arena, flow: Record, size: float) -> None:
    """Keeps every flow, then every second one, and so on."""
    gap = abs(flow["ts"] - peer["last_start"]) if peer["last_start"] else 0.0
    span, number, peer["last_start"] = incident["trace"], incident["traced"], flow["ts"]
    incident["traced"] += 1
    if number & (1 << incident["trace_halvings"]) - 1:
        return
    if span[USED] == MOST_POINTS:
        for at in range(MOST_POINTS // 2):
            arena[span[START] + at] = arena[span[START] + 2 * at]
        span[USED] = MOST_POINTS // 2
        incident["trace_halvings"] += 1
    first, second = _coded(gap * 1000), _coded(size)
    if incident["spreads"]:
        first, second = np.int64(flow["dst_port"]).item(), np.int64(flow["dst"][1] & np.uint64(0xFFFF)).item()
    word = lists.as_bits(flow["ts"] - incident["ts"]) << 32 | first << 16 | second
    lists.insert(arena, span, span[START] + span[USED], word)


def points_of(words: Iterable[int], start: float, spreads: bool) -> list[Point]:
    packed = np.array(list(words), np.int64)
    times = (start + (packed >> 32).astype(np.int32).view(np.float32).astype(np.float64)).tolist()
    first, second = packed >> 16 & 0xFFFF, packed & 0xFFFF
    if spreads:
        return [
            Point(ts, port=port, host=host)
            for ts, port, host in zip(times, first.tolist(), second.tolist(), strict=True)
        ]
    gaps, sizes = (np.expm1(first / _STEPS) / 1000).tolist(), np.expm1(second / _STEPS).round().tolist()
    return [Point(ts, gap or None, size) for ts, gap, size in zip(times, gaps, sizes, strict=True)]
