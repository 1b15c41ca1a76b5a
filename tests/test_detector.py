import itertools
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nidplug.alerts.alert import latest
from nidplug.detector import Detector, combined
from nidplug.errors import ModelError
from nidplug.judges.budget import Budget
from nidplug.judges.scorer import Scorer
from nidplug_training.simulation.corpus import simulate
from nidplug_training.simulation.office import quiet_office
from tests.support.logs import read


def run(scorer, flows, cuts=()):
    detector = Detector(scorer)
    results = [
        detector.process(flows.cut(a, b)) for a, b in itertools.pairwise([0, *sorted(cuts), len(flows)])
    ]
    opened = [alert for result in results for alert in result.alerts]
    verdicts = [
        np.concatenate([getattr(r.verdicts, name) for r in results]) for name in ("scores", "classes")
    ]
    return *verdicts, opened, latest(opened + detector.incidents.updates())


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
        "Command_And_Control": ("10.1.2.26", "203.0.113.9:4444", "critical"),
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
    assert alone.passed_on == flows
    assert same / flows >= 0.999


def test_threads_give_what_one_does(scorer, office):
    batches = [office.cut(start, start + 100) for start in range(0, len(office), 100)]
    threaded = combined(result for _, result in Detector(scorer).process_all(batches))
    assert threaded.alerts == Detector(scorer).process(office).alerts


def test_past_its_budget_the_screen_decides_and_that_is_counted(scorer, office):
    unsure = Scorer(replace(scorer.model, screen_band=(0, 1)), "cpu")
    budget = Budget(share=0, most_seconds=1e-3)
    alerts = Detector(unsure).process(office, budget).alerts
    assert (unsure.passed_on, budget.shed) == (100, len(office) - 100)
    assert len(alerts) == 4


class FailingGpu:
    name, on_gpu = "cuda", True

    def run(self, windows):
        raise RuntimeError("CUDA error: unspecified launch failure")


def test_a_gpu_that_fails_costs_no_alert_unless_it_was_asked_for_by_name(scorer, office, warnings):
    automatic, named = Scorer(scorer.model), Scorer(scorer.model, "cpu")
    automatic.engine = named.engine = FailingGpu()
    assert len(Detector(automatic).process(office).alerts) == 4
    assert "going on with the cpu engine" in warnings[-1]
    with pytest.raises(ModelError, match="cuda engine failed"):
        Detector(named).process(office)
