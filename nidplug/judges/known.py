"""The flow model's verdicts, worked out elsewhere and ahead of time."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from nidplug.base.slots import digest
from nidplug.flows import Records
from nidplug.judges.scorer import Verdicts


def _keys(records: Records) -> NDArray[np.int64]:
    times = (records[name].copy().view(np.int64) for name in ("ts", "duration"))
    others = (records[name] for name in ("src_port", "dst_port", "proto", "interim", "segment"))
    return digest(*times, *records["src"].T, *records["dst"].T, *others)


@dataclass(frozen=True)
class Known:
    keys: NDArray[np.int64]
    scores: NDArray[np.float32]
    classes: NDArray[np.int16]

    @classmethod
    def of(cls, records: Records, verdicts: Verdicts) -> Self:
        return cls(_keys(records), verdicts.scores, verdicts.classes)

    @classmethod
    def joined(cls, parts: Sequence["Known"]) -> Self:
        """In the order that `verdicts` needs. There must be a part."""
        columns = [
            np.concatenate(column) for column in zip(*(vars(part).values() for part in parts), strict=True)
        ]
        order = np.argsort(columns[0], kind="stable")
        return cls(*(column[order] for column in columns))

    def verdicts(self, records: Records) -> Verdicts | None:
        """None if any of these flows is not among them, as when a log has grown since."""
        keys = _keys(records)
        places = self.keys.searchsorted(keys).clip(max=len(self.keys) - 1)
        return (
            Verdicts(self.scores[places], self.classes[places]) if (self.keys[places] == keys).all() else None
        )
