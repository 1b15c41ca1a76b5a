"""How many alerts a day each threshold would raise on given traffic."""

import copy
import math
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from nidplug.alerts.alert import Alert
from nidplug.alerts.finding import Findings
from nidplug.alerts.incidents import Incidents
from nidplug.alerts.policy import Policy
from nidplug.counts import Counts
from nidplug.detector import Step
from nidplug.features.clocks import Clock
from nidplug.flows import Flows
from nidplug.judges.scorer import Scorer
from nidplug.sensor import Sensor, new_detector

THRESHOLDS = (
    0.5,
    0.6,
    0.7,
    0.8,
    0.85,
    0.9,
    0.93,
    0.95,
    0.97,
    0.98,
    0.99,
    0.995,
    0.998,
    0.999,
    0.9995,
    0.9999,
)
_SLOT_SECONDS = 600
_DEVIATIONS = 1.645  # for 95% confidence


@dataclass(frozen=True)
class AlertRates:
    alerts: dict[float, int]
    days: float
    """Of traffic: ten-minute slots in which no flow ended don't count, so gaps and stray times don't either."""

    def per_day(self, threshold: float) -> float:
        return self.alerts[threshold] / self.days if self.days else 0.0

    def most_per_day(self, threshold: float) -> float:
        """The highest true rate that could well have given this count, if alerts come at random."""
        count = self.alerts[threshold] + 1  # Byar's approximation of the Poisson bound
        return count * (1 - 1 / (9 * count) + _DEVIATIONS / (3 * math.sqrt(count))) ** 3 / self.days

    def doubt(self, threshold: float, budget: float) -> str | None:
        """Why the logs can't show that this threshold keeps to the budget."""
        if self.days < 1:
            return f"{self.days * 24:.1f} hours of traffic lack the rest of a day's programs"
        if (most := self.most_per_day(threshold)) > budget:
            return (
                f"at {threshold}, the count in {self.days:.1f} days leaves room for {most:.1f} alerts a day"
            )
        return None

    def choose(self, own: float, budget: float) -> float | None:
        """The first threshold from the model's `own` up that meets the budget, or a lower one that surely does.

        Counts need not fall as the threshold rises, since a lower one can join two incidents. So a high one that
        fails rules out no other, and the way down ends at the first that is in doubt.
        """
        chosen = min((t for t in self.alerts if t >= own and self.per_day(t) <= budget), default=None)
        for lower in sorted((t for t in self.alerts if t < own), reverse=True) if chosen == own else ():
            if self.doubt(lower, budget):
                break
            chosen = lower
        return chosen


class _EachThreshold:
    """A listener that counts the alerts which the real alert layer gives at each threshold."""

    def __init__(self, policy: Policy, alerts: dict[float, int]) -> None:
        self._alerts = alerts
        self._incidents = {threshold: Incidents(policy, Counts()) for threshold in alerts}

    def add(self, findings: Findings) -> list[Alert]:
        findings = findings.where(~findings.are_leads)
        is_sure = np.array([kind.conclusive for kind in findings.kinds])[findings.codes]  # another judge's
        for threshold, incidents in self._incidents.items():
            raised = incidents.add(findings.where(is_sure | (findings.scores >= threshold)))
            self._alerts[threshold] += sum(alert.is_new for alert in raised)
        return []

    def advance(self, clock: Clock) -> list[Alert]:
        for incidents in self._incidents.values():
            incidents.advance(clock)
        return []


def alert_rates(scorer: Scorer, streams: Iterable[Iterable[Flows]], policy: Policy) -> AlertRates:
    """Estimates, from scoring the flows once at the lowest threshold. Sensors that saw the same hour count it once."""
    scorer = copy.copy(scorer)
    # The screen may settle clear benign flows only: high thresholds need the GLT's own scores.
    band = (scorer.model.screen_band[0], 1.0)
    thresholds = sorted({*THRESHOLDS, scorer.model.threshold})
    scorer.model = replace(scorer.model, threshold=thresholds[0], screen_band=band)
    alerts = dict.fromkeys(thresholds, 0)
    active: set[float] = set()

    def note_slots(step: Step) -> None:
        ends = step.flows.records["ts"] + step.flows.records["duration"]
        active.update(np.unique(ends // _SLOT_SECONDS).tolist())

    for stream in streams:
        detector = new_detector(scorer, policy, _EachThreshold(policy, alerts))
        detector.run(stream, note_slots, threaded=True)
        detector.drain()
    return AlertRates(alerts, len(active) * _SLOT_SECONDS / 86400)


def exact_alerts(scorer: Scorer, streams: Iterable[Iterable[Flows]], policy: Policy, threshold: float) -> int:
    """As `score` would count. The judges hear of each other's findings, so an estimate can be a few off."""
    scorer = copy.copy(scorer)
    scorer.model = replace(scorer.model, threshold=threshold)
    return sum(len(Sensor(scorer, policy, live=False).score_all(stream)) for stream in streams)
