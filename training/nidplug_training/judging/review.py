"""Before training: what the current model alerts on in the site's logs, which must not be learnt as normal."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from nidplug.alerts.alert import Alert
from nidplug.alerts.classes import BRUTE_FORCE, FLOOD, SCAN, number_of
from nidplug.alerts.policy import Policy
from nidplug.hunting.coverage import Coverage, Mask, shares, with_names
from nidplug.judges.scorer import Scorer
from nidplug.model import BENIGN
from nidplug_training.data.captures import UNLABELLED, Capture
from nidplug_training.judging.replay import Source, replay

FEW_FLOWS = 10
_STEP = 1 << 19  # flows. Each step sorts the loud findings again
_LOUD = [number_of(label) for label in (SCAN, FLOOD, BRUTE_FORCE)]


@dataclass(frozen=True)
class SiteLogs:
    """One input of `retrain`."""

    capture: Capture
    """With the labels that its logs have."""
    source: Source
    """Its flows again, with the events beside them."""
    is_ordinary: bool
    """Given as --benign."""


@dataclass(frozen=True)
class Raised:
    alert: Alert
    rows: NDArray[np.intp]
    """Of the capture."""


@dataclass(frozen=True)
class Scored:
    """What one model makes of one input. The masks are over the capture's flows."""

    raised: list[Raised]
    flagged: Mask
    suspect: Mask
    """Found to scan, flood or guess, with nothing against it, though perhaps too seldom for an alert."""
    marked: dict[Coverage, NDArray[np.intp]] = field(default_factory=dict)
    """The rows of each alert that an analyst marked, which this model need not raise."""


def score(logs: SiteLogs, scorer: Scorer, policy: Policy, marked: Collection[Coverage] = ()) -> Scored:
    records, result = logs.capture.records, replay(scorer, policy, logs.source())
    coverages = [Coverage(alert.to_json()) for alert in result.alerts] + list(marked)
    for coverage in coverages:
        if coverage.needs_findings:
            coverage.note_findings(result.found)
    parts, start = [[np.zeros(0, np.intp)] for _ in coverages], 0
    for flows in with_names(logs.source(), coverages) if coverages else ():
        for own, coverage in zip(parts, coverages, strict=True):
            if len(found := coverage.rows(flows)):
                own.append(start + found)
        start += len(flows)
    rows = [own[own < len(records)] for own in map(np.concatenate, parts)]  # a log may have grown since
    flagged = np.zeros(len(records), np.bool_)
    flagged[: len(result.flagged)] = result.flagged[: len(records)]
    loud = result.found["flow"][np.isin(result.found["class"], _LOUD) & ~result.found["is_cleared"]]
    suspect = np.zeros(len(records), np.bool_)
    for step in logs.capture.steps(_STEP):
        suspect[step] = shares(records[step], loud, "src", "dst", "src_port", "dst_port", "proto")
    of_marked = dict(zip(marked, rows[len(result.alerts) :], strict=True))
    return Scored(list(map(Raised, result.alerts, rows)), flagged, suspect, of_marked)


def with_marks(logs: SiteLogs, scored: Scored, marked: Mapping[Coverage, str]) -> SiteLogs:
    """The flows of the marked alerts take those labels. Where two cover a flow, the later stands."""
    classes, labels = list(logs.capture.classes), logs.capture.labels.copy()
    for coverage, label in marked.items():
        if len(rows := scored.marked[coverage]):
            if label not in classes:
                classes.append(label)
            labels[rows] = classes.index(label)
    return replace(logs, capture=replace(logs.capture, labels=labels, classes=tuple(classes)))


@dataclass(frozen=True)
class Review:
    logs: SiteLogs
    scored: Scored
    false_ids: set[str]
    corrected: Mask
    """The flows that the user calls benign, by a label or by an alert's id."""
    withheld: Mask
    """Those of --benign logs that give context only."""

    @property
    def capture(self) -> Capture:
        """As it is taught."""
        labels, classes = self.logs.capture.labels, list(self.logs.capture.classes)
        is_assumed = (labels == UNLABELLED) & ~self.withheld & self.logs.is_ordinary
        labels = np.where(is_assumed | self.corrected, 0, labels).astype(np.int16)
        # Or unlearning a false alert would take the true ones of its class with it.
        at_risk = {raised.alert.label for raised in self.scored.raised if raised.alert.id in self.false_ids}
        for raised in self.standing:
            rows = raised.rows[(self.withheld & self.scored.flagged)[raised.rows]]
            if raised.alert.label in at_risk and len(rows):
                classes += [] if raised.alert.label in classes else [raised.alert.label]
                labels[rows] = classes.index(raised.alert.label)
        return replace(self.logs.capture, labels=labels, classes=tuple(classes))

    @property
    def standing(self) -> list[Raised]:
        return [raised for raised in self.scored.raised if raised.alert.id not in self.false_ids]


def _is_labelled_false(rows: NDArray[np.intp], is_benign: Mask, flagged: Mask) -> bool:
    """All but a few strays must be Benign: one alert may hold a false conversation and a true one."""
    others = rows[~is_benign[rows]]
    return len(others) * 10 < len(rows) and int(flagged[others].sum()) < FEW_FLOWS


def review(logs: SiteLogs, scored: Scored, marked: Collection[str]) -> Review:
    capture = logs.capture
    is_benign = capture.codes((BENIGN,)) == 0
    by_id, standing = np.zeros((2, len(is_benign)), np.bool_)
    false_ids = set()
    for raised in scored.raised:
        if raised.alert.id in marked or _is_labelled_false(raised.rows, is_benign, scored.flagged):
            false_ids.add(raised.alert.id)
            by_id[raised.rows] |= raised.alert.id in marked
        else:
            standing[raised.rows] = True
    corrected = is_benign | (by_id & ~standing)
    withheld = (standing | scored.suspect) & ~corrected & (capture.labels == UNLABELLED)
    return Review(logs, scored, false_ids, corrected, withheld & logs.is_ordinary)


def alerts_of(scored: Sequence[Scored]) -> list[Alert]:
    return [raised.alert for one in scored for raised in one.raised]
