import os
import shutil
import socket
import subprocess
import time
from contextlib import closing
from types import SimpleNamespace

import pytest
import zmq

from nidplug.doctor import link, permissions, scoring
from nidplug.link.bus import Bus
from nidplug.link.endpoints import Endpoints, PrivateSockets
from nidplug.model import BUILT_IN
from tests.support.logs import row, save, tsv
from tests.support.program import NIDPLUG, cli, endpoints, engine, free_ports, socket_folder
from tests.support.siem import certificate, http_server
from tests.support.zeek import Lab, needs_zeek, start_zeek


def findings(text):
    """The level of each subject's last diagnosis. All but the good ones must come with a fix."""
    lines = text.splitlines()
    for line, after in zip(lines, [*lines[1:], ""], strict=True):
        assert line.startswith(("warn", "FAIL")) == after.lstrip().startswith("fix: "), text
    return {line.split()[1]: line.split()[0] for line in lines if not line.startswith(" ")}


@pytest.fixture
def watched(tmp_path):
    return "--watch", save(tmp_path / "logs/conn.log", tsv([row()])).parent, "--engine", "cpu"


def test_a_sound_set_up_passes_and_nothing_is_made(watched, tmp_path):
    done = cli("doctor", *watched, "--out", tmp_path / "out")
    assert (done.exit_code, findings(done.stdout)) == (0, {"input": "ok", "model": "ok", "output": "ok"})
    assert not (tmp_path / "out").exists()


def test_every_fault_is_named_in_one_run(tmp_path):
    model = shutil.copytree(BUILT_IN, tmp_path / "model")
    save(model / "network.onnx", "damaged").chmod(0o666)
    save(tmp_path / "token", "s3cret").chmod(0o644)
    config = 'watch = ["absent"]\nmodel = "model"\nout = "token/out"\nsplunk_token_file = "token"\n'
    done = cli("doctor", "--config", save(tmp_path / "nidplug.toml", config))
    assert done.exit_code == 1
    assert findings(done.stdout) == {
        "input": "warn",
        "model": "FAIL",
        "output": "FAIL",
        "secret": "warn",
        "trust": "warn",
    }
    assert "s3cret" not in done.output


def test_each_destination_is_tried_and_sent_nothing(watched, tmp_path):
    cert = certificate(tmp_path)
    with http_server(cert=cert) as good, http_server(cert=certificate(tmp_path, "DNS:other.example")) as bad:
        settings = ["--webhook", f"{good.url}/s3cret", "--elasticsearch", bad.url, "--ca-file", cert]
        done = cli("doctor", *watched, *settings, "--splunk", good.url, "--splunk-token-file", "s3cret")
    said = [line.split()[:3] for line in done.stdout.splitlines() if " SIEM " in line]
    assert said == [
        ["ok", "SIEM", "webhook:"],
        ["FAIL", "SIEM", "splunk:"],
        ["warn", "SIEM", "elasticsearch:"],
    ]
    assert (good.requests, bad.requests) == ([], [])
    assert "s3cret" not in done.output


def test_a_gpu_engine_without_a_driver_fails(watched, monkeypatch):
    monkeypatch.setattr(scoring, "has_driver", lambda: False)
    assert findings(cli("doctor", *watched, "--engine", "cuda").stdout)["GPU"] == "FAIL"
    assert findings(cli("doctor", *watched, "--engine", "auto").stdout)["GPU"] == "ok"


def test_what_this_user_may_not_touch_fails(tmp_path):
    log, out = save(tmp_path / "logs/conn.log", ""), tmp_path / "out"
    log.chmod(0)
    out.mkdir(0o500)
    if os.getuid():
        found = [*permissions.check_watched(log.parent), *permissions.check_output(out, is_folder=True)]
        assert [diagnosis.level for diagnosis in found] == ["FAIL", "FAIL"]
        return
    if not shutil.which("setpriv"):
        pytest.skip("root may touch anything, and setpriv is not installed")
    command = ["setpriv", "--bounding-set=-all", *NIDPLUG, "doctor", "--watch", log.parent, "--out", out]
    done = subprocess.run([*command, "--engine", "cpu"], capture_output=True, text=True)
    assert findings(done.stdout) == {"input": "FAIL", "model": "ok", "output": "FAIL"}, done.stderr


