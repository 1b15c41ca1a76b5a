"""What the two classic feature sets share: their description, and the flows that came before."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nidplug.base.slots import digest
from nidplug.base.stored import Snapshot, Stored
from nidplug.flows import Records

Columns = Mapping[str, NDArray[Any]]


@dataclass(frozen=True)
class ClassicSet:
    names: tuple[str, ...]
    """The data set's own, in its order."""
    needs: Mapping[str, int]
    """The least source (FROM_ZEEK and so on) that has a feature, where not every source does."""
    depth: int
    """How many earlier flows its features may look at."""
    extract: Callable[["Past", Records, Records], Columns]
    """Takes a stream's past, and its next records and their details."""
    vocabularies: Mapping[str, tuple[str, ...]]
    """A feature of words is computed as indices into these."""
    fractional: frozenset[str]
    identifying: frozenset[str] = field(default_factory=frozenset)
    """They tell machines apart, not behaviours, so no model is trained on them."""

    def available(self, source: int) -> tuple[str, ...]:
        return tuple(name for name in self.names if self.needs.get(name, 0) <= source)

    def input(self, columns: Columns, name: str, word: str | None) -> NDArray[Any]:
        """A feature, or where it is this word. A data set has words that no sensor gives."""
        if word is None:
            return columns[name]
        words = self.vocabularies.get(name, ())
        return np.asarray(columns[name] == (words.index(word) if word in words else -1))


def host_keys(records: Records, side: str) -> NDArray[np.int64]:
    return digest(*records[side].T)


class Past:
    """The columns of a stream's last flows. Looks at open connections are judged, but never count for others."""

    version = 1

    def __init__(self, depth: int) -> None:
        self._depth = depth
        self._columns: dict[str, NDArray[Any]] = {}

    def snapshot(self) -> Snapshot:
        return Snapshot(self._columns, {"flows": len(next(iter(self._columns.values()), ()))})

    def restore(self, stored: Stored) -> None:
        columns = {
            name: np.zeros(stored.notes["flows"], rows.values.dtype) for name, rows in stored.tables.items()
        }
        stored.fill(columns)
        self._columns = columns

    def before(self, columns: Columns, interim: NDArray[np.bool_]) -> tuple[Columns, NDArray[np.int64]]:
        """The past and the batch's finished flows as one, and for each flow how many of those precede it."""
        known = len(next(iter(self._columns.values()), ()))
        joined = {
            name: np.concatenate([self._columns.get(name, column[:0]), column[~interim]])
            for name, column in columns.items()
        }
        self._columns = {name: column[-self._depth :] for name, column in joined.items()}
        return joined, known + np.cumsum(~interim) - ~interim
