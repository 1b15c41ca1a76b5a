"""Findings without a model, for the alert layer."""

import numpy as np

from nidplug.alerts.finding import Findings, Kind
from nidplug.features.clocks import Clock
from nidplug.features.stream import FeatureStream

CONTROL = "Command_And_Control"


def findings_of(flows, labels):
    """`labels` are repeated to the number of flows."""
    names, codes = np.unique(np.resize(labels, len(flows)), return_inverse=True)
    features = FeatureStream().extract(flows.records)
    kinds = [Kind.usual("test", str(name)) for name in names]
    focused = features["pair_recent"] * 2 > features["source_recent"]
    return Findings(flows, kinds, codes, np.full(len(flows), 0.99, "f4"), focused)


def advance(incidents, seconds):
    return incidents.advance(Clock(seconds, seconds))
