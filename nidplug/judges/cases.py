"""What a judge has seen of each of its subjects, so that an alert covers the flows before the judge was sure."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from nidplug.alerts.classes import number_of
from nidplug.alerts.finding import EARLIER, MOST_EXHIBITS, Findings, Kind, Measure
from nidplug.base.arrays import end_to_end, from_numpy, string_buffers
from nidplug.base.jit import kernel
from nidplug.base.padded import Padded, unpadded
from nidplug.base.table import Table
from nidplug.events import UID_BYTES
from nidplug.flows import FLOW, NAME_BYTES, Flows, Records
from nidplug.judges.activity import Activity, Seen

NOTHING, LEAD, ALERT = range(3)
_CASE = np.dtype(
    [
        ("first", FLOW),
        ("uid", "u1", UID_BYTES),
        ("name", "u1", NAME_BYTES),
        ("last_ts", "f8"),
        ("sent", "f8"),
        *(
            (name, "i4") for name in ("flows", "failed")
        ),  # these and `sent`: less what another judge has told of
        *((name, "i4") for name in ("all", "disputed")),  # the second were called another class
        ("score", "f4"),
        ("level", "u1"),
    ],
    align=True,
)


def case_of(*fields: tuple[Any, ...]) -> np.dtype[Any]:
    """The row of a judge's table, with these fields of its own."""
    return np.dtype([("case", _CASE), *fields], align=True)


class Tally(NamedTuple):
    """What a judge's kernel makes of some rows of what was seen."""

    rows: NDArray[np.intp]
    slots: NDArray[np.int32]
    """Of each one's case, or -1 if it belongs to none."""
    fresh: NDArray[np.bool_]
    """Where a case begins."""
    counts: NDArray[np.float32]
    """The judge's own x rows: the case's, after that row."""

    @classmethod
    def of(cls, wanted: NDArray[np.bool_], counts: int) -> Self:
        size = len(rows := np.flatnonzero(wanted))
        return cls(
            rows, np.full(size, -1, np.int32), np.zeros(size, np.bool_), np.zeros((counts, size), np.float32)
        )

    @property
    def in_cases(self) -> Self:
        kept = self.slots >= 0
        return type(self)(self.rows[kept], self.slots[kept], self.fresh[kept], self.counts[:, kept])


@kernel
def _follow(
    cases: Records,
    seen: tuple[Records, Records, Padded, NDArray[np.int32], NDArray[np.uint8]],
    verdicts: tuple[NDArray[Any], ...],
    called: NDArray[np.int8],
    label: int,
    yields: bool,
    opened: Records,
) -> NDArray[np.bool_]:
    """Brings the levels and scores up to the cases'. Where a level rises, `opened` gets the case until then."""
    (records, facts, names, offsets, uids), (rows, slots, fresh, levels, scores) = seen, verdicts
    rises, made = np.zeros(len(rows), np.bool_), 0
    for at, row in enumerate(rows):
        if slots[at] < 0:
            continue
        case, flow = cases[slots[at]], records[row]
        if fresh[at]:
            case["first"] = flow
            size = offsets[row + 1] - offsets[row]
            for place in range(UID_BYTES):
                case["uid"][place] = uids[offsets[row] + place] if place < size else 0
            for place in range(NAME_BYTES):
                case["name"][place] = names[row, place] if names.shape[1] else 0
            case["sent"] = case["flows"] = case["failed"] = case["all"] = case["disputed"] = 0
            case["last_ts"] = case["score"] = case["level"] = 0
        case["last_ts"] = max(case["last_ts"], flow["ts"])
        if levels[at] > case["level"] and not (yields and 2 * case["disputed"] > case["all"]):
            case["level"], case["score"] = levels[at], scores[at]
            if case["flows"]:
                opened[made], rises[at], made = case, True, made + 1
        if levels[at] == case["level"]:  # an alert keeps its best score, and a lead takes its latest
            case["score"] = scores[at] if levels[at] == LEAD else max(case["score"], scores[at])
        levels[at], scores[at] = case["level"], case["score"]
        if case["level"] < ALERT and not (flow["interim"] and flow["orig_pkts"]):  # else it comes again
            case["all"] += 1
            case["disputed"] += called[at] not in (0, label)
            if called[at] != label:
                case["flows"] += 1
                case["failed"] += facts[row]["failed"]
                case["sent"] += facts[row]["sent"]
    return rises


