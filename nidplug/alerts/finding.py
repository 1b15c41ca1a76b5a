"""Findings: what a judge says, and all that the alert layer hears."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Protocol, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from nidplug.alerts.alert import Alert
from nidplug.alerts.classes import class_named
from nidplug.base.arrays import end_to_end, from_numpy, strings
from nidplug.features.clocks import Clock
from nidplug.flows import Flows, Records

MOST_EXHIBITS = 8
NEVER = 32767
"""As the `least` of a finding that can open no alert."""
TIMING, LOOKUPS, FAILED_LOOKUPS, PINGS, VOLUME = (1 << bit for bit in range(5))


class Kind(NamedTuple):
    """What a judge takes a flow for."""

    judge: str
    """An alert's `model`."""
    label: str
    """A class of attack: one of those in `classes`, or any other name."""
    behaviour: str
    technique: str | None = None
    conclusive: bool = False
    """One such finding is an alert. Of the others, a class needs several."""
    ground: int = TIMING
    """The kind of evidence. Two in one incident raise its severity."""
    noun: str = "flow"
    """What each finding is."""
    rank: int = 1
    """Of the conclusive kinds in one incident, the highest names its behaviour."""
    is_wide: bool = False
    """It is about its target's network: the /16, or for IPv6 the /48."""
    is_lead: bool = False
    """It lacks the evidence for an alert."""

    @classmethod
    def usual(cls, judge: str, label: str) -> Self:
        """For a judge that knows only the class."""
        return cls(judge, label, class_named(label).behaviour, class_named(label).technique)


class Measure(NamedTuple):
    """A number behind each finding. An incident keeps the latest that isn't NaN."""

    values: NDArray[Any]
    wording: str
    """The reason that it gives, such as "{:.0f} failed logins", or none."""


EARLIER = np.dtype([("flows", "i4"), ("failed", "i4"), ("all", "i4"), ("sent", "f8"), ("last_ts", "f8")])


@dataclass(frozen=True)
class Findings:
    """In columns, with a row for each."""

    flows: Flows
    """The flow that shows it, which gives its hosts, its time and its uid."""
    kinds: Sequence[Kind]
    codes: NDArray[np.integer]
    """An index into `kinds`."""
    scores: NDArray[np.float32]
    focused: NDArray[np.bool_]
    """Whether its source deals mostly with this one host. From outside, the subject is then that host."""
    names: pa.StringArray | None = None
    """What the destination was called."""
    evidence: Mapping[str, Measure] = field(default_factory=dict)
    places: NDArray[np.intp] | None = None
    """In its step: where the judge came to it."""
    earlier: Records | None = None
    """An EARLIER: the flows that it stands for, itself the first, from before the judge was sure; else zeros.

    `flows` leaves out those that another judge is known to have told of, and `all` doesn't.
    """
    outward: NDArray[np.bool_] | None = None
    """Whether it leaves the site even if its flow ends inside, at a proxy or a resolver."""
    least: NDArray[np.int16] | None = None
    """How many findings its incident needs for this one to open the alert, if more than its class asks."""
    doubts: NDArray[np.uint8] | None = None
    """What kept it from being an alert's, as a `Doubt`, or 0."""
    exhibits: NDArray[np.object_] | None = None
    """For a few of them, to show: a name that was looked up, or a list of beats. Else 0."""
    conversations: NDArray[np.int64] | None = None
    """A key for each that makes a lead of its own; 0 where the evidence is of all the host's together."""

    @classmethod
    def of(cls, kind: Kind, flows: Flows, scores: NDArray[np.float32], **more: Any) -> Self:
        """All of one kind, and each about its source."""
        return cls(
            flows, [kind], np.zeros(len(flows), np.int16), scores, np.zeros(len(flows), np.bool_), **more
        )

    def __len__(self) -> int:
        return len(self.flows)

    @property
    def are_leads(self) -> NDArray[np.bool_]:
        found: NDArray[np.bool_] = np.array([kind.is_lead for kind in self.kinds])[self.codes]
        return found

    def where(self, wanted: NDArray[np.bool_]) -> Self:
        return self if wanted.all() else self.take(np.flatnonzero(wanted))

    def take(self, rows: NDArray[np.intp]) -> Self:
        columns = {name: value[rows] for name, value in vars(self).items() if isinstance(value, np.ndarray)}
        return replace(
            self,
            flows=self.flows.take(rows),
            names=None if self.names is None else self.names.take(from_numpy(rows)),
            evidence={name: Measure(values[rows], words) for name, (values, words) in self.evidence.items()},
            **columns,  # type: ignore[arg-type]
        )


