import itertools
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nidplug.alerts.alert import latest
from nidplug.alerts.finding import Findings, Kind, Measure
from nidplug.alerts.policy import Policy
from nidplug.base.stored import Snapshot
from nidplug.errors import ModelError
from nidplug.judges.budget import Budget
from nidplug.judges.scorer import Scorer
from nidplug.sensor import Sensor
from nidplug.service.state.checkpoint import Checkpoint
from nidplug_training.simulation.corpus import simulate
from nidplug_training.simulation.office import quiet_office
from tests.support.logs import flows_of, read, row


def run(scorer, flows, cuts=(), threaded=False):
    sensor = Sensor(scorer, Policy())
    batches = [flows.cut(a, b) for a, b in itertools.pairwise([0, *sorted(cuts), len(flows)])]
    verdicts, opened = sensor.detector.judge(batches, threaded)
    return verdicts.scores, verdicts.classes, opened, latest(opened + sensor.incidents.updates())


@pytest.fixture(scope="module")
def office(office_log):
    return read(office_log)[0]


@settings(max_examples=25)
@given(st.lists(st.integers(0, 3300), max_size=30))
def test_any_cut_of_a_stream_gives_the_same_verdicts_and_alerts(scorer, office, cuts):
    whole, cut = run(scorer, office), run(scorer, office, cuts)
    np.testing.assert_allclose(cut[0], whole[0], atol=1e-5)
    np.testing.assert_array_equal(cut[1], whole[1])
    assert cut[2:] == whole[2:]


def test_each_attack_is_one_alert_that_says_what_was_seen(scorer, office):
    alerts = {alert.label: alert for alert in run(scorer, office)[3]}
    assert {label: (alert.src, alert.target, alert.severity) for label, alert in alerts.items()} == {
        "Scan": ("10.1.2.23", "10.1.0.5", "medium"),
        "Brute_Force": ("203.0.113.66", "10.1.0.22:22", "medium"),
        "Command_And_Control": ("10.1.2.26", "203.0.113.9:4444", "high"),
        "Flood": (None, "10.1.0.80:443", "high"),
    }
    assert {"about 300 ports on one host", "100% unanswered or refused"} <= set(alerts["Scan"].reasons)
    assert "about 1,200 sources" in alerts["Flood"].reasons
    assert "one every 30 s, regularly" in alerts["Command_And_Control"].reasons
    assert len(alerts["Flood"].uids) == 20


@pytest.mark.parametrize("seed", range(3))
def test_a_quiet_office_gives_no_alert(scorer, seed):
    assert run(scorer, next(quiet_office(seed).capture("").flows()))[3] == []


def test_the_screen_changes_almost_no_label(scorer):
    alone, same, flows = Scorer(scorer.model, "cpu", screen=False), 0, 0
    for scene in simulate(60, seed=987):
        batch = next(scene.flows())
        same, flows = same + (run(scorer, batch)[1] == run(alone, batch)[1]).sum(), flows + len(batch)
    assert (scorer.screens, alone.screens) == (True, False)
    assert same / flows >= 0.999


def test_threads_give_what_one_does(scorer, office):
    assert run(scorer, office, range(100, len(office), 100), threaded=True)[2:] == run(scorer, office)[2:]


def test_past_its_budget_the_screen_decides_and_that_is_counted(scorer, office):
    sensor = Sensor(Scorer(replace(scorer.model, screen_band=(0, 1), most_held=0), "cpu"), Policy())
    alerts = sensor.detector.run([office], budget=Budget(share=0, most_seconds=1e-3))
    assert (sensor.counts.passed_on, sensor.counts.shed) == (100, len(office) - 100)
    assert len(alerts) == 4


class PortZero:
    """A toy judge: it counts the flows to port 0, and finds every third."""

    version, kind = 1, Kind("toy", "Odd_Port", "port_zero", conclusive=True)

    def __init__(self):
        self.seen = np.zeros(1, np.int64)

    def find(self, activity):
        flows = activity.flows.flows
        rows = np.flatnonzero(flows.records["dst_port"] == 0)
        totals = self.seen + 1 + np.arange(len(rows))
        self.seen += len(rows)
        yield Findings.of(
            self.kind,
            flows.take(rows),
            np.full(len(rows), 0.5, np.float32),
            names=pa.array(["zero.example"] * len(rows)),
            evidence={"knocks": Measure(totals, "{} knocks on port 0")},
        ).where(totals % 3 == 0)

    def parts(self):
        return {"port zero": self}

    def snapshot(self):
        return Snapshot({"seen": self.seen})

    def restore(self, stored):
        stored.fill({"seen": self.seen})


def test_a_new_judge_needs_only_findings_to_raise_an_alert_and_to_outlast_a_restart(scorer, tmp_path):
    flows, states = flows_of([row(n * 7, port=0) for n in range(6)], tmp_path), []
    for part in (flows.cut(0, 4), flows.cut(4, 6)):
        sensor, checkpoint = Sensor(scorer, Policy(), judges=[PortZero()]), Checkpoint(tmp_path)
        checkpoint.keep("toy", sensor.parts)
        states += [alert for alert in sensor.score_all([part]) if alert.model == "toy"]
        checkpoint.save({})
    opened, grown = states
    assert (opened.label, opened.behaviour, opened.note) == ("Odd_Port", "port_zero", "Nidplug::Attack")
    assert (opened.src, opened.name, opened.uids, opened.is_new) == (
        "10.0.0.1",
        "zero.example",
        ("C14",),
        True,
    )
    assert "3 knocks on port 0" in opened.reasons
    assert (grown.id, grown.evidence["knocks"], grown.is_new) == (opened.id, 6, False)


class FailingGpu:
    name, on_gpu = "cuda", True

    def run(self, windows):
        raise RuntimeError("CUDA error: unspecified launch failure")


def test_a_gpu_that_fails_costs_no_alert_unless_it_was_asked_for_by_name(scorer, office, warnings):
    automatic, named = Scorer(scorer.model), Scorer(scorer.model, "cpu")
    automatic.engine = named.engine = FailingGpu()
    assert len(run(automatic, office)[3]) == 4
    assert "going on with the cpu engine" in warnings[-1]
    with pytest.raises(ModelError, match="cuda engine failed"):
        run(named, office)
