"""Scores tables, and hunts, from Python."""

import socket
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from nidplug.alerts.alert import Alert, latest
from nidplug.alerts.allowlist import allowlist_of
from nidplug.alerts.classes import QUIET_SECONDS
from nidplug.alerts.policy import Policy
from nidplug.alerts.rules import Rule
from nidplug.detector import Step
from nidplug.errors import InputError
from nidplug.flows import Flows
from nidplug.history.brief import BriefStore
from nidplug.history.queries import History
from nidplug.hunting import search
from nidplug.hunting.found import Tap
from nidplug.hunting.owners import Owners
from nidplug.hunting.question import Question, Time, parse_hosts
from nidplug.hunting.ranking import rank_hosts
from nidplug.hunting.tables import host_table, hosts_of, incident_table
from nidplug.judges.scorer import Scorer
from nidplug.model import Model
from nidplug.sensor import Sensor
from nidplug.service.state.checkpoint import SCORED, Checkpoint
from nidplug.service.state.keeping import keep
from nidplug.settings import ALL_DAYS, ALL_DISK, Settings
from nidplug.sources.logs.side_logs import SIDE_LOGS, SideLog
from nidplug.sources.logs.tables import from_pandas, table_flows
from nidplug.sources.merge import in_step
from nidplug.sources.order import backwards, is_newest_first, tell_turned, times_of
from nidplug.sources.reading import Reading

_MOST_EARLIER_EVENTS = 20_000


@dataclass(frozen=True)
class Scored:
    """`scores`, `labels` and `alert_ids` have one entry for each row of the table, in its order."""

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
    _owners: Owners = field(default=Owners(), repr=False, compare=False)
    _rows: slice = field(default_factory=lambda: slice(None), repr=False, compare=False)

    @cached_property
    def alert_ids(self) -> NDArray[np.object_]:
        """The id of the alert that the row's flow belongs to, or None."""
        return self._owners.ids(len(self.scores))[self._rows]

    @cached_property
    def hosts(self) -> pa.Table:
        """Those of `alerts` and `leads`, ranked by all their evidence."""
        return host_table(hosts_of(self.alerts, self.leads))


@dataclass(frozen=True)
class Hunt:
    """What `nidplug hunt --json` prints, as Arrow tables, best first."""

    incidents: pa.Table
    """Alerts and leads together."""
    hosts: pa.Table
    scored: Scored | None = None
    """Of the table that was hunted in. None for a state folder."""

    @property
    def leads(self) -> pa.Table:
        """The incidents that did not alert."""
        return self.incidents.filter(~pc.field("alerted"))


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
        self._tap, self._allowlist = Tap(self._sensor.detector), policy.allowlist
        self._on_step: Callable[[Step], None] = lambda _: None
        # A side row may come a call before its flow, and with it the alert that the flow belongs to.
        self._earlier_events: list[Flows] = []
        self._earlier_alerts: list[Alert] = []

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
        batches, verdicts = (
            list(in_step(flows.batches, sides)),
            [(np.empty(0, np.float32), np.empty(0, np.int16))],
        )

        def on_step(step: Step) -> None:
            verdicts.append((step.verdicts.scores, step.verdicts.classes))
            self._on_step(step)

        alerts = self._sensor.score_all(batches, on_step)
        for kind, words in (distortions := self._sensor.counts.distortions).items():
            self._reading.warn(kind, words)
        rows = slice(None, None, -1 if flows.is_turned else 1)
        scores, classes = (
            np.ascontiguousarray(np.concatenate(parts)[rows]) for parts in zip(*verdicts, strict=True)
        )
        labels, leads = np.array(model.classes, object)[classes], latest(self._sensor.leads.updates())
        return Scored(scores, labels, alerts, leads, distortions, self._owners(batches, alerts), rows)

    def _owners(self, batches: list[Flows], alerts: list[Alert]) -> Owners:
        batches, alerts = [*self._earlier_events, *batches], latest([*self._earlier_alerts, *alerts])
        self._earlier_events = list(_last_events(batches))[::-1]
        end = max((alert.last_ts for alert in alerts), default=0)
        self._earlier_alerts = [alert for alert in alerts if alert.last_ts >= end - QUIET_SECONDS]
        found = self._tap.take()
        return Owners(batches, found, alerts, self._allowlist) if alerts else Owners()

    def _score_into(self, history: BriefStore, table: Any, side_logs: dict[str, Any]) -> Scored:
        self._on_step = keep(self._sensor, SCORED, Checkpoint(None), history)
        scored = self.score(table, **side_logs)
        history.add_incidents([*scored.leads, *scored.alerts])
        history.finish()
        return scored


