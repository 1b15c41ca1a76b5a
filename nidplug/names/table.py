"""What is known of names and addresses: the table that ships, and a site's additions to it."""

from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
from numpy.typing import NDArray

from nidplug.base.padded import Padded
from nidplug.errors import ModelError
from nidplug.flows import Records
from nidplug.names import domains
from nidplug.names.domains import KNOWN, LOCAL, NAME, NO_NAME, POPULAR, TRUSTED, UNKNOWN
from nidplug.names.generated import probabilities
from nidplug.names.known import parse_entry, read_known
from nidplug.names.ranges import CDN, HOSTING, NO_RANGE, SERVICE, TRUSTED_RANGE, Ranges

__all__ = [
    "CDN",
    "HOSTING",
    "KNOWN",
    "LOCAL",
    "NAME",
    "NO_NAME",
    "NO_RANGE",
    "POPULAR",
    "SERVICE",
    "TRUSTED",
    "TRUSTED_RANGE",
    "UNKNOWN",
    "Names",
    "read_known",
]

INSTALLED = Path(__file__).parents[1] / "default_model" / "names.npz"
Arrays = Mapping[str, NDArray[Any]]


@cache
def _installed() -> Arrays:
    try:
        with INSTALLED.open("rb") as file:
            return dict(np.load(file))
    except (OSError, ValueError, EOFError, BadZipFile) as error:
        raise ModelError(f"{INSTALLED} is missing or damaged ({error}). Install nidplug again") from None


class Names:
    """`known` holds the site's names, addresses and networks. The recipe gives `arrays` of its own."""

    def __init__(self, known: Sequence[str] = (), arrays: Arrays | None = None) -> None:
        self._arrays = arrays = _installed() if arrays is None else arrays
        entries = [parse_entry(entry) for entry in known]
        rules = arrays["rules"]
        if names := {entry: domains.SITE for entry in entries if isinstance(entry, str)}:
            rules = np.concatenate([rules, domains.suffix_rules(names)])
        self._rules = domains.indexed(rules)
        self._buckets = np.insert(np.cumsum(arrays["known_sizes"], dtype=np.int32), 0, 0)
        self._ranges = [Ranges(arrays["starts4"], arrays["starts6"], arrays["kinds"])]
        if networks := [(entry, TRUSTED_RANGE) for entry in entries if not isinstance(entry, str)]:
            self._ranges.append(Ranges.of(networks))

    def describe(self, names: Padded) -> Records:
        """A NAME for each name, which is in lower case and has no last dot."""
        out = np.zeros(len(names), NAME)
        domains.describe(names, self._rules, self._buckets, self._arrays["known"], out)
        return out

    def ranges(self, addresses: NDArray[np.uint64]) -> NDArray[np.uint8]:
        out = np.zeros(len(addresses), np.uint8)
        for ranges in self._ranges:
            ranges.mark(addresses, out)
        return out

    def generated(self, names: Padded, described: Records) -> NDArray[np.float32]:
        """The probability that a program made up the first label of each name's domain, at even odds."""
        if len(names) != len(described):
            raise ValueError("each name needs its description")
        weights = (self._arrays[part] for part in ("vectors", "hidden", "output"))
        return probabilities(names, described, *weights)
