"""Gives a conversation one class at a time, so that a few flows called otherwise open no second incident."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from nidplug.alerts.classes import EXFILTRATION, LASTING_SECONDS, QUIET_SECONDS
from nidplug.alerts.policy import Kinds
from nidplug.base.jit import kernel
from nidplug.base.slots import Slots, digest
from nidplug.flows import Records

MOST_LEAD = 100
"""A real change of behaviour shows within this many flows."""
_CAPACITY = 1 << 14
_ESTABLISHED = 4  # flows: no class alerts on fewer
_VOTE = np.dtype(
    [("last_ts", "f8"), *((name, "i4") for name in ("kind", "lead", "flows", "changes", "former"))],
    align=True,
)


@kernel
def _vote(
    votes: Records,
    slots: NDArray[np.int32],
    fresh: NDArray[np.bool_],
    starts: NDArray[np.float64],
    label_of: NDArray[np.int64],
    lasts: NDArray[np.bool_],
    kinds: NDArray[np.int64],
    former: NDArray[np.int64],
) -> None:
    for row, slot in enumerate(slots):  # Boyer and Moore's majority vote
        vote = votes[slot]
        # A class holds a conversation only for as long as its incident would stay open.
        is_lasting = lasts[vote["kind"]] and vote["flows"] >= _ESTABLISHED
        quiet, vote["last_ts"] = abs(starts[row] - vote["last_ts"]), starts[row]
        if fresh[row] or quiet > (LASTING_SECONDS if is_lasting else QUIET_SECONDS):
            vote["kind"] = kinds[row]
            vote["lead"] = vote["flows"] = vote["changes"] = 0
        if label_of[vote["kind"]] == label_of[kinds[row]]:
            vote["kind"] = kinds[row]
            vote["lead"] = min(vote["lead"] + 1, MOST_LEAD * (vote["changes"] + 1))
        elif vote["lead"] > 1:
            vote["lead"] -= 1
        else:
            if vote["flows"] >= _ESTABLISHED:
                vote["former"] = vote["kind"]
                vote["changes"] += 1
            # Each change makes the next harder, or a conversation in between would alert at every swing.
            vote["kind"], vote["flows"], vote["lead"] = kinds[row], 0, max(MOST_LEAD * vote["changes"], 1)
        vote["flows"] = min(vote["flows"] + 1, _ESTABLISHED)
        kinds[row] = vote["kind"]
        if vote["changes"] and label_of[vote["former"]] != label_of[vote["kind"]]:
            former[row] = vote["former"]


class Votes:
    def __init__(self) -> None:
        self._slots, self._votes = Slots(_CAPACITY), np.zeros(_CAPACITY, _VOTE)

    def tables(self) -> dict[str, Records]:
        return {f"votes.{name}": table for name, table in self._slots.tables().items()} | {
            "votes": self._votes
        }

    def cast(
        self, records: Records, kinds: Kinds, numbers: NDArray[np.int64]
    ) -> tuple[NDArray[Any], NDArray[Any]]:
        """For each finding, the kind that leads in its conversation, and the one that led before, or -1.

        An upload is one flow among any number of others, so it has no vote and needs none.
        """
        columns = kinds.columns
        rows = np.flatnonzero(~(columns["conclusive"] | (columns["note"] == EXFILTRATION))[numbers])
        voters = records if len(rows) == len(records) else records.take(rows)
        keys = digest(*voters["src"].T, *voters["dst"].T, voters["dst_port"]) ^ voters["segment"]
        leading, displaced = numbers[rows], np.full(len(rows), -1)
        slots, fresh = self._slots.claim(keys)
        _vote(
            self._votes,
            slots,
            fresh,
            voters["ts"].copy(),
            columns["label"],
            columns["lasts"],
            leading,
            displaced,
        )
        numbers, former = numbers.copy(), np.full(len(numbers), -1)
        numbers[rows], former[rows] = leading, displaced
        return numbers, former
