"""Spares the GLT a conversation whose flows have not changed in kind: they keep its last verdict, a few times."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nidplug.base.jit import lean
from nidplug.base.memory import sparse_zeros
from nidplug.base.stored import Snapshot, Stored
from nidplug.features.stream import Features
from nidplug.flows import Records
from nidplug_engines.engine import Floats

_SLOTS = 1 << 16
_SETTLED_FLOWS = 16  # until then a conversation's averages move with each flow
_MOST_CHANGE = 0.1  # in any of the screen's probabilities


class Plan(NamedTuple):
    rows: NDArray[np.intp]
    """The unclear flows of settled conversations."""
    slots: NDArray[np.int32]
    is_held: NDArray[np.bool_]


@lean
def _plan(table: Records, keys: NDArray[np.int64], screened: Floats, most_held: int, plan: Plan) -> None:
    for at, row in enumerate(plan.rows):
        plan.slots[at] = keys[row] >> 20 & len(table) - 1
        entry, change = table[plan.slots[at]], 0.0
        for code in range(screened.shape[1]):
            change = max(change, abs(screened[row, code] - entry["screened"][code]))
        plan.is_held[at] = entry["key"] == keys[row] and entry["held"] < most_held and change < _MOST_CHANGE
        if plan.is_held[at]:
            entry["held"] += 1
        else:
            entry["key"], entry["held"] = keys[row], 0
            for code in range(screened.shape[1]):
                entry["screened"][code] = screened[row, code]


@lean
def _share(table: Records, plan: Plan, probabilities: Floats) -> None:
    for at, row in enumerate(plan.rows):
        verdict = table[plan.slots[at]]["verdict"]
        for code in range(len(verdict)):
            if plan.is_held[at]:
                probabilities[row, code] = verdict[code]
            else:
                verdict[code] = probabilities[row, code]


class Held:
    """Of one model."""

    version = 1

    def __init__(self, model: str, classes: int, most_held: int) -> None:
        entry = np.dtype(
            [("key", "i8"), ("held", "i8"), ("screened", "f4", classes), ("verdict", "f4", classes)]
        )
        self._model, self._most_held, self._table = model, most_held, sparse_zeros((_SLOTS,), entry)

    def plan(self, features: Features, screened: Floats, unclear: NDArray[np.bool_]) -> Plan:
        """Which of the unclear flows need not go to the GLT."""
        rows = np.flatnonzero(unclear & (features["channel_flows"] > _SETTLED_FLOWS) & ~features.interim)
        plan = Plan(rows, np.empty(len(rows), np.int32), np.empty(len(rows), np.bool_))
        _plan(self._table, features.channels, screened, self._most_held, plan)
        return plan

    def share(self, plan: Plan, probabilities: Floats) -> None:
        """Once the others have their verdicts."""
        _share(self._table, plan, probabilities)

    def snapshot(self) -> Snapshot:
        return Snapshot({"held": self._table}, {"model": self._model})

    def restore(self, stored: Stored) -> None:
        if stored.notes["model"] == self._model:
            stored.fill({"held": self._table})
