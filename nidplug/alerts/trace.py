"""A few of an incident's flows, spread over all of it, for plots. Each is one word."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nidplug.base import lists
from nidplug.base.addresses import from_pair
from nidplug.base.jit import kernel
from nidplug.base.lists import START, USED, Arena
from nidplug.flows import Record

MOST_POINTS = 64
_MOST_CALLERS, _MOST_FLOODERS = 32, 8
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


@kernel
def note_caller(incident: Record, arena: Arena, flow: Record, flows: int) -> None:
    span, high, low = incident["callers"], np.int64(flow["src"][0]).item(), np.int64(flow["src"][1]).item()
    for at in range(span[START], span[START] + span[USED], 3):
        if arena[at + 1] == low and arena[at] == high:
            arena[at + 2] += flows
            return
    if span[USED] < 3 * (_MOST_FLOODERS if incident["spreads"] else _MOST_CALLERS):
        for word in (high, low, np.int64(flows).item()):
            lists.insert(arena, span, span[START] + span[USED], word)


def callers_of(words: NDArray[np.int64]) -> tuple[tuple[str, int], ...]:
    """Busiest first."""
    found = ((str(from_pair(row[:2])), int(row[2])) for row in words.view(np.uint64).reshape(-1, 3))
    return tuple(sorted(found, key=lambda caller: -caller[1]))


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
