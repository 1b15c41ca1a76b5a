"""What describes a data set's files."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from numpy.typing import NDArray

Columns = dict[str, NDArray[Any]]


def plain(name: str) -> str:
    """The files differ in case, spaces and punctuation, in columns and labels alike."""
    return re.sub(r"[^a-z0-9]", "", name.lower())


@dataclass(frozen=True)
class Layout:
    name: str
    features: tuple[str, ...]
    """No other column is ever read as a feature."""
    words: tuple[str, ...]
    """The features that are categories."""
    labels: tuple[str, ...]
    """The columns that may hold a row's class, the best first."""
    class_of: Callable[[str], str]
    """Gives "" for a row with no label, so that the next column is asked."""
    aliases: Mapping[str, str] = field(default_factory=dict)
    header_for: Callable[[Sequence[str]], Sequence[str]] = lambda row: ()
    """The columns of a file with no header, from its first row; none if the row is not this set's."""
    optional: tuple[str, ...] = ()
    """Features that some published files lack, or leave blank for 0."""
    completed: Callable[[Columns], Columns] = lambda columns: columns
    """Adds the features that follow from others."""

    def own_names(self, header: Sequence[str]) -> list[str]:
        """Each column's name in this layout, or "" if it is not used."""
        known = {plain(name): name for name in (*self.features, *self.labels)}
        known |= {plain(alias): name for alias, name in self.aliases.items()}
        return [known.get(plain(name), "") for name in header]
