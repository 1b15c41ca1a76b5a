"""A sensor as the engine sees it: a detector, and the incidents that its findings make."""

import hashlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from nidplug.alerts.alert import Alert, latest
from nidplug.alerts.incidents import Incidents
from nidplug.alerts.policy import Policy
from nidplug.base.stored import Part
from nidplug.counts import Counts
from nidplug.detector import Detector, Step
from nidplug.flows import Flows
from nidplug.judges.judge import Judge
from nidplug.judges.scorer import Scorer

_MOST_IDS = 100_000


class Sensor:
    def __init__(
        self, scorer: Scorer, policy: Policy, name: str = "", live: bool = True, judges: Sequence[Judge] = ()
    ) -> None:
        """Unless `live`, alerts come only in their last states."""
        self.name, self.counts = name, Counts()
        self.incidents = Incidents(policy, self.counts, name, live)
        self.detector = Detector(scorer, self.incidents, self.counts, judges)

    def parts(self) -> dict[str, Part]:
        return self.detector.parts() | {"incidents": self.incidents}

    def score_all(
        self, batches: Iterable[Flows], on_step: Callable[[Step], object] = lambda _: None
    ) -> list[Alert]:
        """The last state of each incident that these flows open or add to."""
        return latest(self.detector.run(batches, on_step, threaded=True) + self.incidents.updates())


class DistinctIds:
    """An id comes from a flow alone. Where two sensors log the very same flow, the second's alert gets another."""

    def __init__(self) -> None:
        self._owners: dict[str, str] = {}

    def __call__(self, alerts: Iterable[Alert], sensor: str) -> list[Alert]:
        if len(self._owners) > _MOST_IDS:
            self._owners = dict(list(self._owners.items())[_MOST_IDS // 2 :])
        return [self._distinct(alert, sensor) for alert in alerts]

    def _distinct(self, alert: Alert, sensor: str) -> Alert:
        owner = self._owners[alert.id] = self._owners.pop(alert.id, sensor)  # last, as the latest used
        if owner == sensor:
            return alert
        return replace(alert, id=hashlib.sha256(ascii([alert.id, sensor]).encode()).hexdigest()[:16])