def merged(parts: Sequence[Findings]) -> Findings:
    """Several judges' findings in the order of their places, so that no cut of a stream changes an incident.

    Where two have an alert's finding on one flow, the later judge's stands, and no lead's does.
    Of the leads' findings of one class on one flow, the highest stands.
    """

    def column(name: str, dtype: Any) -> NDArray[Any]:
        given = (getattr(part, name) for part in parts)
        return (end_to_end if dtype is EARLIER else np.concatenate)(
            [
                np.zeros(len(part), dtype) if own is None else own
                for part, own in zip(parts, given, strict=True)
            ]
        )

    def measure(name: str, wording: str) -> Measure:
        values = (
            part.evidence[name].values if name in part.evidence else np.full(len(part), np.nan)
            for part in parts
        )
        return Measure(np.concatenate(list(values), dtype=np.float64), wording)

    firsts = np.cumsum([0, *(len(part.kinds) for part in parts)])
    wordings = {name: wording for part in parts for name, (_, wording) in part.evidence.items()}
    whole = Findings(
        Flows(
            end_to_end([part.flows.records for part in parts]),
            pa.concat_arrays([part.flows.uids for part in parts]),
            segments={key: name for part in parts for key, name in part.flows.segments.items()},
        ),
        [kind for part in parts for kind in part.kinds],
        np.concatenate([part.codes + first for part, first in zip(parts, firsts, strict=False)]),
        column("scores", np.float32),
        column("focused", np.bool_),
        pa.concat_arrays([strings([""] * len(part)) if part.names is None else part.names for part in parts]),
        {name: measure(name, wording) for name, wording in wordings.items()},
        places := column("places", np.intp),
        earlier := column("earlier", EARLIER),
        column("outward", np.bool_),
        column("least", np.int16),
        column("doubts", np.uint8),
        column("exhibits", object) if any(part.exhibits is not None for part in parts) else None,
        column("conversations", np.int64),
    )
    is_own = earlier["flows"] == 0
    order = np.lexsort((is_own, places))
    is_placed = np.repeat([part.places is not None for part in parts], list(map(len, parts)))
    are_leads = whole.are_leads
    rivals = order[(is_own & is_placed & ~are_leads)[order]]
    overruled = rivals[:-1][places[rivals[:-1]] == places[rivals[1:]]]
    is_taken, is_kept = np.zeros(places.max() + 1, np.bool_), np.ones(len(whole), np.bool_)
    is_taken[places[rivals]], is_kept[overruled] = True, False
    is_kept &= ~(are_leads & is_placed & is_taken[places])
    if len(leads := np.flatnonzero(are_leads & is_own & is_placed)):
        labels = np.unique([kind.label for kind in whole.kinds], return_inverse=True)[1][whole.codes[leads]]
        keys = places[leads] * len(whole.kinds) + labels
        ranked = np.lexsort((whole.scores[leads], keys))
        is_kept[leads[ranked[:-1][keys[ranked[:-1]] == keys[ranked[1:]]]]] = False
    return whole.take(order[is_kept[order]])


class Listener(Protocol):
    """What a detector tells its findings to: `Incidents`, or something that stands before them."""

    def add(self, findings: Findings) -> list[Alert]: ...

    def advance(self, clock: Clock) -> list[Alert]:
        """The flows' own time has come this far."""
