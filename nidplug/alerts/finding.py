"""Findings: what a judge says, and all that the alert layer hears."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Protocol, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from nidplug.alerts.alert import Alert
from nidplug.alerts.classes import class_named
from nidplug.base.arrays import from_numpy
from nidplug.features.clocks import Clock
from nidplug.flows import Flows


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

    @classmethod
    def usual(cls, judge: str, label: str) -> Self:
        """For a judge that knows only the class."""
        return cls(judge, label, class_named(label).behaviour, class_named(label).technique)


class Measure(NamedTuple):
    """A number behind each finding. An incident keeps the latest."""

    values: NDArray[Any]
    wording: str
    """The reason that it gives, such as "{:.0f} failed logins"."""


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

    @classmethod
    def of(cls, kind: Kind, flows: Flows, scores: NDArray[np.float32], **more: Any) -> Self:
        """All of one kind, and each about its source."""
        return cls(
            flows, [kind], np.zeros(len(flows), np.int16), scores, np.zeros(len(flows), np.bool_), **more
        )

    def __len__(self) -> int:
        return len(self.flows)

    def where(self, wanted: NDArray[np.bool_]) -> Self:
        if wanted.all():
            return self
        rows = np.flatnonzero(wanted)
        return replace(
            self,
            flows=self.flows.take(rows),
            codes=self.codes[rows],
            scores=self.scores[rows],
            focused=self.focused[rows],
            names=None if self.names is None else self.names.take(from_numpy(rows)),
            evidence={
                name: Measure(values[rows], wording) for name, (values, wording) in self.evidence.items()
            },
        )


class Listener(Protocol):
    """What a detector tells its findings to: `Incidents`, or something that stands before them."""

    def add(self, findings: Findings) -> list[Alert]: ...

    def advance(self, clock: Clock) -> list[Alert]:
        """The flows' own time has come this far."""
