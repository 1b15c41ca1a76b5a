"""Finds each name's registrable domain and standing, in tables of hashes.

A rule is one word: the high bits of a hash, and flags. Rules about suffixes hash the text from its end, so one
walk from the right meets them all, and it stops at the first suffix that no rule lies under.
"""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from nidplug.base.jit import inlined, kernel
from nidplug.base.padded import Padded, digests, key_of, padded, step_digest
from nidplug.base.table import mix
from nidplug.flows import NAME_BYTES, Records

NO_NAME, LOCAL, UNKNOWN, KNOWN, POPULAR, TRUSTED = range(6)
NAME = np.dtype(
    [
        ("key", "i8"),  # the name's digest, as `padded.digests` gives it; 0 if it is empty
        ("domain", "i8"),  # that of its registrable domain. A bare suffix or an address is its own domain
        ("domain_at", "u1"),  # where the domain begins
        ("label_end", "u1"),  # where the domain's first label ends
        ("standing", "u1"),
        ("is_shared", "?"),  # anyone can get a name under its suffix
    ],
    align=True,
)

PARENT, SUFFIX, WILDCARD, EXCEPTION, SHARED, INSIDE, SITE, TOP = (1 << bit for bit in range(8))
"""A rule lies under it; the Public Suffix List's three; a shared, a local or a trusted suffix; a popular key."""
_FLAGS = 0xFF
_OF_SUFFIX, _OF_KEY = range(2)
_BUCKET_BITS, _RECENT = 17, 2048
_DOT, _COLON, _ZERO, _NINE = b".:09"
Rules = NDArray[np.int64]


@kernel
def _hashes(keys: NDArray[np.int64], salt: int) -> NDArray[np.int64]:
    return np.array([mix(key, salt) for key in keys], np.int64)


def suffix_rules(flags: Mapping[str, int]) -> Rules:
    """The rules that give these ASCII suffixes their flags."""
    parents = [name[at + 1 :] for name in flags for at, char in enumerate(name) if char == "."]
    backwards = padded([name[::-1] for name in (*flags, *parents)], NAME_BYTES)
    marks = np.array([*flags.values(), *[PARENT] * len(parents)], np.int64)
    return np.unique(_hashes(digests(backwards), _OF_SUFFIX) & ~_FLAGS | marks)


def popular_rules(keys: NDArray[np.int64]) -> Rules:
    return np.unique(_hashes(keys, _OF_KEY) & ~_FLAGS | TOP)


def known_buckets(keys: NDArray[np.int64]) -> tuple[NDArray[np.uint8], NDArray[np.uint16]]:
    """A set in two bytes a key: the size of each bucket, and 16 more bits of each hash in it."""
    hashes = np.unique(_hashes(keys, _OF_KEY) & (1 << _BUCKET_BITS + 16) - 1)
    return np.bincount(hashes >> 16, minlength=1 << _BUCKET_BITS).astype(np.uint8), hashes.astype(np.uint16)


@inlined
def _slot(table: Rules, hashed: int) -> int:
    at = hashed >> 8 & len(table) - 1
    while table[at] and (table[at] ^ hashed) & ~_FLAGS:
        at = at + 1 & len(table) - 1
    return at


@kernel
def _insert(rules: Rules, table: Rules) -> None:
    for rule in rules:
        table[_slot(table, rule)] |= rule


def indexed(rules: Rules) -> Rules:
    """A hash table, at most half full, in which the rules of one suffix are merged."""
    table = np.zeros(2 << len(rules).bit_length(), np.int64)
    _insert(rules, table)
    return table


@inlined
def _is_address(names: Padded, row: int, end: int) -> bool:
    dots = colons = letters = 0
    for at in range(end):
        char = names[row, at]
        if char == _DOT:
            dots += 1
        elif char == _COLON:
            colons += 1
        elif ord("a") <= char <= ord("f") or char == ord("[") or char == ord("]"):
            letters += 1
        elif not _ZERO <= char <= _NINE:
            return False
    return colons >= 2 or (dots == 3 and not colons + letters)


@inlined
def _walk(names: Padded, row: int, end: int, table: Rules) -> tuple[int, int]:
    """Where the public suffix begins, and the flags of all the rules that the name lies under."""
    suffix_at, seen, flags, state, at = -1, 0, PARENT, 0, end
    while at >= 0 and flags & (PARENT | WILDCARD):
        above, stop = flags, at
        while at and names[row, at - 1] != _DOT:
            at -= 1
            state = step_digest(state, names[row, at])
        flags = table[_slot(table, mix(state, _OF_SUFFIX))] & _FLAGS
        seen |= flags
        if flags & EXCEPTION:
            suffix_at = stop + 1
        elif flags & SUFFIX or above & WILDCARD or stop == end:
            suffix_at = at
        state, at = step_digest(state, _DOT), at - 1
    return suffix_at, seen


@kernel
def describe(
    names: Padded, table: Rules, buckets: NDArray[np.int32], known: NDArray[np.uint16], out: Records
) -> None:
    """Fills zeroed NAME records. `buckets` says where each bucket of `known` begins."""
    recent = np.zeros((_RECENT, 2), np.int64)  # most names have just come up: their keys and rows
    for row in range(len(names)):
        quick = key_of(names[row])
        if not quick:
            continue
        if recent[quick % _RECENT, 0] == quick:
            out[row] = out[recent[quick % _RECENT, 1]]
            continue
        recent[quick % _RECENT, 0], recent[quick % _RECENT, 1] = quick, row
        key = end = dots = 0
        while end < names.shape[1] and names[row, end]:
            key = step_digest(key, names[row, end])
            dots += names[row, end] == _DOT
            end += 1
        name = out[row]
        name["key"] = name["domain"] = key
        if _is_address(names, row, end):
            name["standing"] = UNKNOWN
            continue

        suffix_at, seen = _walk(names, row, end, table)
        start = max(suffix_at - 1, 0)
        while start and names[row, start - 1] != _DOT:
            start -= 1
        stop = start
        while stop < end and names[row, stop] != _DOT:
            stop += 1
        if start:
            domain = 0
            for at in range(start, end):
                domain = step_digest(domain, names[row, at])
            name["domain"] = domain
        name["domain_at"], name["label_end"], name["is_shared"] = start, stop, seen & SHARED != 0

        # Under a shared suffix even the registrable domain may be a region, full of strangers.
        listed = mix(key if seen & SHARED else name["domain"], _OF_KEY)
        if seen & SITE:
            name["standing"] = TRUSTED
        elif seen & INSIDE or not dots:
            name["standing"] = LOCAL
        elif table[_slot(table, listed)] & TOP:
            name["standing"] = POPULAR
        else:
            name["standing"] = UNKNOWN
            bucket = listed >> 16 & (1 << _BUCKET_BITS) - 1
            for at in range(buckets[bucket], buckets[bucket + 1]):
                if known[at] == listed & 0xFFFF:
                    name["standing"] = KNOWN
