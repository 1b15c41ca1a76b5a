"""The numbers of an alert, against pandas on the same flows."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nidplug.alerts.incidents import Incidents
from nidplug.alerts.policy import Policy
from nidplug.alerts.reasons import span
from nidplug.base.lists import EXACT_DISTINCT
from nidplug.counts import Counts
from tests.support.findings import CONTROL
from tests.support.logs import FIELDS, UNANSWERED, beacon, row, scan


@settings(max_examples=25)
@given(seed=st.integers(0, 10**6), count=st.integers(5, 400))
def test_every_number_is_that_of_the_flows(raised, seed, count):
    rng = np.random.default_rng(seed)
    gaps = np.where(rng.random(count) < 0.8, rng.uniform(5, 15, count), rng.uniform(60, 300, count))
    rows = [
        beacon(
            1, start, dst=f"203.0.113.{rng.choice([9, 9, 9, 9, 10, 11])}", orig_bytes=int(rng.integers(200))
        )[0]
        | ({} if rng.random() < 0.7 else UNANSWERED)
        for start in gaps.cumsum()
    ]
    rows[4:] = rng.permutation(rows[4:])  # no order is promised
    [alert], table = raised(rows, CONTROL), pd.DataFrame(rows).fillna({"orig_bytes": 0, "resp_bytes": 0})
    seen, peers = alert.evidence, table["id.resp_h"].value_counts()
    assert {peer.dst: peer.flows for peer in alert.peers} == dict(peers)
    assert (seen["flows"], seen["hosts"], seen["ports"], seen["sources"]) == (count, len(peers), 1, 1)
    assert (seen["failed_flows"], seen["sent_bytes"]) == (
        (table.resp_pkts == 0).sum(),
        table.orig_bytes.sum(),
    )
    assert seen["seconds"] == pytest.approx(
        (table.ts + table.duration.fillna(0)).max() - table.ts.min(), abs=1e-4
    )
    if len(leader := table[table["id.resp_h"] == alert.dst]) >= 4:
        assert seen["period_seconds"] == pytest.approx(leader.ts.sort_values().diff().median(), 1e-3)
        assert seen["size_bytes"] == (leader.orig_bytes + leader.resp_bytes).median()
        assert any(reason.startswith(f"one every {span(seen['period_seconds'])}") for reason in alert.reasons)


@pytest.mark.parametrize("label", [CONTROL, "Brute_Force"])
def test_the_period_of_a_long_conversation_is_its_median_too(raised, label):
    starts = np.random.default_rng(1).lognormal(np.log(10.6), 1, 20_000).cumsum()
    [alert] = raised([beacon(1, start)[0] for start in starts], label)
    assert alert.evidence["period_seconds"] == pytest.approx(np.median(np.diff(starts)), 0.01)
    assert f"one every {span(alert.evidence['period_seconds'])}, typically" in alert.reasons


def test_a_slow_scan_has_all_its_ports_however_often_each_is_tried(raised):
    rows = [row(n, **UNANSWERED, ts=FIELDS["ts"] + n * 30, port=n % 663 + 1) for n in range(2000)]
    [alert] = raised(rows, "Scan")
    assert (alert.evidence["ports"], alert.reasons[0]) == (663, "about 660 ports on one host")


def test_a_large_count_is_estimated_closely(found):
    findings, count = found(scan(1) * 60_000, "Flood"), 30_000
    assert count > EXACT_DISTINCT
    findings.flows.records["src"][:, 1] += np.arange(60_000, dtype=np.uint64) % count
    incidents = Incidents(Policy(), Counts(), live=False)
    assert incidents.add(findings) == []
    assert incidents.updates()[0].evidence["sources"] == pytest.approx(count, 0.05)


@pytest.mark.parametrize(
    ("seconds", "words"),
    [(0.0004, "under 1 ms"), (1.5, "1.5 s"), (10.6, "11 s"), (150, "2.5 min"), (9.97, "10 s")],
)
def test_a_time_is_said_to_two_digits(seconds, words):
    assert span(seconds) == words