@pytest.mark.parametrize(
    ("version", "config", "expected"),
    [
        ("7.0.4", "", "7.0.4 is too old"),
        ("8.0.9", "# ClusterBackend = Broker\n", "cluster runs on Broker"),
        ("9.0.0", "", "built without ZeroMQ"),
        ("9.0.0", "ClusterBackend = Broker\n", "cluster runs on Broker"),
    ],
)
def test_a_zeek_that_cannot_link_fails(tmp_path, version, config, expected):
    save(tmp_path / "bin/zeek", f"#!/bin/sh\necho zeek version {version}\n").chmod(0o755)
    save(tmp_path / "etc/zeekctl.cfg", config)
    done = cli("doctor", "--zeek-prefix", tmp_path, "--engine", "cpu")
    assert (done.exit_code, findings(done.stdout)["link"]) == (1, "warn")
    assert expected in done.stdout


def test_a_closed_port_only_warns_but_another_program_fails(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(link, "_LISTEN_SECONDS", 0.2)
    settings = (*endpoints(port := free_ports()), "--engine", "cpu")
    assert findings(cli("doctor", *settings).stdout)["link"] == "warn"
    with socket.create_server(("127.0.0.1", port)):
        assert findings(cli("doctor", *settings).stdout)["link"] == "FAIL"


def test_both_endpoints_must_be_the_proxys(monkeypatch):
    monkeypatch.setattr(link, "_LISTEN_SECONDS", 0.2)
    with zmq.Context.instance().socket(zmq.SUB) as node:
        endpoint = f"tcp://127.0.0.1:{node.bind_to_random_port('tcp://127.0.0.1')}"
        node.subscribe(f"{link.ANSWERS_TOPIC}worker")
        monkeypatch.setattr(
            link, "time", SimpleNamespace(monotonic=time.monotonic, sleep=lambda _: node.poll(50))
        )
        *_, diagnosis = link.check_link([lambda: Endpoints(endpoint, endpoint)])
    assert diagnosis.level == "FAIL"


def test_a_port_without_curve_is_warned_of():
    where = f"tcp://127.0.0.1:{free_ports()}"
    keys = (zmq.curve_keypair()[0].decode(),) * 3
    exposed, _ = link.check_link([lambda: Endpoints(where, where)])
    assert (exposed.level, "use_curve_encryption" in exposed.fix) == ("warn", True)
    assert [found.subject for found in link.check_link([lambda: Endpoints(where, where, keys)])] == ["link"]


def test_the_private_sockets_are_checked_and_none_is_made():
    def levels(folder):
        return {found.subject: found.level for found in link.check_link([lambda: PrivateSockets(1, folder)])}

    with socket_folder() as folder:
        assert levels(folder / "inner") == {"sockets": "ok", "engine": "warn"}
        assert levels(folder / ("x" * 99))["sockets"] == "FAIL"
        assert not list(folder.iterdir())
        with closing(Bus(PrivateSockets(1, folder), "topic")):
            assert levels(folder) == {"sockets": "ok", "engine": "ok", "link": "warn"}
        folder.chmod(0o755)
        assert levels(folder)["sockets"] == "FAIL"


@needs_zeek
def test_a_live_zeek_and_its_engine_are_found(tmp_path):
    with closing(Lab()) as lab, engine(tmp_path / "out", prefix=lab.beside) as running:
        start_zeek(lab, tmp_path)
        lab.scan(1)
        running.wait_for("Zeek joined")
        said = lab.run(*NIDPLUG, "doctor", "--engine", "cpu", "--out", tmp_path / "out")
    subjects = ["Zeek", "backend", "scripts", "sockets", "link", "engine", "model", "output"]
    assert findings(said).items() >= dict.fromkeys(subjects, "ok").items()
    assert "1 Zeek connected" in said