def _last_events(batches: list[Flows]) -> Iterator[Flows]:
    """The newest batch first."""
    room = _MOST_EARLIER_EVENTS
    for batch in reversed(batches):
        if batch.events is not None and room > 0:
            yield replace(batch, events=batch.events[-room:])
            room -= len(batch.events)


def _read(table: Any, reading: Reading, log: SideLog | None = None) -> _Table:
    if type(table).__module__.startswith("pandas"):
        if log and table.empty:  # ZAT gives no columns for a log with no rows
            return _Table([])
        table = from_pandas(table, log)
    name = f"the {log.name} table" if log else "the table"
    batches = list(table_flows(pa.table(table), name, reading, log))
    if not is_newest_first(times_of(batches)):
        return _Table(batches)
    tell_turned(name, reading)
    return _Table([backwards(batch) for batch in reversed(batches)], is_turned=True)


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

    def hunt(
        self,
        table: Any,
        *,
        since: Time | None = None,
        until: Time | None = None,
        new_since: Time | None = None,
        hosts: Iterable[str] = (),
        classes: Iterable[str] = (),
        **side_logs: Any,
    ) -> Hunt:
        """As `nidplug hunt` would in these logs: through a history in a temporary folder."""
        question = Question(since, until, new_since, parse_hosts(_several(hosts)), _several(classes))
        with tempfile.TemporaryDirectory(prefix="nidplug-") as folder:
            whole = Settings(history_days=ALL_DAYS, history_disk=ALL_DISK)
            with closing(BriefStore(Path(folder), whole, self._policy)) as history:
                scored = self.stream()._score_into(history, table, side_logs)
            return replace(_hunt(Path(folder), question, self._policy.allowlist), scored=scored)

    def stream(self) -> Stream:
        return Stream(self._scorer, self._policy, self._sensor)


def _several(given: Iterable[str]) -> tuple[str, ...]:
    return (given,) if isinstance(given, str) else tuple(given)


def _hunt(folder: Path, question: Question, allowlist: tuple[Rule, ...], marked: bool = False) -> Hunt:
    history = History(folder)
    found = question.answer(history, allowlist, None if marked else folder)
    return Hunt(incident_table(search.rows(history, found)), host_table(rank_hosts(found)))


def hunt(
    state: str | Path,
    *,
    since: Time | None = None,
    until: Time | None = None,
    new_since: Time | None = None,
    hosts: Iterable[str] = (),
    classes: Iterable[str] = (),
    allowlist: str | Path | None = None,
    marked: bool = False,
) -> Hunt:
    """Hunt in a state folder, without disturbing its service. The options are those of `nidplug hunt`."""
    question = Question(since, until, new_since, parse_hosts(_several(hosts)), _several(classes))
    rules = allowlist_of(Settings(state=Path(state), allowlist=Path(allowlist) if allowlist else None))
    return _hunt(Path(state), question, rules, marked)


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
    settings = Settings(
        engine=engine,
        no_screen=not screen,
        local_nets=",".join(_several(local_nets)),
        allowlist=Path(allowlist) if allowlist else None,
        known_names=Path(known_names) if known_names else None,
    )
    policy = Policy.of(settings, model.classes)
    return LoadedModel(Scorer.of(model, settings), policy, sensor_name or socket.gethostname())
