"""How many alerts a day each threshold would raise on given traffic."""

import copy
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from nidplug.alerts.incidents import Incidents
from nidplug.alerts.site import Site
from nidplug.features.sets import InputStream
from nidplug.features.windows import Windows
from nidplug.flows import Flows
from nidplug.judges.scorer import Scorer, Verdicts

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
_STEP = 8192
_SLOT_SECONDS = 600


@dataclass(frozen=True)
class AlertRates:
    alerts: dict[float, int]
    days: float
    """Of traffic: ten-minute slots in which no flow ended don't count, so gaps and stray times don't either."""

    def per_day(self, threshold: float) -> float:
        return self.alerts[threshold] / self.days if self.days else 0.0


def alert_rates(scorer: Scorer, streams: Iterable[Iterable[Flows]], site: Site) -> AlertRates:
    """Scores the flows once, and runs the real alert layer at every threshold."""
    scorer = copy.copy(scorer)
    # The screen may settle clear benign flows only: high thresholds need the GLT's own scores.
    band = (scorer.model.screen_band[0], 1.0)
    thresholds = sorted({*THRESHOLDS, scorer.model.threshold})
    scorer.model = replace(scorer.model, threshold=thresholds[0], screen_band=band)
    alerts, slots = dict.fromkeys(thresholds, 0), 0
    for stream in streams:
        features = InputStream(scorer.model.feature_set, scorer.model.features)
        windows, active = Windows(len(scorer.model.features)), set()
        layers = {threshold: Incidents(scorer, site, 1 << 12) for threshold in thresholds}
        for flows in (step for batch in stream for step in batch.steps(_STEP)):
            active |= set(
                np.unique((flows.records["ts"] + flows.records["duration"]) // _SLOT_SECONDS).tolist()
            )
            extracted = features.extract(flows.records, flows.details)
            judged = scorer.judge(extracted, windows)
            for threshold, layer in layers.items():
                verdicts = Verdicts(judged.scores, judged.classes * (judged.scores >= threshold))
                alerts[threshold] += sum(alert.is_new for alert in layer.add(flows, extracted, verdicts))
        slots += len(active)
    return AlertRates(alerts, slots * _SLOT_SECONDS / 86400)
