"""IP addresses as pairs of 64-bit integers."""

from collections.abc import Iterable
from functools import lru_cache
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network

import numpy as np
from numpy.typing import NDArray

from nidplug.base.jit import inlined, kernel, lean

Network = IPv4Network | IPv6Network
IPV4_PREFIX = 0xFFFF << 32
_DOT, _COLON = b".:"


@inlined
def _ipv4(text: NDArray[np.uint8], start: int, stop: int) -> int:
    """The address as a number, or -1."""
    value = octet = digits = dots = 0
    for at in range(start, stop):
        char = np.int64(text[np.uint64(at)]).item()
        if 48 <= char <= 57 and (digits == 0 or octet > 0):
            octet, digits = octet * 10 + char - 48, digits + 1
            if octet > 255:
                return -1
        elif char == _DOT and digits:
            value, octet, digits, dots = value << 8 | octet, 0, 0, dots + 1
        else:
            return -1
    return value << 8 | octet if dots == 3 and digits else -1


@lean
def _ipv6(text: NDArray[np.uint8], at: int, stop: int, groups: NDArray[np.uint64]) -> bool:
    """Fill the eight 16-bit groups."""
    count, gap = 0, -1
    if stop - at >= 2 and text[at] == _COLON and text[at + 1] == _COLON:
        gap, at = 0, at + 2
    while at < stop:
        start, value = at, 0
        while at < stop and (48 <= text[at] <= 57 or 97 <= text[at] | 32 <= 102):
            value, at = value * 16 + (text[at] & 15) + 9 * (text[at] >> 6), at + 1
        if at < stop and text[at] == _DOT:
            value = _ipv4(text, start, stop)
            if value < 0 or count > 6:
                return False
            groups[count], groups[count + 1] = value >> 16, value & 0xFFFF
            count += 2
            break
        if not 0 < at - start <= 4 or count == 8:
            return False
        groups[count] = value
        count += 1
        if at < stop:
            if text[at] != _COLON or at + 1 == stop:
                return False
            at += 1
            if text[at] == _COLON and gap < 0:
                gap, at = count, at + 1
    if gap < 0 or count == 8:
        return gap < 0 and count == 8
    for to in range(7, gap - 1, -1):
        source = to - (8 - count)
        groups[to] = groups[source] if source >= gap else 0
    return True


@inlined
def parse_address(
    text: NDArray[np.uint8], start: int, stop: int, groups: NDArray[np.uint64]
) -> tuple[bool, int, int]:
    """Whether it is one, and its halves. `groups` is room for eight."""
    value = _ipv4(text, start, stop)
    if value >= 0:
        return True, 0, IPV4_PREFIX | value
    high = low = 0
    is_sound = _ipv6(text, start, stop, groups)
    for group in range(4 * is_sound):
        high = high << 16 | np.int64(groups[group]).item()
        low = low << 16 | np.int64(groups[group + 4]).item()
    return is_sound, high, low


@lean
def _parse_all(
    offsets: NDArray[np.int32],
    text: NDArray[np.uint8],
    groups: NDArray[np.uint64],
    out: NDArray[np.uint64],
    invalid: NDArray[np.bool_],
) -> None:
    for row in range(len(out)):
        start, stop = np.int64(offsets[row]).item(), np.int64(offsets[row + 1]).item()
        is_sound, out[row, 0], out[row, 1] = parse_address(text, start, stop, groups)
        invalid[row] = not is_sound


def parse_addresses(
    offsets: NDArray[np.int32], text: NDArray[np.uint8], out: NDArray[np.uint64], invalid: NDArray[np.bool_]
) -> None:
    """Parse a string column into `out` (flows x 2). Arrow has no such cast, and a flood has no repeats."""
    _parse_all(offsets, text, np.zeros(8, np.uint64), out, invalid)


@inlined
def is_ipv4(pair: NDArray[np.uint64]) -> bool:
    return bool(pair[0] == 0 and np.int64(pair[1]) >> 32 == 0xFFFF)


@inlined
def is_group(pair: NDArray[np.uint64], may_broadcast: bool) -> bool:
    """Multicast, or the broadcast address of most subnets."""
    high, low = np.int64(pair[0]), np.int64(pair[1])
    if is_ipv4(pair):
        return bool(low >> 28 & 15 == 14 or (low & 255 == 255 and may_broadcast))
    return bool(high >> 56 & 255 == 255)


@inlined
def network_half(pair: NDArray[np.uint64], half: int) -> np.uint64:
    """Of the address's /16, or for IPv6 its /48."""
    if is_ipv4(pair):
        return pair[half] & ~np.uint64(0xFFFF) if half else np.uint64(0)
    return np.uint64(0) if half else pair[half] & ~np.uint64(0xFFFF)


@kernel
def networks_of(pairs: NDArray[np.uint64]) -> NDArray[np.uint64]:
    found = np.empty((len(pairs), 2), np.uint64)
    for row in range(len(pairs)):
        found[row, 0], found[row, 1] = network_half(pairs[row], 0), network_half(pairs[row], 1)
    return found


def to_pair(address: IPv4Address | IPv6Address) -> NDArray[np.uint64]:
    value = int(address) | (IPV4_PREFIX if address.version == 4 else 0)
    return np.array(divmod(value, 1 << 64), np.uint64)


def from_pair(pair: NDArray[np.uint64]) -> IPv4Address | IPv6Address:
    address = IPv6Address(int(pair[0]) << 64 | int(pair[1]))
    return address.ipv4_mapped or address


@lru_cache(1024)
def _bounds(networks: tuple[Network, ...]) -> NDArray[np.uint64]:
    ends = [(to_pair(network.network_address), to_pair(network.broadcast_address)) for network in networks]
    return np.array(ends, np.uint64).reshape(-1, 4)


@lean
def _within(pairs: NDArray[np.uint64], bounds: NDArray[np.uint64], out: NDArray[np.bool_]) -> None:
    for row in range(len(pairs)):
        high, low, found = pairs[row, 0], pairs[row, 1], False
        for at in range(len(bounds)):
            found |= (bounds[at, 0] <= high <= bounds[at, 2]) & (bounds[at, 1] <= low <= bounds[at, 3])
        out[row] = found


def within(pairs: NDArray[np.uint64], networks: Iterable[Network]) -> NDArray[np.bool_]:
    """Which addresses lie in any of the networks."""
    found = np.empty(len(pairs), np.bool_)
    _within(pairs, _bounds(tuple(networks)), found)
    return found
