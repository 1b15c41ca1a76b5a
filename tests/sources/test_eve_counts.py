"""What Suricata counts that Zeek doesn't: ICMP errors and VLAN tags."""

import subprocess
import sys
from contextlib import closing

import pytest

from nidplug.flows import STATES
from tests.support.logs import read, save
from tests.support.packets import SCANNER, START, SYN, Pcap
from tests.support.program import alerts_in, cli, wait_until
from tests.support.suricata import eve_flow, needs_suricata, run_suricata, suricata_command
from tests.support.zeek import Lab

TAGS = ("", "81000007", "88a8000781000008")
_SEND = """
import socket, sys
with socket.socket(socket.AF_PACKET, socket.SOCK_RAW) as wire:
    wire.bind(("wire", 0))
    for frame in sys.argv[1:]:
        wire.send(bytes.fromhex(frame))
"""


def tagged(pcap):
    """Adds packets of 100 IP bytes to port 9: with no tag, one and two."""
    for number, tags in enumerate(TAGS):
        pcap.udp(0, ("10.9.0.1", 2000 + number), ("10.9.0.2", 9), bytes(72))
        at, frame = pcap.frames.pop()
        pcap.frames.append((at, frame[:12] + bytes.fromhex(tags) + frame[12:]))
    return pcap


def to_port(log, port):
    records = read(log)[0].records
    return records[records["dst_port"] == port]


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    folder, pcap = tmp_path_factory.mktemp("suricata"), tagged(Pcap())
    for number in range(600):
        host = f"10.9.{1 + number // 250}.{1 + number % 250}"
        pcap.udp(1 + number / 500, (SCANNER, 40000), (host, 161), bytes(40))
        pcap.unreachable(1.0004 + number / 500, host)
    pcap.tcp(5, ("10.9.0.5", 40000), ("10.9.0.6", 22), SYN)
    pcap.unreachable(5.1, "10.9.0.254")
    pcap.udp(6, ("10.9.0.5", 40000), ("10.9.0.6", 7), bytes(40))
    pcap.udp(6.1, ("10.9.0.6", 7), ("10.9.0.5", 40000), bytes(68))
    pcap.lookup(7, ("10.9.0.5", 40000), b"example.org", ["192.0.2.1"])
    del pcap.frames[-2]  # an answer that nobody asked for
    pcap.unreachable(7.1, "10.9.0.5")
    return run_suricata(pcap.save(folder / "a.pcap"), folder)


@needs_suricata
def test_a_udp_sweep_that_draws_errors_is_a_scan(log, tmp_path):
    assert cli("score", log, "--out", tmp_path).exit_code == 0
    assert [(alert["label"], alert["src"]) for alert in alerts_in(tmp_path)] == [("Scan", SCANNER)]


@needs_suricata
@pytest.mark.parametrize("port", [161, 22])
def test_an_error_is_no_reply(log, port):
    counts = to_port(log, port)[["state", "resp_pkts", "resp_ip_bytes", "duration"]]
    assert set(counts.tolist()) == {(STATES.index("S0"), 0, 0, 0)}


@needs_suricata
@pytest.mark.parametrize("port", [7, 53])
def test_a_reply_stays_one_even_if_it_drew_the_error(log, port):
    assert to_port(log, port)["resp_pkts"].tolist() == [1]


@needs_suricata
def test_tags_are_taken_off_a_captures_frames(log):
    assert to_port(log, 9)["orig_ip_bytes"].tolist() == [100] * 3


@needs_suricata
def test_tags_are_taken_off_live_frames(tmp_path):
    command = [*suricata_command(tmp_path), "--af-packet=wire", "--set", "flow-timeouts.udp.new=0"]
    frames = [frame.hex() for _, frame in tagged(Pcap()).frames]
    said, log = tmp_path / "said", tmp_path / "eve.json"
    with closing(Lab()) as lab, said.open("w") as output:
        in_folder = [*lab.enter, "env", "-C", tmp_path]
        subprocess.Popen([*in_folder, *command], stdout=output, stderr=output)  # ends with the lab
        wait_until(lambda: "Engine started" in said.read_text(), "Suricata")
        lab.run(sys.executable, "-c", _SEND, *frames)
        wait_until(lambda: log.read_text().count('"dest_port":9,') == 3, "the flows")
    assert to_port(log, 9)["orig_ip_bytes"].tolist() == [100] * 3


def test_before_suricata_7_a_live_frame_lacks_its_outer_tag(tmp_path):
    old_id = 0xABCDE << 31 | (int(START) & 0xFFFF) << 16
    text = (
        eve_flow(old_id, size=(114, 0), in_iface="eth0")
        + eve_flow(old_id, size=(114, 0), in_iface="eth0", vlan=[7])
        + eve_flow(old_id, size=(118, 0), in_iface="eth0", vlan=[7, 8])
        + eve_flow(old_id, size=(118, 0), vlan=[7])
    )
    assert read(save(tmp_path / "eve.json", text))[0].records["orig_ip_bytes"].tolist() == [100] * 4
