"""Zeek on a real interface, between the test's own hosts."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.program import NIDPLUG, alerts_in, engine, wait_until, zeek_rows
from tests.support.zeek import (
    QUICK,
    SCRIPTS,
    SENSOR,
    TARGET,
    needs_zeek,
    notices,
    start_zeek,
    zeek_prefix,
    zeek_version,
)

pytestmark = needs_zeek

PULSE = """
global pulse: event();
global beat: event();
event pulse() { if ( Cluster::node == "manager" ) piped_exec("cat >> %s", "."); }
event beat() { Cluster::publish(Cluster::manager_topic, pulse); schedule 200msec { beat() }; }
event zeek_init() { if ( Cluster::local_node_type() == Cluster::WORKER ) event beat(); }
"""
# Not every Zeek has AF_PACKET to share the flows out.
HALVES = """
redef restrict_filters += { ["half"] = fmt("(tcp[0:2] + tcp[2:2]) & 1 = %d", Cluster::node == "worker-1" ? 1 : 0) };
"""
STANDALONE = "[zeek]\ntype=standalone\nhost=127.0.0.1\ninterface=wire\n"
CLUSTER = (
    "[logger]\ntype=logger\nhost=127.0.0.1\n[manager]\ntype=manager\nhost=127.0.0.1\n"
    "[proxy]\ntype=proxy\nhost=127.0.0.1\n"
    "[worker-0]\ntype=worker\nhost=127.0.0.1\ninterface=wire\n"
    "[worker-1]\ntype=worker\nhost=127.0.0.1\ninterface=wire\n"
)


def scanned(folder):
    return [row["uid"] for row in zeek_rows(folder / "conn.log") if row["id.resp_h"] == TARGET]


def test_a_plain_zeek_keeps_flows_for_an_engine_that_starts_late_or_again(lab, tmp_path):
    start_zeek(lab, tmp_path)
    lab.scan(200)
    wait_until(lambda: len(scanned(tmp_path)) == 200, "conn.log")
    with engine(tmp_path / "out", prefix=lab.beside) as first:
        [notice] = wait_until(lambda: notices(tmp_path), "the notice")
        assert (notice["note"], notice["src"], notice["dst"]) == ("Nidplug::Scan", SENSOR, TARGET)
        wait_until(lambda: set(first.scored) >= set(scanned(tmp_path)), "every flow")
        first.stop()
        assert not lab.run("ls", "/run/nidplug")
    lab.scan(300)
    wait_until(lambda: len(scanned(tmp_path)) == 500, "conn.log")
    with engine(tmp_path / "out", prefix=lab.beside) as second:
        wait_until(lambda: set(second.scored) >= set(scanned(tmp_path)), "every flow")
    assert len(second.scored) == len(set(second.scored))
    assert len(notices(tmp_path)) == 1  # Zeek suppresses the repeat


def test_a_number_keeps_a_second_pair_apart(lab, tmp_path, monkeypatch):
    start_zeek(lab, tmp_path, "Nidplug::engine_wait=100msec")
    monkeypatch.setenv("NIDPLUG_LIVE_PORT", "6000")
    start_zeek(lab, second := tmp_path / "second")
    with engine(tmp_path / "out", prefix=lab.beside):
        lab.scan(100)
        wait_until(lambda: notices(second), "the notice")
    assert not notices(tmp_path)
    wait_until(lambda: zeek_rows(tmp_path / "reporter.log"), "the first Zeek's warning")
    assert "no engine has answered at /run/nidplug/live-5555" in (tmp_path / "reporter.log").read_text()


def test_two_zeeks_share_an_engine_and_outlive_its_folder_and_its_death(lab, tmp_path):
    folders = (tmp_path / "one", tmp_path / "two")

    def scan_is_scored(running, ports):
        before = {uid for folder in folders for uid in scanned(folder)}
        lab.scan(ports)
        wait_until(lambda: sum(len(scanned(f)) for f in folders) == len(before) + 2 * ports, "conn.log")
        new = {uid for folder in folders for uid in scanned(folder)} - before
        wait_until(lambda: set(running.scored) >= new, "both Zeeks' flows")

    for folder in folders:
        start_zeek(lab, folder)
    with engine(tmp_path / "first", prefix=lab.beside) as first:
        scan_is_scored(first, 10)
        lab.run("rm", "-r", "/run/nidplug")
        wait_until(lambda: first.said.count("waiting for a live Zeek at /run") == 2, "new sockets")
        scan_is_scored(first, 10)
    assert "live-5555.flows" in lab.run("ls", "/run/nidplug")  # it was killed
    with engine(tmp_path / "second", prefix=lab.beside) as second:
        scan_is_scored(second, 10)


def test_flows_past_the_backlog_are_counted_on_both_sides(lab, tmp_path):
    start_zeek(lab, tmp_path, "Nidplug::max_backlog=100", "Nidplug::batch_size=50")
    lab.scan(400)
    wait_until(lambda: len(scanned(tmp_path)) == 400, "conn.log")
    [first] = wait_until(lambda: notices(tmp_path), "a notice while the engine is away")
    assert (first["note"], first["n"]) == ("Nidplug::Flows_Dropped", "50")
    with engine(tmp_path / "out", prefix=lab.beside) as running:
        [lost] = wait_until(lambda: [n for n in notices(tmp_path) if "was away" in n["msg"]], "the total")
        running.wait_for(f"dropped {lost['n']} flows")
        wait_until(lambda: len(running.scored) + int(lost["n"]) >= 400, "the rest")


def install_with_zkg(lab, folder):
    for name, path in {"var": "var", "lib": "lib/zeek/plugins"}.items():
        lab.shadow(zeek_prefix() / path, folder / name)
    package = folder / "nidplug"
    shutil.copytree(SCRIPTS, package / "zeek_scripts")
    shutil.copy(Path(SCRIPTS).parent / "zkg.meta", package)
    commit = "git init -q -b main && git add . && git -c user.name=test -c user.email=test@example.org commit -qm test"
    subprocess.run(commit, shell=True, cwd=package, check=True)
    environment = os.environ | {"ZKG_DEFAULT_SOURCE": "", "HOME": str(folder)}
    lab.run(zeek_prefix() / "bin/zkg", "install", "--force", package, env=environment)


def deploy(lab, folder, nodes, settings="", script="", backend="ZeroMQ"):
    """Install the package, with zkg if there is one, and deploy it, on copies of the installation's folders."""
    if not (zeek_prefix() / "bin/zeekctl").exists():
        pytest.skip("zeekctl is not installed")
    parts = {"etc": "etc", "spool": "spool", "logs": "logs", "site": "share/zeek/site"}
    copies = {name: lab.shadow(zeek_prefix() / path, folder / name) for name, path in parts.items()}
    if (zeek_prefix() / "bin/zkg").exists():
        install_with_zkg(lab, folder)
    else:
        shutil.copytree(SCRIPTS, copies["site"] / "packages")
    (copies["etc"] / "node.cfg").write_text(nodes)
    (copies["site"] / "local.zeek").write_text("@load packages\n" + QUICK + script)
    with (copies["etc"] / "zeekctl.cfg").open("a") as config:
        config.write(f"\nClusterBackend = {backend}\nUseWebSocket = 0\nSendMail =\n" + settings)
    lab.run(zeek_prefix() / "bin/zeekctl", "deploy")
    return copies["spool"]


