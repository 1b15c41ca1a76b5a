"""How a part of the engine's memory goes into a checkpoint and comes back. Each part has a version of its own."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

Tables = Mapping[str, NDArray[Any]]


@dataclass(frozen=True)
class Snapshot:
    """A part's tables, uncopied, and what else it needs, as JSON."""

    tables: Tables
    notes: dict[str, Any] = field(default_factory=dict)


class Rows(NamedTuple):
    """The rows of a table that aren't all zero."""

    places: NDArray[np.integer]
    values: NDArray[Any]


@dataclass(frozen=True)
class Stored:
    """A snapshot as it was read back."""

    version: int
    tables: Mapping[str, Rows]
    notes: dict[str, Any]

    def fill(self, tables: Tables) -> None:
        """Fills all of the tables, or raises and fills none. Columns go by name, and a new one stays zero."""
        for name, table in tables.items():
            places, values = self.tables[name]
            if values.shape[1:] != table.shape[1:] or places.max(initial=-1) >= len(table):
                raise ValueError(f"the table {name} has another shape")
        for name, table in tables.items():
            places, values = self.tables[name]
            if table.dtype.names:
                for column in set(table.dtype.names) & set(values.dtype.names or ()):
                    table[column][places] = values[column]
            else:
                table[places] = values


class Part(Protocol):
    @property
    def version(self) -> int:
        """Goes up when `restore` must do more with older tables than add columns of zeros."""

    def snapshot(self) -> Snapshot: ...

    def restore(self, stored: Stored) -> None:
        """Takes this version and every earlier one."""
