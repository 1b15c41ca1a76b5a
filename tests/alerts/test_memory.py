"""The table of incidents grows, and past its budget gives way in the open."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nidplug.alerts.alert import latest
from nidplug.alerts.incidents import Incidents
from nidplug.alerts.policy import Policy
from nidplug.counts import Counts
from nidplug.sensor import Sensor
from nidplug.service.state.checkpoint import Checkpoint
from tests.support.findings import CONTROL, advance, findings_of
from tests.support.logs import FIELDS, beacon, flows_of, in_time_order, scan


def storm(folder, scanners, probes, beacons=20):
    """Scanners that take turns for ten minutes, among beacons. Returns the flows, and which are the beacons'."""
    calls = [
        item for n in range(beacons) for item in beacon(20, n, src=f"10.200.0.{n}", dst=f"203.0.113.{n}")
    ]
    count = scanners * probes
    flows = flows_of(calls + scan(1), folder).take(np.minimum(np.arange(len(calls) + count), len(calls)))
    turn, scans = np.arange(count, dtype=np.uint64), flows.records[len(calls) :]
    scans["ts"] += turn * 600 / count
    scans["src"][:, 1] += turn % scanners
    scans["dst"][:, 1] = scans["src"][:, 1] + (1 << 20)
    scans["dst_port"] = 1 + turn // scanners * 7
    order = np.argsort(flows.records["ts"], kind="stable")
    return flows.take(order), order < len(calls)


def test_forty_thousand_scanners_all_alert_and_hide_no_beacon(scorer, tmp_path):
    flows, _ = storm(tmp_path, 40_000, 14)
    sensor = Sensor(scorer, Policy(), live=False)
    labels = [alert.label for alert in sensor.score_all([flows])]
    assert (labels.count("Scan"), labels.count(CONTROL), sensor.counts.evicted) == (40_000, 20, "")


def test_past_the_budget_low_severity_goes_first_and_that_is_told(tmp_path, warnings):
    flows, is_beacon = storm(tmp_path, 3000, 8)
    incidents = Incidents(Policy(incident_bytes=10**6), counts := Counts())
    alerts = latest(
        incidents.add(findings_of(flows, np.where(is_beacon, CONTROL, "Scan"))) + incidents.updates()
    )
    assert [alert.flows for alert in alerts if alert.label == CONTROL] == [20] * 20
    assert len(alerts) > 400  # though they come round in turn
    assert sum(alert.label == "Scan" for alert in alerts) + counts.evicted_unalerted >= 3000
    assert "raise --memory" in warnings[0]
    assert len(warnings) < 10
    assert incidents._ledger.held_bytes < 1.01e6


def test_an_incident_that_is_ended_early_is_told_in_full(found):
    rows = [item for n in range(200) for item in scan(8, n, src=f"10.0.1.{n}")]
    incidents = Incidents(Policy(incident_bytes=20_000), counts := Counts())
    alerts = latest(incidents.add(found(rows, "Scan")) + incidents.updates())
    assert ([alert.flows for alert in alerts], counts.evicted_unalerted) == ([8] * 200, 0)
    assert counts.evicted_alerts > 150


def test_an_incident_that_is_over_gives_its_last_state_and_its_memory_back(incidents, found):
    incidents.add(found(scan(), "Scan"))
    assert advance(incidents, FIELDS["ts"] + 3600) == []
    [last] = advance(incidents, FIELDS["ts"] + 86400)
    assert (last.flows, last.is_news, incidents._ledger.held_bytes, incidents.updates()) == (60, True, 0, [])


@pytest.fixture(scope="module")
def days(tmp_path_factory):
    rng, rows, labels = np.random.default_rng(5), [], {}
    for n in range(150):
        start, label = rng.uniform(0, 3 * 86400), rng.choice(["Scan", "Flood", "Brute_Force", CONTROL])
        ends = {"src": f"10.0.0.{rng.integers(6)}", "dst": f"203.0.113.{rng.integers(4)}"}
        made = beacon(int(rng.integers(1, 90)), start, rng.choice([0.1, 30, 900]), f"{n}-", **ends)
        rows, labels = rows + made, labels | {item["uid"]: label for item in made}
    flows = flows_of(in_time_order(rows), tmp_path_factory.mktemp("days"))
    return findings_of(flows, [labels[uid] for uid in flows.uids.to_pylist()])


@settings(max_examples=10)
@given(cuts=st.lists(st.integers(1, 6000), max_size=12, unique=True))
def test_neither_cuts_nor_restarts_change_an_alert(days, tmp_path_factory, cuts):
    def last_states(cuts):
        folder, alerts, rows = tmp_path_factory.mktemp("state"), [], np.arange(len(days))
        for start, stop in itertools.pairwise([0, *sorted(cuts), len(days)]):
            checkpoint, incidents = Checkpoint(folder), Incidents(Policy(), Counts())
            checkpoint.keep("", {"incidents": incidents}.copy)
            alerts += incidents.add(days.where((rows >= start) & (rows < stop)))
            alerts += advance(incidents, days.flows.records["ts"][stop - 1]) + incidents.updates()
            checkpoint.save({})
        return [replace(alert, is_milestone=False, is_repeat=False) for alert in latest(alerts)]

    whole = last_states([])
    assert len(whole) > 20
    assert last_states(cuts) == whole
