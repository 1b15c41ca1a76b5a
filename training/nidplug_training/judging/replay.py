"""What a whole sensor, with every judge, makes of some logs."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from nidplug.alerts.alert import Alert
from nidplug.alerts.classes import number_of
from nidplug.alerts.finding import Findings, Listener
from nidplug.alerts.policy import Policy
from nidplug.features.clocks import Clock
from nidplug.flows import FLOW, Flows, Records
from nidplug.judges.scorer import Scorer
from nidplug.sensor import Sensor
from nidplug.sources.logs.read import read_logs
from nidplug.sources.logs.stdin import STDIN
from nidplug.sources.reading import Notes, Reading

Source = Callable[[], Iterable[Flows]]
"""Gives the same flows and events each time."""

FOUND = np.dtype([("flow", FLOW), ("class", "i1"), ("is_cleared", "?")], align=True)
"""A finding. Its class is by `number_of`; a cleared one is the flow model's, with evidence against it."""


def has_pipe(logs: Sequence[Path]) -> bool:
    return any(log == STDIN or log.is_fifo() for log in logs)


def source_of(logs: list[Path], reading: Reading) -> Source:
    """Only the first reading names bad rows. A pipe can't be read twice, so its flows are kept."""
    if has_pipe(logs):
        kept = list(read_logs(logs, reading))
        return lambda: kept
    readings = iter([reading])

    def read() -> Iterator[Flows]:
        return read_logs(logs, next(readings, Notes(reading.details, reading.events)))

    return read


@dataclass(frozen=True)
class Replay:
    alerts: list[Alert]
    found: Records
    """A FOUND for each finding, of an alert or a lead."""
    flagged: NDArray[np.bool_]
    """For each flow, as in --scores."""


class _Recorder:
    def __init__(self, listener: Listener) -> None:
        self._listener, self.found = listener, [np.zeros(0, FOUND)]

    def add(self, findings: Findings) -> list[Alert]:
        found, kinds = np.zeros(len(findings), FOUND), findings.kinds
        found["flow"] = findings.flows.records
        found["class"] = np.array([number_of(kind.label) for kind in kinds])[findings.codes]
        found["is_cleared"] = np.array([k.is_lead and not k.conclusive for k in kinds])[findings.codes]
        self.found.append(found)
        return self._listener.add(findings)

    def advance(self, clock: Clock) -> list[Alert]:
        return self._listener.advance(clock)


def replay(scorer: Scorer, policy: Policy, batches: Iterable[Flows]) -> Replay:
    """The alerts are those of `nidplug score`, ids and all."""
    sensor, flagged = Sensor(scorer, policy, live=False), [np.zeros(0, np.bool_)]
    assert sensor.detector.listener
    sensor.detector.listener = recorder = _Recorder(sensor.detector.listener)
    alerts = sensor.score_all(batches, lambda step: flagged.append(step.verdicts.classes > 0))
    return Replay(alerts, np.concatenate(recorder.found, dtype=FOUND), np.concatenate(flagged))
