"""Keeps a sensor's findings, since an alert names too few of a scan's or a flood's flows."""

import numpy as np

from nidplug.alerts.alert import Alert
from nidplug.alerts.classes import number_of
from nidplug.alerts.finding import Findings
from nidplug.detector import Detector
from nidplug.features.clocks import Clock
from nidplug.flows import FLOW, Records

FOUND = np.dtype([("flow", FLOW), ("class", "i1"), ("is_cleared", "?")], align=True)
"""A finding. Its class is by `number_of`; a cleared one is the flow model's, with evidence against it."""


class Tap:
    """Stands between a detector and its listener."""

    def __init__(self, detector: Detector) -> None:
        assert detector.listener
        self._listener, self._found = detector.listener, [np.zeros(0, FOUND)]
        detector.listener = self

    def take(self) -> Records:
        """A FOUND for each finding since the last call."""
        parts, self._found = self._found, [np.zeros(0, FOUND)]
        return np.concatenate(parts, dtype=FOUND)

    def add(self, findings: Findings) -> list[Alert]:
        found, kinds = np.zeros(len(findings), FOUND), findings.kinds
        found["flow"] = findings.flows.records
        found["class"] = np.array([number_of(kind.label) for kind in kinds])[findings.codes]
        found["is_cleared"] = np.array([k.is_lead and not k.conclusive for k in kinds])[findings.codes]
        self._found.append(found)
        return self._listener.add(findings)

    def advance(self, clock: Clock) -> list[Alert]:
        return self._listener.advance(clock)
