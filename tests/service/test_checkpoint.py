"""Stored tables can grow."""

import numpy as np
import pytest

from nidplug.base.stored import Snapshot
from nidplug.errors import OutputError
from nidplug.features.sets import CLASSIC, InputStream, learnable
from nidplug.flows import FROM_ZEEK, joined
from nidplug.service.state.checkpoint import Checkpoint
from nidplug.sources.logs.read import read_logs
from nidplug.sources.reading import Reading


class Table:
    def __init__(self, columns, rows=4, version=1):
        self.rows, self.version = np.zeros(rows, columns), version

    def snapshot(self):
        return Snapshot({"rows": self.rows})

    def restore(self, stored):
        stored.fill({"rows": self.rows})


def restored(folder, **parts):
    (checkpoint := Checkpoint(folder)).keep("sensor", parts.copy)
    return checkpoint


@pytest.fixture
def stored(tmp_path):
    first, second = Table([("a", "f4"), ("b", "i2")]), Table([("a", "f4")], version=2)
    first.rows[3], second.rows[1] = (1.5, 7), (2.5,)
    restored(tmp_path, first=first, second=second).save({})
    return tmp_path


def test_a_table_may_gain_lose_and_widen_columns_and_a_sensor_may_gain_parts(stored, warnings):
    first, third = Table([("new", "i8"), ("b", "i8")]), Table([("a", "f4")])
    restored(stored, first=first, third=third)
    assert (first.rows.tolist(), warnings) == ([(0, 0)] * 3 + [(0, 7)], [])


def test_a_part_that_no_longer_fits_costs_no_other(stored, warnings):
    first, second = Table([("a", "f4")], rows=2), Table([("a", "f4")], version=2)
    restored(stored, first=first, second=second)
    assert (first.rows["a"].sum(), second.rows["a"].sum()) == (0, 2.5)
    assert "without its first" in warnings[0]


def test_a_part_from_a_newer_release_is_refused(stored):
    with pytest.raises(OutputError, match="newer nidplug"):
        restored(stored, second=Table([("a", "f4")]))


def test_a_sensor_that_has_not_turned_up_yet_is_kept(stored):
    Checkpoint(stored).save({})
    restored(stored, second=(second := Table([("a", "f4")], version=2)))
    assert second.rows["a"].tolist() == [0, 2.5, 0, 0]


@pytest.mark.parametrize("feature_set", CLASSIC)
def test_a_classic_sets_past_outlasts_a_restart(feature_set, office_log, tmp_path):
    flows, names = (
        joined(list(read_logs([office_log], Reading(details=True)))),
        learnable(feature_set, FROM_ZEEK),
    )
    flows.details["source"] = FROM_ZEEK
    whole, parts = InputStream(feature_set, names).extract(flows.records, flows.details).inputs, []
    for part in flows.steps(1000):
        checkpoint = restored(tmp_path, **(stream := InputStream(feature_set, names)).parts())
        parts.append(stream.extract(part.records, part.details).inputs)
        checkpoint.save({})
    np.testing.assert_array_equal(np.concatenate(parts, axis=1), whole)
