"""Joins detectors to the outputs."""

import logging
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from nidplug.alerts.alert import Alert
from nidplug.alerts.site import Site
from nidplug.base.text import printable
from nidplug.detector import Detector, Result
from nidplug.errors import OutputError
from nidplug.flows import Flows
from nidplug.judges.budget import Budget
from nidplug.judges.scorer import Scorer
from nidplug.service.monitoring.vitals import Vitals
from nidplug.service.state.checkpoint import Checkpoint
from nidplug.sinks import Sink
from nidplug.sinks.files.scores import ScoresFile
from nidplug.sources.reading import Reading

log = logging.getLogger(__name__)

_MOST_WAITING = 100_000


@dataclass
class Pipeline:
    scorer: Scorer
    site: Site
    sinks: Sequence[Sink]
    checkpoint: Checkpoint
    scores: ScoresFile | None = None
    lasting: dict[str, Detector] = field(default_factory=dict)
    reading: Reading = field(default_factory=Reading)
    budget: Budget = field(default_factory=Budget)
    vitals: Vitals = field(default_factory=Vitals)
    flows: int = 0
    _waiting: dict[int, list[Alert]] = field(default_factory=dict)

    @property
    def alerts(self) -> int:
        return self.vitals.alerts.total()

    @property
    def waiting(self) -> int:
        """Alerts that a failing output has yet to take."""
        return sum(map(len, self._waiting.copy().values()))

    def save(self, positions: Mapping[str, Any]) -> None:
        """With the alerts that wait, since their flows won't be scored again."""
        waiting = dict.fromkeys(alert for alerts in self._waiting.values() for alert in alerts)
        self.checkpoint.save(positions, self.lasting, waiting)

    def resume(self) -> None:
        """Which output lacked an alert isn't kept, since the settings may have changed. The others get a repeat."""
        waiting, self.checkpoint.waiting = self.checkpoint.waiting, []
        self.report(waiting)

    def detector(self, name: str | None) -> Detector:
        """One with a name is kept in the checkpoint, and starts from there."""
        detector = Detector(self.scorer, self.site)
        if name is not None:
            self.checkpoint.restore(name, detector)
            self.lasting[name] = detector
        return detector

    def _process(self, detector: Detector, flows: Flows, hurried: bool) -> Result:
        vitals, started = self.vitals, time.monotonic()
        flagged, passed_on, evictions = (
            detector.flagged,
            self.scorer.passed_on,
            detector.features.own.evictions,
        )
        result = detector.process(flows, self.budget if hurried else None)
        vitals.flagged += detector.flagged - flagged
        vitals.passed_on += self.scorer.passed_on - passed_on
        vitals.evictions += detector.features.own.evictions - evictions
        if len(flows):
            vitals.fed_at = time.monotonic()
            vitals.time_batch(vitals.fed_at - started)
            for name, lasting in self.lasting.items():  # a capture file's flows are old by nature
                if lasting is detector:
                    vitals.note_lag(name, flows)
        self.flows += flows.finished
        return result

    def score(
        self, detector: Detector, batches: Iterable[Flows], hurried: bool = False, again: bool = False
    ) -> list[Alert]:
        """The GLT has a budget for `hurried` flows. Those scored `again` have their rows in --scores already."""
        if detector.scorer is not self.scorer:
            detector.adopt(self.scorer)
        alerts: list[Alert] = []
        for flows in batches:
            result = self._process(detector, flows, hurried)
            alerts += result.alerts
            if self.scores and not again:
                try:
                    self.scores.write(flows, result.verdicts, self.scorer.model.classes)
                except OSError as error:
                    self.reading.skip("--scores", f"{len(flows):,} rows were not written: {error.strerror}")
        if alerts:
            self.report(alerts)
        return alerts

    def report(self, alerts: Sequence[Alert], retry: bool = False) -> None:
        """A failing output stops neither detection nor the others. Its alerts wait for a call to `retry`."""
        for alert in alerts:
            if alert.is_new:
                self.vitals.alerts[alert.label, alert.severity] += 1
                with suppress(OSError):  # a reader of standard output that has gone is no reason to stop
                    print(printable(alert.message), flush=True)
        for index, sink in enumerate(self.sinks):
            due = self._waiting.get(index) or []
            failing = bool(due)
            due += alerts
            try:
                # Not at every batch: writing all that waits again would become a busy service's main job.
                if due and (retry or not failing):
                    sink.write(due)
                    due = []
            except OutputError as error:
                log.error("%s; %d alerts wait, and past %d they are dropped", error, len(due), _MOST_WAITING)
            self.vitals.dropped_alerts += max(len(due) - _MOST_WAITING, 0)
            del due[_MOST_WAITING:]
            self._waiting[index] = due
