import errno
import itertools
import resource
import shutil
import subprocess
from contextlib import closing, contextmanager
from dataclasses import replace

import pytest

from nidplug.errors import OutputError
from nidplug.features.clocks import Clocks
from nidplug.service.state.checkpoint import NAME, Checkpoint
from nidplug.sinks.files.folder import file_sinks
from tests.benchmarks import faults
from tests.service.test_link import BATCHES, linked, plain_answer
from tests.support.program import alerts_in, zeek_rows
from tests.support.siem import alert


def test_kills_at_random_moments_lose_no_alert(tmp_path):
    faults.kills(tmp_path, 3, seed=1)


def test_a_full_disk_loses_no_alert_and_tears_no_line(tmp_path):
    mount = [*faults.OWN_MOUNTS, "mount", "-t", "tmpfs", "none", tmp_path]
    if not shutil.which("unshare") or subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("mounting a tmpfs needs root or user namespaces")
    faults.full_disk(tmp_path, hours=3)


def test_an_alert_is_on_disk_before_zeek_is_told_to_forget_its_flows(tmp_path):
    with linked(tmp_path) as (proxy, running):
        assert any(proxy.send_batch(batch) != plain_answer(batch.number) for batch in BATCHES)
        running.process.kill()
    assert [found["label"] for found in alerts_in(tmp_path)] == ["Scan"]
    assert len(zeek_rows(tmp_path / "notice.log")) == 1


def test_a_killed_engine_takes_up_the_link_where_it_was(tmp_path):
    rows = b"".join(batch.rows for batch in BATCHES).splitlines(keepends=True)
    sent = [
        replace(BATCHES[0], offline=False, number=number + 1, rows=b"".join(rows[start:end]))
        for number, (start, end) in enumerate(itertools.pairwise([0, 4, 60, 80, len(rows)]))
    ]
    with linked(tmp_path / "once") as (proxy, running):
        answers = list(map(proxy.send_batch, sent))
        running.stop()
    assert [b"Nidplug::Scan" in answer for answer in answers] == [False, True, True, True]

    # No answer reaches Zeek, which sends each batch again, and from new ports. The third engine stops in good order.
    for count in range(1, 5):
        with linked(tmp_path / "often") as (proxy, running):
            assert list(map(proxy.send_batch, sent[:count]))[-1] == answers[count - 1]
            if count >= 3:
                running.stop()
        for journal in running.out.glob("*.journal"):
            journal.write_bytes(journal.read_bytes() + bytes(12))  # as a power cut leaves it
    assert alerts_in(running.out) == alerts_in(tmp_path / "once")
    assert len(running.scored) == len(set(running.scored)) == len(rows)
    assert not list(running.out.glob("*.journal"))


def test_a_journal_that_cannot_be_scored_does_not_stop_the_next_start(tmp_path):
    with closing(Checkpoint(tmp_path).journal("zeek")) as journal:
        journal.add([b"no batch"])
    with linked(tmp_path) as (proxy, running):
        assert b"Nidplug::Scan" in proxy.send_batch(BATCHES[0], offline=False)
        running.wait_for("without the rest of the journal")


def test_alerts_that_wait_for_an_output_outlast_a_restart(tmp_path):
    eve = tmp_path / "gone/eve.json"
    with linked(tmp_path, "--eve", eve) as (proxy, running):
        shutil.rmtree(eve.parent)
        eve.parent.touch()
        proxy.send_batch(BATCHES[0])
        running.stop()
    eve.parent.unlink()
    with linked(tmp_path, "--eve", eve) as (_, running):
        running.stop()
    assert eve.read_text().count("NIDPLUG") == 1


def test_no_flipped_bit_in_a_checkpoint_stops_a_start(tmp_path):
    def parts():
        return {"clocks": Clocks()}

    (checkpoint := Checkpoint(tmp_path)).keep("zeek", parts)
    checkpoint.save({"zeek": 1})
    whole, outcomes = (path := tmp_path / NAME).read_bytes(), set()
    for at in range(whole.index(b"PK\1\2"), len(whole)):  # its directory has no checksum
        for bit in (1, 64):
            path.write_bytes(whole[:at] + bytes([whole[at] ^ bit]) + whole[at + 1 :])
            (checkpoint := Checkpoint(tmp_path)).keep("zeek", parts)
            outcomes.add((checkpoint.positions.get("zeek"), path.exists()))
    assert outcomes == {(1, True), (None, False)}


def test_a_journal_asks_for_a_checkpoint_and_never_grows_past_its_bound(tmp_path, monkeypatch):
    monkeypatch.setattr("nidplug.service.state.journal.FULL_BYTES", 1000)
    checkpoint = Checkpoint(tmp_path)
    with closing(checkpoint.journal("zeek")) as journal:
        [path] = tmp_path.glob("*.journal")
        journal.add([bytes(1000)])
        assert checkpoint.wanted
        for _ in range(10):
            journal.add([bytes(100)])
            journal.add([bytes(100)])
        assert path.stat().st_size < 2200
        checkpoint.save({})
        journal.add([b"a", b"b"])
        assert not checkpoint.wanted
        assert list(journal.turns()) == [([b"a", b"b"], False)]
        assert list(journal.turns()) == [([b"a", b"b"], True)]
        assert path.stat().st_mode & 0o077 == 0


@contextmanager
def room_for(size):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.mark.parametrize("rotated", [False, True])
def test_a_write_that_fails_half_way_is_taken_back(tmp_path, rotated):
    for sink, path in zip(file_sinks(tmp_path, None), ("notice.log", "alerts.jsonl"), strict=True):
        room = (tmp_path / path).stat().st_size + 50
        if rotated:
            (tmp_path / path).unlink()
        with pytest.raises(OutputError), room_for(room):
            sink.write([alert(1)])
        sink.write([alert(1)])
    assert [row["n"] for row in zeek_rows(tmp_path / "notice.log")] == ["5"]
    assert [found["id"] for found in alerts_in(tmp_path)] == [alert(1).id]


def test_a_service_starts_on_a_full_disk(tmp_path, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr("nidplug.sinks.files.own_file.append_whole", full)
        notices, _ = file_sinks(tmp_path, None)
        with pytest.raises(OutputError):
            notices.write([alert(1)])
    notices.write([alert(1)])
    assert len(zeek_rows(tmp_path / "notice.log")) == 1


def test_a_line_torn_by_a_power_cut_spoils_no_other(tmp_path):
    _, sink = file_sinks(tmp_path, None)
    sink.write([alert(1)])
    whole = (path := tmp_path / "alerts.jsonl").read_text()
    path.write_text(whole + whole[:60])
    sink.write([alert(1)])
    assert path.read_text() == f"{whole}{whole[:60]}\n{whole}"
