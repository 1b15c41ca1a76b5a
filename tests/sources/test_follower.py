import gzip
import json
import os
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nidplug.sources.follow.followed import identify
from nidplug.sources.follow.follower import Follower
from nidplug.sources.reading import Reading
from tests.support.logs import json_lines, lines, row, save, scan, tsv
from tests.support.suricata import eve_flow


class Reader:
    def __init__(self, path):
        self.reading, self.uids = Reading(), []
        self.follower = Follower(path, self.reading)

    def poll(self):
        self.uids += [
            uid for batches in self.follower.poll() for flows in batches for uid in flows.uids.to_pylist()
        ]
        return self.uids

    def restart(self):
        state = json.loads(json.dumps(self.follower.state()))
        self.follower.close()
        self.follower = Follower(self.follower.path, self.reading)
        self.follower.restore(state)


class Writer:
    """Writes a log in pieces that ignore its lines, and rotates it."""

    def __init__(self, path, as_json, appends):
        self.path, self.as_json, self.mode = path, as_json, "ab" if appends else "wb"
        self.rows = self.rotations = 0
        self.open()

    def open(self):
        self.file, self.pending = (
            self.path.open(self.mode, buffering=0),
            b"" if self.as_json else tsv([]).encode(),
        )

    def write(self, size):
        while len(self.pending) < size:
            self.pending += (json_lines if self.as_json else lines)([row(self.rows)]).encode()
            self.rows += 1
        self.file.write(self.pending[:size])
        self.pending = self.pending[size:]

    def rotated_name(self):
        self.rotations += 1
        return self.path.with_name(f"conn.2026-01-01-{self.rotations:02}-00-00.log")

    def rename(self, _):
        self.write(len(self.pending))
        self.file.close()
        moved = self.path.rename(self.rotated_name())
        self.open()
        return moved

    def archive(self, _):
        moved = self.rename(_)
        save(moved.with_suffix(".log.gz"), gzip.compress(moved.read_bytes()))
        moved.unlink()

    def copytruncate(self, _):
        self.write(700)  # a log is known by its first row
        shutil.copy(self.path, self.rotated_name())
        self.file.truncate(0)
        self.write(700)


STEPS = st.sampled_from(["write"] * 4 + ["poll"] * 3 + ["restart", "rename", "archive", "copytruncate"])


@given(
    st.lists(st.tuples(STEPS, st.integers(1, 900)), max_size=25), st.booleans(), st.booleans(), st.booleans()
)
def test_no_flow_is_lost_or_read_twice(tmp_path_factory, steps, as_json, appends, whole_folder):
    path = tmp_path_factory.mktemp("follow") / "conn.log"
    reader, writer = Reader(path.parent if whole_folder else path), Writer(path, as_json, appends)
    reader.poll()
    for step, size in steps:
        getattr(reader, step)() if step in ("poll", "restart") else getattr(writer, step)(size)
    writer.write(700)
    writer.write(len(writer.pending))
    assert reader.poll() == [f"C{n}" for n in range(writer.rows)]
    assert not reader.reading.skipped
    reader.follower.close()
    writer.file.close()


def test_a_log_that_is_moved_out_of_sight_is_read_to_its_end(tmp_path):
    path = save(tmp_path / "current/conn.log", tsv([row(0)]))
    reader = Reader(path.parent)
    reader.poll()
    with path.rename(tmp_path / "elsewhere").open("a") as file:
        file.write(lines([row(1)]))
    save(path, tsv([row(2)]))
    assert reader.poll() == ["C0", "C1", "C2"]


@pytest.mark.parametrize("watched", ["later", "later/conn.log"])
def test_a_path_may_appear_later(watched, tmp_path):
    reader = Reader(tmp_path / watched)
    assert reader.poll() == []
    save(tmp_path / "later/conn.log", tsv([row(0)]))
    assert reader.poll() == ["C0"]


def test_following_one_file_leaves_its_old_rotations_alone(tmp_path):
    save(tmp_path / "conn.log.1", tsv([row(0)]))
    reader = Reader(save(tmp_path / "conn.log", tsv([row(1)])))
    reader.poll()
    (tmp_path / "conn.log.1").rename(tmp_path / "conn.log.2")
    assert reader.poll() == ["C1"]


def test_the_wrong_log_is_named(tmp_path, warnings):
    Reader(save(tmp_path / "conn.log", tsv([{"ts": 1.5, "query": "x"}] * 30, "dns"))).poll()
    assert "Zeek's dns log" in warnings[0]


def test_copytruncate_beside_another_sensors_log(tmp_path):
    log, reader = save(tmp_path / "conn.log", tsv([row(0)])), Reader(tmp_path)
    save(tmp_path / "eve.json", eve_flow(7, event_type="dns"))
    reader.poll()
    save(log, lines([row(1)]))
    assert reader.poll() == ["C0", "C1"]


def test_an_edited_copy_does_not_make_the_log_start_again(tmp_path):
    log, reader = save(tmp_path / "conn.log", tsv([row(0), row(1)])), Reader(tmp_path)
    reader.poll()
    save(tmp_path / "conn.log.edited", tsv([row(0), row(22)]))
    reader.poll()
    with log.open("a") as file:
        file.write(lines([row(3)]))
    assert reader.poll() == ["C0", "C1", "C0", "C22", "C3"]


def test_old_logs_that_end_too_soon_are_named(tmp_path, warnings):
    whole = tsv([row(n) for n in range(500)])
    for name, content in (
        ("conn.1.log.gz", gzip.compress(whole.encode())[:-99]),
        ("conn.2.log", tsv(scan())[:-9]),
    ):
        os.utime(save(tmp_path / name, content), (1, 1))
    Reader(tmp_path).poll()
    assert [said.rpartition(": ")[2] for said in warnings] == [
        "it ends in mid-stream",
        "the line has no end yet, and waits for one",
    ]


def test_an_archive_that_is_filled_just_after_it_is_opened_is_not_taken_for_junk(tmp_path, monkeypatch):
    (packed := tmp_path / "conn.1.log.gz").touch()
    whole, reading = gzip.compress(tsv([row()]).encode()), Reading()
    follower = Follower(tmp_path, reading)

    def late(stream):
        packed.write_bytes(whole)
        return identify(stream)

    with monkeypatch.context() as patch:
        patch.setattr("nidplug.sources.follow.follower.identify", late)
        assert not list(follower.poll())
    packed.write_bytes(whole)
    assert sum(len(flows) for batches in follower.poll() for flows in batches) == 1
    assert not reading.skipped