def _firsts(keys: NDArray[Any]) -> NDArray[np.intp]:
    """The places of each key's first few."""
    order = np.argsort(keys, kind="stable")
    return order[np.arange(len(keys)) - np.searchsorted(keys[order], keys[order]) < MOST_EXHIBITS]


class Cases(Table):
    """A judge's table, whose rows are made by `case_of`."""

    def report(
        self,
        kind: Kind,
        activity: Activity,
        seen: Seen,
        tally: Tally,
        levels: NDArray[np.uint8],
        scores: NDArray[np.float32],
        evidence: Mapping[str, Measure],
        yields: bool = False,
        only: NDArray[np.bool_] | None = None,
        pooled: bool = False,
        one_name: bool = False,
        doubts: NDArray[np.uint8] | None = None,
        exhibit: Callable[[int, bool], Any] | None = None,
    ) -> list[Findings]:
        """The findings of the cases that are leads or alerts. A case keeps the highest level that it has had.

        If it `yields`, no case comes of flows that are mostly another class. `only` some rows may be findings.
        A `pooled` case is of several conversations. With `one_name`, only a case's first flow gives its name.
        `exhibit` is asked of a few places in the tally, and told whether it is for the flows before.
        """
        rows, flows = tally.rows, seen.flows
        opened = np.empty(np.count_nonzero(levels), _CASE)
        columns = flows.records, seen.facts, seen.names, *string_buffers(flows.uids)
        verdicts, called = (
            (rows, tally.slots, tally.fresh, levels, scores),
            activity.called[seen.places[rows]],
        )
        rises = _follow(self.rows["case"], columns, verdicts, called, number_of(kind.label), yields, opened)
        if not len(own := np.flatnonzero(levels if only is None else (levels > 0) & (only | rises))):
            return []

        # Each rise has one more finding just before it: the case's first flow, which stands for all until then.
        opened, picks = opened[: np.count_nonzero(rises)], np.concatenate([np.flatnonzero(rises), own])
        earlier = np.zeros(len(picks), EARLIER)
        for name in EARLIER.names or ():
            earlier[name][: len(opened)] = opened[name]
        records = end_to_end([opened["first"], flows.records.take(rows[own])])
        is_named = seen.names.shape[1] and not one_name
        names = seen.names[rows[own]] if is_named else np.zeros((len(own), NAME_BYTES), np.uint8)
        uids = pa.concat_arrays([unpadded(opened["uid"]), flows.uids.take(from_numpy(rows[own]))])
        exhibits = None
        if exhibit:
            exhibits = np.zeros(len(picks), object)
            for at in (*range(len(opened)), *(len(opened) + _firsts(tally.slots[own] * 3 + levels[own]))):
                exhibits[at] = exhibit(int(picks[at]), at < len(opened)) or 0
        return [
            Findings(
                Flows(records, uids, segments=flows.segments),
                [kind._replace(is_lead=True), kind],
                levels[picks] - LEAD,
                scores[picks],
                np.ones(len(picks), np.bool_),
                unpadded(np.concatenate([opened["name"], names])),
                {name: Measure(values[picks], wording) for name, (values, wording) in evidence.items()},
                seen.places[rows[picks]],
                earlier,
                ~seen.facts["to_inside"][rows[picks]],
                doubts=None if doubts is None else doubts[picks],
                exhibits=exhibits,
                conversations=seen.facts["conversation"][rows[picks]] if not (pooled or one_name) else None,
            )
        ]


def level_of(is_lead: NDArray[np.bool_], is_alert: NDArray[np.bool_]) -> NDArray[np.uint8]:
    return np.where(is_alert, ALERT, is_lead).astype(np.uint8)


def score_of(amount: NDArray[Any], enough: float) -> NDArray[np.float32]:
    """From a count of evidence: 0.8 where it is just enough for an alert, and towards 1 as it grows."""
    return np.asarray(amount / (amount + enough / 4), np.float32)
