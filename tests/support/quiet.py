"""Simulated log folders, and what a sensor makes of them."""

import itertools

import numpy as np

from nidplug.alerts.policy import Policy
from nidplug.sensor import Sensor
from nidplug_training.data.sites import read_batches
from nidplug_training.simulation.quiet import Logs, exchanges

HOST, OTHER = "10.1.2.20", "10.1.2.21"
HOURS = 3600.0
_FAMOUS = (
    "google.com",
    "microsoft.com",
    "apple.com",
    "wikipedia.org",
    "amazon.com",
    "github.com",
    "bing.com",
)


def new_logs(hours=4, seed=1):
    return Logs(np.random.default_rng(seed), span=hours * HOURS)


def browse(logs, host):
    """A few sites, each after its lookup, so that the sensor is known to see this host's."""
    for number, domain in enumerate(_FAMOUS):
        time, address = logs.start + number, logs.outside()
        exchanges.resolve(logs, time, host, f"www.{domain}", address)
        exchanges.tls(logs, logs.ends(time, host, address, 443), f"www.{domain}", 900, 40_000, 0.4)


def judged(logs, scorer, folder, policy=None, only=None):
    """The alerts and the leads."""
    sensor = Sensor(scorer, policy or Policy(), live=False)
    alerts = sensor.score_all(read_batches(logs.write(folder, only=only)))
    return alerts, sensor.leads.updates()


def cut_at_random(batches, rng, most):
    for batch in batches:
        size = len(batch) if batch.events is None else len(batch.events)
        edges = np.unique([0, size, *rng.integers(size, size=most)]).tolist()
        for start, stop in itertools.pairwise(edges):
            yield (
                batch.cut(start, stop) if batch.events is None else batch.of_events(batch.events[start:stop])
            )