def test_under_zeekctl_standalone_with_curve_if_it_has_that(lab, tmp_path):
    has_curve = zeek_version() >= (8, 2)
    with engine(tmp_path / "out", prefix=lab.beside):  # before there is any deployment to find
        settings = "cluster_backend_zeromq.use_curve_encryption = 1\n" if has_curve else ""
        logs = deploy(lab, tmp_path, STANDALONE, settings) / "zeek"
        lab.scan(200)
        [notice] = wait_until(lambda: notices(logs), "the notice")
    assert (notice["note"], notice["src"]) == ("Nidplug::Scan", SENSOR)
    if not has_curve:
        return

    by_hand = ("--subscribe", "tcp://127.0.0.1:27760", "--publish", "tcp://127.0.0.1:27761", "--curve-dir")
    keys = shutil.copytree(tmp_path / "spool/zeromq/curve", tmp_path / "keys")
    with engine(tmp_path / "right", *by_hand, keys, prefix=lab.beside) as right:
        lab.scan(20)
        wait_until(lambda: len(right.scored) >= 20, "flows over CURVE")
    shutil.copy(keys / "client_publickey", keys / "server_publickey")
    with engine(tmp_path / "wrong", *by_hand, keys, prefix=lab.beside) as wrong:
        lab.scan(20)
        wrong.wait_for("refused the handshake")
    assert not wrong.scored
    assert (keys / "client_secretkey").read_text().strip() not in wrong.said


