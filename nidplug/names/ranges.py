"""Whose space an address lies in."""

from bisect import bisect_left
from collections.abc import Iterable
from typing import Self

import numpy as np
from numpy.typing import NDArray

from nidplug.base.addresses import IPV4_PREFIX, Network
from nidplug.base.jit import kernel

NO_RANGE, HOSTING, CDN, SERVICE, TRUSTED_RANGE = range(5)
_IPV4_END = IPV4_PREFIX + (1 << 32)


@kernel
def _mark(
    addresses: NDArray[np.uint64],
    by_prefix: NDArray[np.int32],
    starts4: NDArray[np.uint32],
    starts6: NDArray[np.uint64],
    kinds: NDArray[np.uint8],
    out: NDArray[np.uint8],
) -> None:
    for row in range(len(addresses)):
        high, low = addresses[row, 0], addresses[row, 1]
        if high == 0 and low >> np.uint64(32) == 0xFFFF:
            address = np.uint32(low)
            first, last = by_prefix[address >> 16], by_prefix[(address >> 16) + 1]
            while first < last:
                middle = (first + last + 1) >> 1
                first, last = (middle, last) if starts4[middle] <= address else (first, middle - 1)
        else:
            first, last = 0, len(starts6) - 1
            while first < last:
                middle = (first + last + 1) >> 1
                is_reached = (starts6[middle, 0], starts6[middle, 1]) <= (high, low)
                first, last = (middle, last) if is_reached else (first, middle - 1)
            first += len(starts4)
        out[row] = max(out[row], kinds[first])


def _span(network: Network) -> tuple[int, int]:
    start = int(network.network_address) | (IPV4_PREFIX if network.version == 4 else 0)
    return start, start + network.num_addresses


class Ranges:
    """All addresses, cut into stretches of one kind: where each begins, and the kinds, IPv4's first."""

    def __init__(
        self, starts4: NDArray[np.uint32], starts6: NDArray[np.uint64], kinds: NDArray[np.uint8]
    ) -> None:
        self.starts4, self.starts6, self.kinds = starts4, starts6, kinds
        # The stretch in which each /16 begins, which leaves most searches nothing to do.
        begun = np.bincount((starts4.astype(np.int64) + 0xFFFF) >> 16, minlength=(1 << 16) + 1)
        self._by_prefix = (np.cumsum(begun) - 1).astype(np.int32)

    @classmethod
    def of(cls, networks: Iterable[tuple[Network, int]]) -> Self:
        """From networks and their kinds. Where they overlap, the later one counts."""
        spans = [(_span(network), kind) for network, kind in networks]
        edges = sorted(
            {0, IPV4_PREFIX, _IPV4_END, *(edge for span, _ in spans for edge in span)} - {1 << 128}
        )
        kinds = np.zeros(len(edges), np.uint8)
        for (start, end), kind in spans:
            kinds[bisect_left(edges, start) : bisect_left(edges, end)] = kind
        first, end = bisect_left(edges, IPV4_PREFIX), bisect_left(edges, _IPV4_END)
        four, six = (
            [at for at in part if at == part[0] or kinds[at] != kinds[at - 1] or at == end]
            for part in (range(first, end), [*range(first), *range(end, len(edges))])
        )
        return cls(
            np.array([edges[at] - IPV4_PREFIX for at in four], np.uint32),
            np.array([divmod(edges[at], 1 << 64) for at in six], np.uint64),
            kinds[four + six],
        )

    def mark(self, addresses: NDArray[np.uint64], out: NDArray[np.uint8]) -> None:
        """Raises each of `out` to the kind of its address."""
        _mark(addresses, self._by_prefix, self.starts4, self.starts6, self.kinds, out)
