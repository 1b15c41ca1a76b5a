"""Several of zeekctl's loggers, and Suricata's threads."""

import gzip
import json
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nidplug.doctor.permissions import check_watched
from nidplug.errors import InputError
from nidplug.sources.follow.site import SiteFollower
from nidplug.sources.interleave import Interleaved
from nidplug.sources.logs.read import find_logs, read_logs
from nidplug.sources.logs.sensors import by_sensor
from nidplug.sources.reading import Reading
from tests.support.logs import flows_of, read, row, save, tsv
from tests.support.packets import beacon_and_tunnel
from tests.support.program import alerts_in, cli
from tests.support.suricata import eve_flow, needs_suricata

ROWS = [row(n) for n in range(90)]
UIDS = [item["uid"] for item in ROWS]
BOTH_WAYS = """%YAML 1.1
---
unix-command: {enabled: no}
flow: {recyclers: 2}
outputs:
  - eve-log: {enabled: yes, filename: threads/eve.json, threaded: yes, types: [dns, tls, flow]}
  - eve-log: {enabled: yes, filename: single/eve.json, types: [dns, tls, flow]}
"""


def uids_of(batches):
    return [uid for batch in batches for uid in batch.uids.to_pylist()]


def followed(path):
    follower = SiteFollower(path, reading := Reading(events=True))
    batches = [batch for some in follower.poll() for batch in some] + list(follower.flush())
    follower.close()
    assert not reading.skipped
    return batches


@pytest.fixture(scope="module")
def flows(tmp_path_factory):
    return flows_of(ROWS, tmp_path_factory.mktemp("flows"))


@given(st.lists(st.integers(0, 2), min_size=90, max_size=90), st.integers(1, 30))
def test_any_share_and_any_cut_give_the_single_log(flows, owners, size):
    shares = (flows.take((flows.records["ts"] * 0 + owners == n).nonzero()[0]) for n in range(3))
    steps = Interleaved(([batch] for batch in share.steps(size)) for share in shares)
    assert uids_of(batch for batches in steps for batch in batches) == UIDS


@pytest.mark.parametrize("stray", range(9, 13))
def test_little_is_held_and_a_stray_date_holds_nothing_up(stray, flows):
    shares = [flows.take((flows.records["ts"].astype(int) % 2 == n).nonzero()[0]) for n in range(2)]
    shares[0].records["ts"][stray] += 4e7
    steps = Interleaved(([batch] for batch in share.steps(6)) for share in shares)
    uids = uids_of(batch for _ in range(8) for batch in next(steps))
    assert (len(uids) >= 38, len(uids) + len(uids_of(steps.release()))) == (True, 48)
    assert max(abs(UIDS.index(uid) - at) for at, uid in enumerate(uids)) <= 2


@pytest.fixture
def logs(tmp_path):
    for n, name in enumerate(("logger-1", "logger-2", "scribe")):
        save(tmp_path / "spool" / name / ".log_suffix", name)
        save(tmp_path / "spool" / name / "conn.log", tsv(ROWS[60 + n :: 3]))
        for hour in range(2):
            archived = tmp_path / f"logs/2023-11-14/conn.0{hour}:00:00-0{hour + 1}:00:0{n}-{name}.log.gz"
            save(archived, gzip.compress(tsv(ROWS[30 * hour :][n:30:3]).encode()))
    save(tmp_path / "spool/worker-1/conn.log", tsv([row(999)]))
    (tmp_path / "logs/current").symlink_to(tmp_path / "spool/logger-1")
    return tmp_path / "logs"


@pytest.mark.parametrize(("place", "first"), [(".", 0), ("current", 60)])
def test_all_loggers_are_one_sensor_in_time_order(place, first, logs, warnings):
    assert list(by_sensor(find_logs([logs / place]))) == [str(logs)]
    assert read(logs / place)[0].uids.to_pylist() == uids_of(followed(logs / place)) == UIDS[first:]
    assert f"{(90 - first) // 10} logs can be read" in next(check_watched(logs / place)).seen
    assert warnings == []


def test_one_loggers_file_is_followed_with_the_others_and_scored_with_a_warning(logs, warnings):
    assert uids_of(followed(logs / "current/conn.log")) == UIDS[60:]
    assert len(read(logs / "current/conn.log")[0]) == 10
    assert ["another logger" in line for line in warnings] == [True]


def test_doctor_misses_loggers_that_are_not_mounted(tmp_path):
    save(tmp_path / "mount/.log_suffix", "logger-1")
    save(tmp_path / "mount/conn.log", tsv(ROWS))
    assert "whole spool" in list(check_watched(tmp_path / "mount"))[-1].fix


def test_a_merge_goes_on_from_any_checkpoint(logs):
    uids, state = [], None
    for _ in range(12):
        follower = SiteFollower(logs, Reading())
        if state:
            follower.restore(json.loads(state))
        uids += uids_of([*next(follower.poll(), ()), *follower.flush()])
        state = json.dumps(follower.state())
        follower.close()
    assert sorted(uids) == sorted(UIDS)


def test_threads_stand_for_their_file_and_need_no_flows_of_their_own(tmp_path):
    save(tmp_path / "eve.3.json", eve_flow(0, event_type="stats"))
    with pytest.raises(InputError, match="no flow records"):
        read(tmp_path / "eve.json")
    for n in (1, 2):
        save(tmp_path / f"eve.{n}.json", "".join(eve_flow(at, at, 100 + at) for at in range(n, 99, 2)))
    expected = list(map(str, range(1, 99)))
    flows, reading = read(tmp_path / "eve.json")
    assert (flows.uids.to_pylist(), reading.skipped) == (expected, 0)
    assert uids_of(followed(tmp_path / "eve.json")) == expected
    assert "3 logs can be read" in next(check_watched(tmp_path / "eve.json")).seen


@needs_suricata
def test_threaded_suricata_gives_the_alerts_of_its_single_file(tmp_path):
    beacon_and_tunnel(tmp_path / "a.pcap")
    save(tmp_path / "suricata.yaml", BOTH_WAYS)
    for name in ("threads", "single"):
        (tmp_path / name).mkdir()
    command = "suricata -c suricata.yaml -S /dev/null -k none -l . -r a.pcap"
    subprocess.run(command.split(), cwd=tmp_path, check=True, capture_output=True, timeout=120)
    results = []
    for number, given_path in enumerate(("single/eve.json", "threads/eve.json")):
        assert cli("score", tmp_path / given_path, "--out", tmp_path / f"out{number}").exit_code == 0
        results.append(alerts_in(tmp_path / f"out{number}"))
    assert results[0] == results[1] != []
    single = uids_of(read_logs(find_logs([tmp_path / "single"]), Reading()))
    assert sorted(uids_of(followed(tmp_path / "threads/eve.json"))) == sorted(single)