def test_a_zeekctl_on_broker_keeps_it_and_is_told_why_there_is_no_link(lab, tmp_path):
    if zeek_version() >= (9, 0):
        pytest.skip("this zeekctl loads its backend before the package, as a command line does")
    script = 'event zeek_init() { Reporter::info(fmt("running on %s", Cluster::backend)); }'
    log = deploy(lab, tmp_path, STANDALONE, script=script, backend="Broker") / "zeek/reporter.log"
    wait_until(lambda: log.exists() and "nidplug run --watch" in log.read_text(), "the warning")
    assert "running on Cluster::CLUSTER_BACKEND_BROKER" in log.read_text()


def test_a_cluster_raises_each_notice_once_and_outlives_a_frozen_engine(lab, tmp_path):
    pulses = tmp_path / "pulses"
    # One flow a batch: with no cap, this load would fill every buffer on the way to the engine.
    script = PULSE % pulses + HALVES + "redef Nidplug::batch_size = 1;"
    logs = deploy(lab, tmp_path, CLUSTER, script=script) / "logger"
    with engine(tmp_path / "out", prefix=lab.beside) as running:
        lab.scan(200)
        wait_until(lambda: notices(logs) and running.said.count("Zeek joined") == 2, "the notice")

        said = lab.run(*NIDPLUG, "doctor", "--engine", "cpu")
        assert "2 nodes with the nidplug package" in said
        assert "without CURVE" in said

        running.process.send_signal(signal.SIGSTOP)
        lab.scan(30_000)
        wait_until(lambda: len(scanned(logs)) >= 25_000, "conn.log")
        before = pulses.stat().st_size
        wait_until(lambda: pulses.stat().st_size > before + 30, "the cluster's own events")
        assert len(running.scored) < 1000

        running.process.send_signal(signal.SIGCONT)
        wait_until(lambda: set(running.scored) >= set(scanned(logs)), "the backlog")
        running.stop()
    assert len(running.scored) == len(set(running.scored))
    [notice] = [row for row in notices(logs) if row["note"] == "Nidplug::Scan"]
    assert (notice["src"], notice["dst"]) == (SENSOR, TARGET)
    assert any(alert["id"] in notice["msg"] for alert in alerts_in(running.out))


_ASK = """
import socket, sys
question = b"\\0\\1\\1\\0\\0\\1" + bytes(6) + (b"\\x3c" + b"\\x80" * 60) * 4 + b"\\0\\0\\1\\0\\1"
with socket.socket(type=socket.SOCK_DGRAM) as asker:
    for _ in range(120):
        asker.sendto(question, (sys.argv[1], 53))
"""


def test_long_events_fill_the_backlog_by_their_bytes(lab, tmp_path):
    start_zeek(lab, tmp_path, "Nidplug::max_backlog=200", "Nidplug::batch_size=50")
    lab.scan(1)  # so that no lookup waits for ARP
    lab.run(sys.executable, "-c", _ASK, TARGET)
    [lost] = wait_until(lambda: notices(tmp_path), "a notice")
    assert lost["note"] == "Nidplug::Flows_Dropped"
    assert "events went unscored" in lost["msg"]
