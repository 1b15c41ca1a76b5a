"""The service's counts as Prometheus metrics. They are read at each scrape, so scoring pays nothing."""

import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from importlib.metadata import version
from statistics import fmean

from prometheus_client import CollectorRegistry, Histogram, ProcessCollector
from prometheus_client.core import CounterMetricFamily as Counter
from prometheus_client.core import GaugeMetricFamily as Gauge
from prometheus_client.core import InfoMetricFamily as Info
from prometheus_client.core import Metric
from prometheus_client.registry import Collector

from nidplug.base.text import printable
from nidplug.counts import DISTORTIONS
from nidplug.errors import OutputError
from nidplug.service.monitoring.drift import Drift
from nidplug.service.monitoring.health import Health

_BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10)


def _by(
    label: str, kind: type[Counter | Gauge], name: str, about: str, values: Mapping[str, float]
) -> Metric:
    family = kind(name, about, labels=[label])
    for key, value in values.items():
        family.add_metric([printable(key)], value)
    return family


class _Metrics(Collector):
    def __init__(self, health: Health) -> None:
        self._health, self._sensors, self._version = health, health.sensors, version("nidplug")

    def collect(self) -> Iterator[Metric]:
        yield from self._flows()
        yield from self._alerts()
        yield from self._history()
        yield from self._model()
        healthy = not self._health.problems()
        yield Gauge("nidplug_healthy", "1 if the health check passes.", healthy)

    def _flows(self) -> Iterator[Metric]:
        counts, vitals = self._sensors.counts, self._sensors.vitals
        for name, about, count in (
            ("flows", "Flows scored.", counts.flows),
            ("flagged_flows", "Flows judged an attack.", counts.flagged),
            ("cleared_flows", "Flows like an attack that lacked its evidence.", counts.cleared),
            ("glt_flows", "Flows that went through the GLT.", counts.passed_on),
            ("shed_flows", "Unclear flows left to the screen, for want of time.", counts.shed),
            ("zeek_dropped_flows", "Flows that Zeek dropped from its backlog.", counts.dropped_by_zeek),
            ("skipped", "Rows, files and messages that could not be used.", self._sensors.reading.skipped),
            ("crowded", "Times that the site had outgrown its tables: raise `memory`.", counts.crowded),
            ("evictions", "Context entries pushed out by newer ones.", counts.evictions),
        ):
            yield Counter(f"nidplug_{name}", about, count)
        yield Gauge("nidplug_idle_seconds", "Time since the last flow.", time.monotonic() - vitals.fed_at)
        about = "The newest flow's age when flows were last scored."
        yield _by("source", Gauge, "nidplug_lag_seconds", about, vitals.lags.copy())
        distorted = {kind: kind in self._sensors.distortions.kinds for kind in DISTORTIONS}
        about = "1 while some sensor's recent flows have this fault."
        yield _by("kind", Gauge, "nidplug_sensor_distorted", about, distorted)

    def _alerts(self) -> Iterator[Metric]:
        delivery, counts = self._health.delivery, self._sensors.counts
        evicted = {"true": counts.evicted_alerts, "false": counts.evicted_unalerted}
        about = "Incidents that were ended early for want of memory."
        yield _by("alerted", Counter, "nidplug_evicted_incidents", about, evicted)
        raised = Counter("nidplug_alerts", "Incidents opened.", labels=["label", "severity"])
        for labels, count in dict(delivery.opened).items():
            raised.add_metric(labels, count)
        yield raised
        waiting, dropped = {"files": delivery.waiting}, {"files": delivery.dropped}
        if outbox := self._health.outbox:
            dropped |= {courier.name: courier.refused for courier in outbox.couriers}
            dropped["spool"] = outbox.spool.dropped
            with suppress(OutputError):  # the rest matters most when the disk fails
                lengths = outbox.spool.lengths()
                waiting |= {courier.name: lengths[courier.name] for courier in outbox.couriers}
            sent = {courier.name: courier.delivered for courier in outbox.couriers}
            yield _by("output", Counter, "nidplug_sent_alerts", "Alerts that a destination took.", sent)
        yield _by(
            "output", Gauge, "nidplug_waiting_alerts", "Alerts that an output has yet to take.", waiting
        )
        yield _by(
            "output", Counter, "nidplug_dropped_alerts", "Alerts that an output will never get.", dropped
        )

    def _history(self) -> Iterator[Metric]:
        if history := self._sensors.history:
            yield Gauge("nidplug_history_bytes", "The size of the history's file.", history.size)
            about = "Times that the history could not be written, or was found damaged or deleted."
            yield Counter("nidplug_history_faults", about, history.faults)
            lost = {"flows": history.lost_flows, "incidents": history.lost_incidents}
            about = "What could not wait until the history was written again."
            yield _by("kind", Counter, "nidplug_history_dropped", about, lost)

    def _model(self) -> Iterator[Metric]:
        scorer, vitals = self._sensors.scorer, self._sensors.vitals
        names = {"version": self._version, "engine": scorer.engine.name, "model": scorer.model.name}
        yield Info("nidplug", "What is scoring now.", names)
        reloads = {"done": vitals.reloads, "refused": vitals.failed_reloads}
        yield _by("result", Counter, "nidplug_model_reloads", "Changes of the model folder.", reloads)
        if (drift := self._sensors.drift) and (reading := drift.read()):
            about = "A feature's recent benign median less that of training, as a share of its range."
            yield _by("feature", Gauge, "nidplug_feature_drift", about, reading.shifts)
            mean = fmean(map(abs, reading.shifts.values()))
            yield Gauge("nidplug_drift", "The mean size of the features' drifts.", mean)
            about = "The share of recent benign flows with a feature beyond its range in training."
            yield Gauge("nidplug_out_of_range_ratio", about, reading.out_of_range)


def registry_of(health: Health) -> CollectorRegistry:
    registry = CollectorRegistry()
    registry.register(_Metrics(health))
    ProcessCollector(registry=registry)
    about = "From a parsed batch of flows to its verdicts and incidents."
    latency = Histogram("nidplug_batch_seconds", about, registry=registry, buckets=_BUCKETS)
    health.sensors.vitals.time_batch = latency.observe
    health.sensors.drift = Drift(health.sensors.scorer.model)
    return registry
