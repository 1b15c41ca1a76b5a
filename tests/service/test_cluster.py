import os
import shutil
import subprocess
from pathlib import Path

import pytest

from nidplug.cluster import client
from nidplug.cluster.parts import DAY, Part, by_day
from nidplug_training.simulation import quiet
from tests.support.dask import cluster
from tests.support.logs import UNANSWERED, row, save, scan, tsv
from tests.support.offices import HEADER, office
from tests.support.program import NIDPLUG, alerts_in, cli, wait_until
from tests.support.quiet import HOST, HOURS, OTHER, new_logs
from tests.support.side_logs import START, side_tsv, tunnel
from tests.support.siem import closed_port

MIDNIGHT = 19676 * DAY


@pytest.fixture(scope="module")
def dask(tmp_path_factory):
    with cluster(tmp_path_factory.mktemp("dask")) as made:
        yield made


def alone(sensors, out):
    alerts = []
    for sensor in sensors:
        cli("score", sensor, "--out", out)
        alerts += alerts_in(out)
    return sorted(alerts, key=lambda found: (found["first_ts"], found["id"]))


def test_days_are_cut_between_files_and_warmed_up_on_enough_of_them():
    starts = [DAY - 9000, DAY - 5000, DAY - 2000, DAY + 10, None, DAY + 4000, 3 * DAY]
    assert by_day("abcdefg", starts, 3600) == [
        Part(tuple("abc")),
        Part(tuple("def"), tuple("bc")),
        Part(tuple("g"), tuple("f")),
    ]
    assert [part.warm_up for part in by_day("abcdefg", starts, 0)] == [(), (), ()]
    assert by_day("ab", [None, None], 3600) == [Part(tuple("ab"))]


@pytest.mark.parametrize("warm_up", [1, 9])
def test_an_incident_across_midnight_stays_one(dask, tmp_path, warm_up):
    for hour in range(-4, 2):
        start = MIDNIGHT + hour * 3600
        rows = [row(n, **UNANSWERED, ts=start + n * 6, port=(hour + 4) * 600 + n + 1) for n in range(600)]
        save(tmp_path / f"logs/conn.{hour + 4}.log", tsv(rows))
    days = ("--by-day", "--warm-up", warm_up)
    done = cli("score", tmp_path / "logs", "--cluster", dask.address, *days, "--out", tmp_path / "out")
    assert "3 tasks" in done.stderr
    assert "3,600 flows" in done.stderr
    [whole], [cut] = alone([tmp_path / "logs"], tmp_path / "once"), alerts_in(tmp_path / "out")
    for name in ("id", "first_ts", "last_ts", "flows", "uids", "reasons", "evidence", "peers"):
        assert cut[name] == whole[name]


