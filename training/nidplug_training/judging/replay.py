"""What a whole sensor, with every judge, makes of some logs."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from nidplug.alerts.alert import Alert
from nidplug.alerts.policy import Policy
from nidplug.flows import Flows, Records
from nidplug.hunting.found import Tap
from nidplug.judges.scorer import Scorer
from nidplug.sensor import Sensor
from nidplug.sources.logs.read import read_logs
from nidplug.sources.logs.stdin import STDIN
from nidplug.sources.reading import Notes, Reading

Source = Callable[[], Iterable[Flows]]
"""Gives the same flows and events each time."""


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


def replay(scorer: Scorer, policy: Policy, batches: Iterable[Flows]) -> Replay:
    """The alerts are those of `nidplug score`, ids and all."""
    sensor, flagged = Sensor(scorer, policy, live=False), [np.zeros(0, np.bool_)]
    tap = Tap(sensor.detector)
    alerts = sensor.score_all(batches, lambda step: flagged.append(step.verdicts.classes > 0))
    return Replay(alerts, tap.take(), np.concatenate(flagged))
