import numpy as np
import pytest

from nidplug.features import stream
from nidplug.features.stream import CAPACITIES, FeatureStream
from nidplug.features.windows import Windows
from nidplug.service.state.checkpoint import Checkpoint
from tests.support.history import INSIDE, SILENT, made
from tests.support.logs import row, tsv
from tests.support.program import cli

SMALL = dict.fromkeys(CAPACITIES, 256)


@pytest.fixture(autouse=True)
def frequent_marks(monkeypatch):
    monkeypatch.setattr(stream, "MARK", 32)


def site(**changes):
    """Six rounds of 1,000 hosts."""
    return made(np.arange(6000) / 10, INSIDE + np.arange(6000) % 1000, **changes).records


def through(features, windows, records, rng):
    found, start = [], 0
    while start < len(records):
        some = records[start : (start := start + min(rng.integers(1, 100), features.until_mark))]
        own = features.extract(some)
        found.append(
            windows.advance(own, np.ascontiguousarray(own.values.T % 7 / 7), np.ones(len(some), np.bool_))
        )
    return np.concatenate(found), own


def test_tables_that_grow_give_what_large_ones_do_across_a_restart(tmp_path):
    records, rng, width = site(), np.random.default_rng(0), len(stream.NAMES)
    expected, _ = through(FeatureStream(), Windows(width), records, rng)
    parts = []
    for some in np.split(records, [700]):
        features, windows, checkpoint = FeatureStream(SMALL), Windows(width), Checkpoint(tmp_path)
        kept = {"context": features, "clocks": features.clocks, "windows": windows}
        checkpoint.keep("site", lambda kept=kept: kept)
        found, last = through(features, windows, some, rng)
        parts.append(found)
        checkpoint.save({})
    assert last.source_capacity == 4096
    np.testing.assert_array_equal(np.concatenate(parts), expected)


def test_hosts_that_have_left_give_their_windows_up_and_no_window_changes(monkeypatch):
    """Each day has 2,000 new hosts, beside 10 that stay."""
    flow = np.arange(24_000)
    records = made(flow * 21.6, INSIDE + np.where(flow % 2, flow % 20, 100 + flow // 2)).records
    rng, kept = np.random.default_rng(0), Windows(len(stream.NAMES))
    found, _ = through(FeatureStream(), kept, records, rng)
    assert len(kept.snapshot().tables["history 0"]) < 3000
    monkeypatch.setattr("nidplug.features.windows._FEWEST_IDLE", np.inf)
    np.testing.assert_array_equal(
        found, through(FeatureStream(), Windows(len(stream.NAMES)), records, rng)[0]
    )


@pytest.mark.parametrize(
    "flood", [SILENT, {"orig_bytes": 0, "resp_bytes": 0}], ids=["unanswered", "with SYN-ACKs"]
)
def test_a_flood_makes_no_table_grow(flood):
    features = FeatureStream(SMALL)
    growths = [features.extract(some).growth for some in np.split(site(**flood), 60)]
    assert {(growth.scale, growth.is_full) for growth in growths if growth} == {(1, False)}


@pytest.mark.parametrize(("memory", "is_warned"), [(600, True), (10_000, False)])
def test_a_site_that_outgrows_its_memory_is_told(tmp_path, monkeypatch, memory, is_warned):
    monkeypatch.setitem(CAPACITIES, "source", 256)
    rows = [row(number, src=f"10.0.{number // 250}.{number % 250}") for number in range(1000)]
    (log := tmp_path / "conn.log").write_text(tsv(rows))
    assert ("outgrown its tables" in cli("score", log, "--memory", memory).stderr) == is_warned
