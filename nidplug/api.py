"""Scores tables from Python."""

import socket
from collections.abc import Container, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from nidplug.alerts.alert import Alert, latest
from nidplug.alerts.policy import Policy
from nidplug.errors import InputError
from nidplug.flows import Flows
from nidplug.judges.scorer import Scorer
from nidplug.model import Model
from nidplug.sensor import Sensor
from nidplug.settings import Settings
from nidplug.sources.logs.columns import DETAILS, TYPES
from nidplug.sources.logs.side_logs import SIDE_LOGS, SideLog, canonical
from nidplug.sources.logs.tables import table_flows
from nidplug.sources.merge import in_step
from nidplug.sources.order import backwards, is_newest_first, tell_turned, times_of
from nidplug.sources.reading import Reading


@dataclass(frozen=True)
class Scored:
    """`scores` and `labels` have one entry for each row of the table, in its order."""

    scores: NDArray[np.float32]
    """The probability of any attack."""
    labels: NDArray[np.object_]
    """Class names; `Benign` below the model's threshold."""
    alerts: list[Alert]
    """The present state of each incident that these rows opened or added to."""
    leads: list[Alert] = field(default_factory=list)
    """Likewise, of the incidents with too little evidence to alert."""
    distortions: dict[str, str] = field(default_factory=dict)
    """What is wrong with the sensor, by kind, over all that the stream has scored. Each is logged once too."""


class _Strict(Reading):
    def skip(self, place: str, reason: str) -> None:
        raise InputError(f"{place}: {reason}")


class _Table(NamedTuple):
    batches: list[Flows]
    """Oldest first."""
    is_turned: bool = False


class Stream:
    """Scores one table after another as one sensor's flows: context and incidents carry over."""

    def __init__(self, scorer: Scorer, policy: Policy, sensor: str) -> None:
        self._sensor = Sensor(scorer, policy, sensor, live=False)
        self._reading = _Strict(scorer.model.needs_details)

    def score(self, table: Any, **side_logs: Any) -> Scored:
        """`table` is a pandas DataFrame or an Arrow table with Zeek's conn columns, in the log's order
        or newest first.

        The side logs of the same hours are tables too: dns, ssl, quic, http, ssh, ftp, ntlm and kerberos.
        A bad row raises InputError, which names its position from 0, and then no row has been scored.
        """
        model = self._sensor.detector.scorer.model
        if unknown := side_logs.keys() - SIDE_LOGS.keys():
            raise TypeError(f"{min(unknown)} is none of the side logs: {', '.join(SIDE_LOGS)}")
        given = {kind: side for kind, side in side_logs.items() if side is not None}
        sides = [_read(side, self._reading, SIDE_LOGS[kind]).batches for kind, side in given.items()]
        flows = _read(table, self._reading)
        verdicts, ended = self._sensor.detector.judge(in_step(flows.batches, sides), threaded=True)
        alerts = latest(ended + self._sensor.detector.drain() + self._sensor.incidents.updates())
        for kind, words in (distortions := self._sensor.counts.distortions).items():
            self._reading.warn(kind, words)
        rows = slice(None, None, -1 if flows.is_turned else 1)
        scores = np.ascontiguousarray(verdicts.scores[rows])
        labels = np.array(model.classes, object)[verdicts.classes[rows]]
        return Scored(scores, labels, alerts, latest(self._sensor.leads.updates()), distortions)


def _read(table: Any, reading: Reading, log: SideLog | None = None) -> _Table:
    if type(table).__module__.startswith("pandas"):
        if log and table.empty:  # ZAT gives no columns for a log with no rows
            return _Table([])
        table = _from_pandas(table, log.types if log else TYPES | DETAILS)
    name = f"the {log.name} table" if log else "the table"
    batches = list(table_flows(pa.table(table), name, reading, first_row=0, log=log))
    if not is_newest_first(times_of(batches)):
        return _Table(batches)
    tell_turned(name, reading)
    return _Table([backwards(batch) for batch in reversed(batches)], is_turned=True)


def _from_pandas(frame: Any, wanted: Container[str]) -> pa.Table:
    columns = {name: frame.index.get_level_values(name) for name in frame.index.names if name}  # ZAT's ts
    columns |= dict(reversed(list(frame.items())))  # of two with one name, the first
    arrays = {}
    for name, column in columns.items():
        if canonical(str(name)) in wanted:
            try:
                arrays[str(name)] = pa.array(column, from_pandas=True)
            except pa.ArrowException:  # numbers mixed with "-"
                arrays[str(name)] = pa.array(column.astype("string"), from_pandas=True)
    return pa.table(arrays)


class LoadedModel:
    """A model in an engine. Loading takes a moment, so keep one and score many tables with it."""

    def __init__(self, scorer: Scorer, policy: Policy, sensor: str) -> None:
        self._scorer, self._policy, self._sensor = scorer, policy, sensor
        self.name, self.classes, self.threshold = (
            scorer.model.name,
            scorer.model.classes,
            scorer.model.threshold,
        )

    def score(self, table: Any, **side_logs: Any) -> Scored:
        """Score a table by itself, as `nidplug score` would its log. See `Stream.score`."""
        return self.stream().score(table, **side_logs)

    def stream(self) -> Stream:
        return Stream(self._scorer, self._policy, self._sensor)


def load(
    folder: str | Path | None = None,
    *,
    engine: str = "auto",
    screen: bool = True,
    local_nets: Iterable[str] = (),
    allowlist: str | Path | None = None,
    sensor_name: str | None = None,
    known_names: str | Path | None = None,
) -> LoadedModel:
    """Load a model folder; by default, the built-in model. The options are those of `nidplug score`."""
    model = Model.load(folder)
    nets = local_nets if isinstance(local_nets, str) else ",".join(local_nets)
    settings = Settings(
        engine=engine,
        no_screen=not screen,
        local_nets=nets,
        allowlist=Path(allowlist) if allowlist else None,
        known_names=Path(known_names) if known_names else None,
    )
    policy = Policy.of(settings, model.classes)
    return LoadedModel(Scorer.of(model, settings), policy, sensor_name or socket.gethostname())
