"""The sensors that the service follows. They share the model, the site's policy and the outputs."""

import time
from collections.abc import Callable, Iterable, Sequence

from nidplug.alerts.alert import Alert
from nidplug.alerts.covering import without_allowed
from nidplug.alerts.policy import Policy
from nidplug.counts import Counts
from nidplug.detector import Step
from nidplug.flows import Flows
from nidplug.history.store import Store
from nidplug.judges.budget import Budget
from nidplug.judges.scorer import Scorer
from nidplug.sensor import DistinctIds, Sensor
from nidplug.service.delivery import Delivery
from nidplug.service.monitoring.distortions import Distortions
from nidplug.service.monitoring.drift import Drift
from nidplug.service.monitoring.vitals import Vitals
from nidplug.service.state.checkpoint import Checkpoint
from nidplug.service.state.keeping import keep
from nidplug.sinks.files.scores import Scores
from nidplug.sources.reading import Reading


class Sensors:
    def __init__(
        self,
        scorer: Scorer,
        policy: Policy,
        checkpoint: Checkpoint,
        delivery: Delivery,
        scores: Scores | None = None,
        history: Store | None = None,
        distortions: Distortions | None = None,
    ) -> None:
        self.scorer, self.policy, self.history = scorer, policy, history
        self.reading, self.vitals = Reading(scorer.model.needs_details, events=True), Vitals()
        self.distortions = distortions or Distortions()
        self.drift: Drift | None = None
        """Sampled only if something is to read it."""
        self._checkpoint, self._delivery, self._scores = checkpoint, delivery, scores
        self._budget, self._distinct = Budget(), DistinctIds()
        self._keys: dict[Sensor, str | None] = {}
        self._to_history: dict[Sensor, Callable[[Step], None]] = {}
        self._counts: Sequence[Counts] = [Counts()]  # first, those of the sensors that have gone

    @property
    def counts(self) -> Counts:
        """Of all that there have been. Other threads may ask."""
        return sum(self._counts, Counts())

    def open(self, name: str, key: str | None) -> Sensor:
        """One with a key is kept in the checkpoint and the history, and starts from there."""
        sensor = Sensor(self.scorer, self.policy, name)
        if key is not None:
            self._to_history[sensor] = keep(sensor, key, self._checkpoint, self.history)
        self._keys[sensor], self._counts = key, [*self._counts, sensor.counts]
        return sensor

    def close(self, sensor: Sensor) -> None:
        self._deliver(sensor, sensor.detector.drain() + sensor.incidents.updates())
        del self._keys[sensor]
        self.distortions.forget(sensor)
        self._counts = [self._counts[0] + sensor.counts, *(other.counts for other in self._keys)]

    def adopt(self, scorer: Scorer) -> None:
        self.scorer, self.drift = scorer, self.drift and Drift(scorer.model)
        for sensor in self._keys:
            sensor.detector.adopt(scorer)

    def score(
        self, sensor: Sensor, batches: Iterable[Flows], budgeted: bool = False, replayed: bool = False
    ) -> list[Alert]:
        """Delivers the alerts, and returns them.

        If `budgeted`, the source can't wait, so the GLT's time is limited. `replayed` flows are in --scores already.
        """
        alerts: list[Alert] = []

        def on_step(step: Step) -> None:
            if self.drift:
                self.drift.add(step.features.inputs, step.distinct_verdicts)
            if not replayed:
                self._write_scores(step)
            if sensor in self._to_history:
                self._to_history[sensor](step)

        for flows in (batch for batch in batches if len(batch) or batch.events is not None):
            started = time.monotonic()
            alerts += sensor.detector.run([flows], on_step, self._budget if budgeted else None)
            self.vitals.note_batch(self._keys[sensor], flows, started)
            if len(flows):
                self.distortions.check(sensor)
        return self._deliver(sensor, alerts)

    def drain(self, sensor: Sensor) -> list[Alert]:
        """For when a source has no more flows at hand. Delivers the alerts of its waiting events, and returns them."""
        return self._deliver(sensor, sensor.detector.drain())

    def _deliver(self, sensor: Sensor, alerts: list[Alert]) -> list[Alert]:
        if alerts:
            alerts = without_allowed(self.policy.allowlist, self._note(sensor, alerts))
            self._delivery.deliver(alerts)
        return alerts

    def _note(self, sensor: Sensor, states: list[Alert]) -> list[Alert]:
        """Gives them their final ids, and to the history."""
        states = self._distinct(states, sensor.name)
        if self.history and sensor in self._to_history:
            self.history.add_incidents(states)
        return states

    def _write_scores(self, step: Step) -> None:
        try:
            if self._scores:
                self._scores.write(step.flows, step.verdicts, self.scorer.model.classes)
        except OSError as error:
            self.reading.skip("--scores", f"{len(step.flows):,} rows were not written: {error.strerror}")

    def deliver_updates(self, stopping: bool = False) -> bool:
        """Also tries the outputs that failed again. True if there were any updates."""
        now = None if stopping else time.time()
        updates: list[Alert] = []
        leads: list[Alert] = []
        for sensor in self._keys:
            updates += self._note(sensor, sensor.incidents.updates(now))
            leads += self._note(sensor, sensor.leads.updates(now) + sensor.silenced.updates(now))
        self._delivery.deliver(without_allowed(self.policy.allowlist, updates), retry=True)
        if self.history:
            self.history.update()
        return bool(updates or leads)
