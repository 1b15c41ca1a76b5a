import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nidplug.features.stream import CAPACITIES, NAMES, FeatureStream
from nidplug.features.windows import LENGTH, Windows
from nidplug_training.simulation.corpus import simulate
from tests.support.logs import UNANSWERED, flows_of, row, scan

TINY = dict.fromkeys(CAPACITIES, 16)


@pytest.fixture(scope="module")
def scenes():
    return [capture.records[:1500].copy() for capture in simulate(12, seed=5)]


def features_and_windows(records, cuts=(), capacities=TINY):
    stream, windows, values, gathered = FeatureStream(capacities), Windows(2), [], []
    for start, stop in itertools.pairwise([0, *sorted(cuts), len(records)]):
        features = stream.extract(records[start:stop])
        rows = np.stack([records["src_port"][start:stop], records["dst_port"][start:stop]], 1) / np.float32(
            65535
        )
        values.append(features.values)
        gathered.append(windows.advance(features, rows, np.ones(len(rows), bool)))
    return np.hstack(values), np.vstack(gathered)


@given(st.integers(0, 11), st.lists(st.integers(0, 1500), max_size=12))
def test_any_cut_gives_the_same_features_and_windows_even_with_evictions(scenes, scene, cuts):
    records = scenes[scene].copy()
    records["interim"][::17] = True
    whole, cut = (
        features_and_windows(records),
        features_and_windows(records, [c % len(records) for c in cuts]),
    )
    np.testing.assert_array_equal(whole[0], cut[0])
    np.testing.assert_array_equal(whole[1], cut[1])


def test_a_window_is_its_sources_last_ten_flows(scenes):
    for records in scenes[:4]:
        _, windows = features_and_windows(records, capacities=CAPACITIES)
        past = {}
        for flow, window in zip(records, windows, strict=True):
            last, own = past.get(key := flow["src"].tobytes(), (-np.inf, []))
            end = flow["ts"] + flow["duration"]
            own = [*(own if abs(end - last) <= 6 * 3600 else []), [flow["src_port"], flow["dst_port"]]]
            past[key] = (max(last, end) if len(own) > 1 else end), own
            np.testing.assert_allclose(window * 65535, ([[0, 0]] * LENGTH + own)[-LENGTH:], atol=0.01)


def test_a_look_at_an_open_connection_changes_nothing_for_other_flows(scenes):
    records = scenes[0]
    doubled = np.repeat(records, 2)
    doubled["interim"][::2] = True
    plain, looked = (features_and_windows(flows, capacities=CAPACITIES) for flows in (records, doubled))
    np.testing.assert_array_equal(looked[0][:, 1::2], plain[0])
    np.testing.assert_array_equal(looked[1][1::2], plain[1])


def last_features(rows, folder):
    return dict(
        zip(NAMES, FeatureStream().extract(flows_of(rows, folder).records).values[:, -1], strict=True)
    )


def test_context_counts_what_it_says(tmp_path):
    seen = last_features(scan(100), tmp_path)
    assert [seen[name] for name in ("pair_novel", "source_novel", "pair_failed_share")] == pytest.approx(
        [100, 1, 1], 1e-3
    )
    seen = last_features([row(n * 30) for n in range(20)], tmp_path)
    assert seen["channel_period_ms"] == pytest.approx(30_000, 1e-3)
    assert seen["channel_jitter"] + seen["channel_size_spread"] < 0.01
    seen = last_features([row(**UNANSWERED, src=f"2001:db8::{n:x}") for n in range(300)], tmp_path)
    assert (seen["target_novel"], seen["source_flows"]) == (300, 1)


def test_addresses_and_absolute_time_are_not_inputs(tmp_path):
    moved = scan(start=86400 * 365, src="198.51.100.7", dst="10.20.30.40")
    assert last_features(moved, tmp_path) == pytest.approx(last_features(scan(), tmp_path), 1e-3, 0.01)


def test_one_absurd_row_does_not_poison_its_host(tmp_path):
    absurd = row(ts=9e10, duration=1e300, orig_bytes=1e300, orig_pkts=1e300, orig_ip_bytes=1e300)
    assert last_features([absurd, *scan()], tmp_path) == last_features(scan(), tmp_path)


AMOUNT = st.one_of(st.none(), st.floats(0, allow_infinity=False), st.integers(0, 3))


@given(st.lists(st.tuples(st.floats(0, 9e10), *[AMOUNT] * 4), min_size=1, max_size=8))
def test_features_are_finite_for_any_row_that_is_read(tmp_path_factory, values):
    names = ("ts", "duration", "orig_bytes", "orig_pkts", "orig_ip_bytes")
    # With an exponent, since a count of 1.125 could mean two things, and is not read.
    spelt = ([value and f"{value:.16e}" for value in item] for item in values)
    flows = flows_of(
        [row(**dict(zip(names, item, strict=True))) for item in spelt], tmp_path_factory.getbasetemp()
    )
    features = FeatureStream(TINY).extract(flows.records).values
    assert np.isfinite(features).all()
    assert features.min() >= 0


def test_a_host_seen_twice_outlives_a_flood_larger_than_the_table(tmp_path):
    flood = [row(**UNANSWERED, src=f"2001:db8::{n:x}") for n in range(2000)]
    stream = FeatureStream(dict.fromkeys(CAPACITIES, 512))
    features = stream.extract(flows_of([row(), row(), *flood, row()], tmp_path).records)
    assert features["source_flows"][-1] == 3
    assert stream.evictions > 1000


def test_a_slow_scan_keeps_its_context_within_a_flood(tmp_path):
    rows = [row(**UNANSWERED, src=f"2001:db8::{n:x}", dst="2001:db8:1::1") for n in range(12_000)]
    rows[::2000] = scan(6)
    features = FeatureStream(dict.fromkeys(CAPACITIES, 256)).extract(flows_of(rows, tmp_path).records)
    assert features["pair_flows"][::2000].tolist() == [1, 2, 3, 4, 5, 6]
