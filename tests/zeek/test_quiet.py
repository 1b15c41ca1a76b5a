"""A TLS beacon and a DNS tunnel give the same alerts, with names, by every way in."""

import subprocess

import pytest

from tests.support.packets import BEACON_HOST, BEACON_NAME, TUNNEL_DOMAIN, TUNNEL_HOST, beacon_and_tunnel
from tests.support.program import alerts_in, cli, zeek_rows
from tests.support.suricata import needs_suricata, run_suricata
from tests.support.zeek import needs_zeek, notices, offline_engine, read_pcap

EXPECTED = [
    ("Command_And_Control", "beacon", BEACON_HOST, BEACON_NAME),
    ("Command_And_Control", "dns_tunnel", TUNNEL_HOST, TUNNEL_DOMAIN),
]


@pytest.fixture
def capture(tmp_path):
    return beacon_and_tunnel(tmp_path / "quiet.pcap")


def found(folder):
    return sorted((one["label"], one["behaviour"], one["src"], one["name"]) for one in alerts_in(folder))


def scored(logs, out):
    assert cli("score", logs, "--out", out).exit_code == 0
    return found(out)


@needs_zeek
def test_through_zeeks_link_and_into_its_notices(capture, sockets, tmp_path):
    with offline_engine(tmp_path / "out", sockets) as running:
        read_pcap(capture, tmp_path, sockets)
        running.stop()
    assert found(running.out) == EXPECTED
    raised = sorted(notices(tmp_path), key=lambda notice: notice["src"])
    flows = {row["uid"]: row for row in zeek_rows(tmp_path / "conn.log")}
    for notice, (label, _, host, name) in zip(raised, EXPECTED, strict=True):
        assert (notice["note"], notice["src"]) == (f"Nidplug::{label}", host)
        assert name in notice["msg"]
        assert all(notice[end] == flows[notice["uid"]][end] for end in ("id.orig_p", "id.resp_h", "proto"))


@needs_zeek
def test_through_zeeks_log_folder(capture, tmp_path):
    (logs := tmp_path / "logs").mkdir()
    subprocess.run(["zeek", "-C", "-r", capture], cwd=logs, check=True)
    assert scored(logs, tmp_path / "out") == EXPECTED


@needs_suricata
def test_through_suricata(capture, tmp_path):
    eve = run_suricata(capture, tmp_path / "suricata", types="[dns, tls: {extended: yes}, flow]")
    assert scored(eve, tmp_path / "out") == EXPECTED