def test_distortions_are_summed_and_days_given_newest_first_are_turned(dask, tmp_path):
    for page, start in enumerate((MIDNIGHT + 100, MIDNIGHT - 100)):
        rows = [row(n, ts=start - n // 2, src_port=30000 + n // 2) for n in range(40)]
        save(tmp_path / f"logs/conn.{page}.log", tsv(rows))
    looks = save(tmp_path / "logs/open_conn.log", tsv([row(ts=MIDNIGHT + 50)], "open_conn"))
    said = cli("score", looks, tmp_path / "logs", "--cluster", dask.address, "--by-day").stderr
    assert "3 tasks" in said
    assert (said.count("newest first"), said.count("40 of 80 rows repeat a flow")) == (1, 1)


def test_a_tunnel_across_midnight_stays_one(dask, tmp_path):
    lookups = tunnel(start=MIDNIGHT - START - 300)
    for day, own in enumerate((lookups[:300], lookups[300:])):
        save(tmp_path / f"logs/dns.2023-11-1{day}.log", side_tsv(own, "dns"))
        save(tmp_path / f"logs/conn.2023-11-1{day}.log", tsv([row(day, ts=own[9]["ts"])]))
    done = cli("score", tmp_path / "logs", "--cluster", dask.address, "--by-day", "--out", tmp_path / "out")
    assert "3 tasks" in done.stderr
    assert "no ssl or http log" in done.stderr
    [whole], [cut] = alone([tmp_path / "logs"], tmp_path / "once"), alerts_in(tmp_path / "out")
    assert cut == whole


def test_what_earlier_days_showed_counts_on_later_ones(dask, tmp_path):
    """A destination that many share, a nightly upload, and a slow beacon, none of which six hours can show."""
    days = [new_logs(24, seed) for seed in range(2)]
    days[1].start += DAY
    for number in range(5):
        quiet.beacon(days[0], f"10.1.3.{number}", 300, name="poll.shared-tool.example", count=12)
    quiet.beacon(
        days[1], HOST, 120, name="poll.shared-tool.example", start=days[1].start + 9 * HOURS, count=90
    )
    for number, logs in enumerate(days):
        quiet.upload(logs, HOST, 12 + 8 * number, server="45.9.8.7", start=logs.start + 12 * HOURS * number)
        quiet.beacon(logs, OTHER, 900, 0.2, name="c2.rare-box.example", server="45.9.8.8")
        logs.write(tmp_path / f"logs/2026-01-0{number + 1}")
    days_apart = ("--cluster", dask.address, "--by-day", "--warm-up", 0)
    assert "3 tasks" in cli("score", tmp_path / "logs", *days_apart, "--out", tmp_path / "out").stderr
    assert alone([tmp_path / "logs"], tmp_path / "once") == alerts_in(tmp_path / "out") != []
    assert (tmp_path / "once/leads.jsonl").read_text() == (tmp_path / "out/leads.jsonl").read_text()


def test_bad_input_on_a_worker_is_named_here(dask, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    good, bad = save(Path("good.log"), tsv(scan()) + "a bad row\n"), save(Path("bad.log"), b"\0\1\0")
    done = cli("score", good, bad, "--cluster", dask.address)
    assert (done.exit_code, done.stdout.count("Scan")) == (1, 1)
    assert "good.log:64" in done.stderr
    assert "bad.log is binary data" in done.stderr
    assert cli("score", bad, "--cluster", dask.address).exit_code == 2


def test_a_worker_killed_in_mid_task_changes_no_alert(dask, tmp_path):
    """The sensors have the same hosts, so any context that they shared would show."""
    texts = [HEADER + "".join(office(1, MIDNIGHT + number)) for number in range(3)]
    sensors = [save(tmp_path / f"{number}.log", text) for number, text in enumerate(texts)]
    expected = alone(sensors, tmp_path / "once")
    # A pipe holds its reader in mid-task for as long as it takes to kill it.
    whole = sensors[0].rename(tmp_path / "whole")
    os.mkfifo(sensors[0])
    command = [*NIDPLUG, "score", *sensors, "--cluster", dask.address, "--out", tmp_path / "out"]

    def reads_it(process):
        return any(
            os.path.realpath(file) == str(sensors[0]) for file in Path(f"/proc/{process.pid}/fd").iterdir()
        )

    with sensors[0].open("r+b", buffering=0), subprocess.Popen(command) as run:
        try:
            [victim] = wait_until(lambda: list(filter(reads_it, dask.workers.values())), "the task")
            shutil.move(whole, sensors[0])
            victim.kill()
            assert run.wait(90) == 0
        finally:
            run.kill()
    assert len(expected) == 12
    assert alerts_in(tmp_path / "out") == expected


def test_what_a_cluster_cannot_do_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(client, "_CONNECT_SECONDS", 0.2)
    log = save(tmp_path / "conn.log", tsv(scan()))
    with closed_port() as port:
        address = f"tcp://127.0.0.1:{port}"
        for arguments, why in (
            ([log, "--by-day"], "needs --cluster"),
            (["-", "--cluster", address], "standard input"),
            ([log, "--cluster", address, "--scores", tmp_path / "scores"], "--scores"),
            ([log, "--cluster", address, "--state", tmp_path / "state"], "--state"),
            ([log, "--cluster", address], f"the cluster at {address} failed"),
        ):
            done = cli("score", *arguments)
            assert (done.exit_code, why in done.stderr) == (2, True), done.stderr


def test_an_address_beyond_loopback_needs_tls():
    for address in ("127.0.0.1:8786", "tcp://[::1]:8786", "localhost:8786", "tls://dask.example:8786"):
        client.require_safe(address)
    for address in (
        "tcp://192.0.2.1:8786",
        "dask.example:8786",
        "localhost",
        "ws://localhost:1",
        "localhost:x",
    ):
        with pytest.raises(client.ClusterError):
            client.require_safe(address)
