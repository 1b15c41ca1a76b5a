"""`nidplug run`, among the things that happen around a service."""

import fcntl
import gzip
import json
import os
import shutil
import signal
import subprocess
from contextlib import ExitStack, contextmanager
from dataclasses import astuple, replace

import pytest

from nidplug.link import broker
from nidplug.service.build import build
from nidplug.service.state.checkpoint import NAME, Checkpoint
from nidplug.settings import Settings
from tests.service.test_link import BATCHES, linked
from tests.support.logs import FIELDS, beacon, in_time_order, lines, save, scan, tsv
from tests.support.program import NIDPLUG, alerts_in, cli, engine, unread_bytes, wait_until, zeek_rows
from tests.support.siem import http_server


@contextmanager
def piped(out, *arguments, **streams):
    out.mkdir(exist_ok=True)
    (out / "alerts.jsonl").touch()
    command = list(map(str, [*NIDPLUG, "run", "--out", out, "--watch", "-", *arguments]))
    with subprocess.Popen(command, stdin=subprocess.PIPE, bufsize=0, **streams) as process:
        try:
            yield process
        finally:
            process.kill()


def test_standard_input_is_followed_until_it_ends(tmp_path):
    rows = scan()
    with piped(tmp_path, stdout=subprocess.PIPE) as run:
        run.stdin.write(tsv(rows[:30]).encode())
        assert run.stdout.readline().startswith(b"Scan from 10.0.0.1")
        run.stdin.write(lines(rows[30:]).encode()[:-1])
        run.stdin.close()
        assert run.wait(60) == 0
    assert [alert["flows"] for alert in alerts_in(tmp_path)] == [59]


@pytest.mark.parametrize(
    ("data", "why"),
    [(b"junk\n" * 50, b"no header"), (gzip.compress(b"a\n", mtime=0), b"zcat")],
    ids=["junk", "gzip"],
)
def test_standard_input_that_is_no_log_is_refused(data, why):
    done = subprocess.run([*NIDPLUG, "run", "--watch", "-"], input=data, capture_output=True)
    assert (done.returncode, why in done.stderr) == (2, True)


def test_a_terminal_that_takes_nothing_stops_neither_the_outputs_nor_sigterm(tmp_path):
    unread, blocked = os.pipe()
    size = fcntl.fcntl(blocked, fcntl.F_SETPIPE_SZ, 4096)
    os.write(blocked, bytes(size))
    rows = [item for n in range(100) for item in scan(10, src=f"10.0.1.{n}", dst=f"10.0.2.{n}")]
    with piped(tmp_path, stdout=blocked, stderr=blocked) as run:
        run.stdin.write(tsv(rows).encode())
        wait_until(lambda: len(alerts_in(tmp_path)) == 100, "the alerts")
        run.terminate()
        assert run.wait(60) == 0
    assert unread_bytes(unread) == size
    assert (tmp_path / NAME).exists()
    os.close(unread)
    os.close(blocked)


def test_a_siem_gets_a_second_server_and_the_final_state_by_default(tmp_path):
    rows = in_time_order(beacon(30) + beacon(20, 300, 20, "S", dst="198.51.100.77", port=4444) + scan(1000))
    with http_server() as siem, piped(tmp_path, "--webhook", siem.url, stdout=subprocess.DEVNULL) as run:
        run.stdin.write(tsv(rows).encode())
        run.stdin.close()
        assert run.wait(60) == 0
        last = {alert["label"]: alert for request in siem.requests for alert in json.loads(request.body)}
    assert last["Scan"]["reasons"][0] == "about 1,000 ports on one host"
    assert [peer["dst"] for peer in last["Command_And_Control"]["peers"]] == ["203.0.113.9", "198.51.100.77"]
    assert [row["dst"] for row in zeek_rows(tmp_path / "notice.log")] == [
        "192.0.2.1",
        "203.0.113.9",
        "198.51.100.77",
    ]
    states = (tmp_path / "alerts.jsonl").read_text().splitlines()
    assert len(states) == len(set(states))


def test_a_deleted_folder_is_made_again_with_its_lock_and_all_it_held(tmp_path):
    out, live = tmp_path / "out", {"offline": False, "columns": "\t".join(FIELDS).encode()}
    with linked(tmp_path, "--out", out) as (proxy, _):
        proxy.send_batch(BATCHES[0], **live, rows=lines(scan(30)).encode())
        [opened] = alerts_in(out)
        shutil.rmtree(out)
        wait_until(lambda: (out / NAME).exists() and list(out.glob("*.journal")), "the state")
        assert "another nidplug is writing" in cli("run", "--watch", tmp_path, "--out", out).stderr
        proxy.send_batch(BATCHES[0], **live, number=2, rows=lines(scan()[30:]).encode())
    with linked(tmp_path, "--out", out) as (_, running):
        running.stop()
    assert [(alert["id"], alert["flows"]) for alert in alerts_in(out)] == [(opened["id"], 59)]


def test_the_state_may_move_to_a_folder_of_its_own(tmp_path):
    log, out = save(tmp_path / "conn.log", tsv(scan(30))), tmp_path / "out"
    with engine(out, "--watch", log) as running:
        wait_until(lambda: len(running.scored) == 30, "the first half")
        running.stop()
    save(log, tsv(scan()))
    with engine(out, "--watch", log, "--state", tmp_path / "state") as running:
        wait_until(lambda: len(running.scored) == 60, "the second half")
        assert "another nidplug" in cli("score", log, "--state", tmp_path / "state").stderr
        running.stop()
    assert [alert["flows"] for alert in alerts_in(out)] == [59]
    assert [(folder / NAME).exists() for folder in (out, tmp_path / "state")] == [False, True]


def test_two_watched_sensors_that_log_the_same_flows_each_get_their_alert(tmp_path):
    east, west = (save(tmp_path / name / "conn.log", tsv(scan())).parent for name in ("east", "west"))
    with engine(tmp_path / "out", "--watch", east, "--watch", west, "--sensor-name", "hq") as running:
        wait_until(lambda: len(running.scored) == 120, "both")
        running.stop()
    assert [alert["sensor"] for alert in alerts_in(running.out)] == [f"hq:{east}", f"hq:{west}"]


def test_a_stop_in_mid_journal_is_obeyed_and_loses_nothing(tmp_path):
    rows, live = scan(), replace(BATCHES[0], offline=False, columns="\t".join(FIELDS).encode())
    journal = Checkpoint(tmp_path).journal("zeek")
    for number in range(6):
        batch = replace(live, number=number + 1, rows=lines(rows[number * 10 :][:10]).encode())
        journal.add([broker.encode_event("Nidplug::batch", *astuple(batch))])
        journal.end_turn()
    journal.close()
    ends = {"subscribe": f"ipc://{tmp_path}/a", "publish": f"ipc://{tmp_path}/b"}
    with ExitStack() as stack:
        service = build(Settings(out=tmp_path, offline_port=0, **ends), stack, None)
        service.sensors.vitals.time_batch = lambda _: signal.raise_signal(signal.SIGTERM)
        service.run()
    assert service.sensors.counts.flows == 10
    with linked(tmp_path) as (_, running):
        running.stop()
    assert [alert["flows"] for alert in alerts_in(tmp_path)] == [59]
