import json

import numpy as np
import pytest

from nidplug.errors import InputError
from nidplug.flows import ICMP, STATES
from nidplug.sources.logs import blocks, eve
from tests.support.logs import public_data, read, save
from tests.support.packets import SCANNER, scan_and_sessions
from tests.support.program import alerts_in, cli, engine, wait_until, zeek_rows
from tests.support.suricata import eve_flow, needs_suricata, run_suricata


@pytest.mark.parametrize(
    ("flags", "packets", "state"),
    [
        (("02", "00"), (1, 0), "S0"),
        (("02", "14"), (1, 1), "REJ"),
        (("06", "12"), (2, 1), "RSTO"),
        (("1b", "1b"), (9, 9), "SF"),
        (("1a", "1a"), (9, 9), "S1"),
        (("1a", "1e"), (9, 9), "RSTR"),
        (("1b", "1a"), (9, 9), "S2"),
        (("00", "00"), (9, 9), "OTH"),
    ],
)
def test_flags_become_zeeks_states(flags, packets, state, tmp_path):
    flows, _ = read(
        save(tmp_path / "eve.json", eve_flow(1, flags=flags, packets=packets, size=(900, 900 * packets[1])))
    )
    assert STATES[flows.records["state"][0]] == state


def test_frames_become_ip_bytes_and_ids_stay_exact(tmp_path):
    text = (
        eve_flow(2**63 + 1)
        + eve_flow(2, 1, size=(62, 0), vlan=[7])
        + eve_flow(3, 2, proto="ICMP", icmp_type=8, icmp_code=0)
    )
    flows, _ = read(save(tmp_path / "eve.json", text))
    assert flows.uids.to_pylist() == [str(2**63 + 1), "2", "3"]
    assert flows.records["orig_ip_bytes"].tolist() == [44, 44, 44]
    assert flows.records[["proto", "src_port", "dst_port"]][2].tolist() == (ICMP, 8, 0)


@pytest.mark.parametrize("block_bytes", [1, 1 << 22])
def test_flows_are_sorted_within_a_bounded_buffer(block_bytes, tmp_path, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", block_bytes)
    monkeypatch.setattr(eve, "SORT_FLOWS", 400)
    starts = np.random.default_rng(0).permutation(1000).tolist()
    text = "".join(eve_flow(start, start, written=0 if at < 900 else 300) for at, start in enumerate(starts))
    expected = [
        start
        for part in (starts[:400], starts[400:800], starts[800:900], starts[900:])
        for start in sorted(part)
    ]
    assert list(map(int, read(save(tmp_path / "eve.json", text))[0].uids.to_pylist())) == expected


def test_bad_records_are_named(tmp_path, warnings):
    text = (
        eve_flow(1)
        + eve_flow(2)[:99]
        + "\n"
        + eve_flow(3, src_ip="x")
        + eve_flow(4, flags=("zz", "00"))
        + eve_flow(5, flow={})
    )
    assert len(read(save(tmp_path / "e", text))[0]) == 1
    assert sorted(said.split(": ")[0][-1] for said in warnings) == list("2345")


def test_a_log_without_flow_records_says_how_to_turn_them_on(tmp_path):
    with pytest.raises(InputError, match=r"suricata\.yaml"):
        read(save(tmp_path / "eve.json", eve_flow(1, event_type="dns")))


@needs_suricata
def test_real_suricata_to_eve_alerts(tmp_path):
    log = run_suricata(scan_and_sessions(tmp_path / "a.pcap"), tmp_path)
    assert cli("score", log, "--eve", tmp_path / "found.json").exit_code == 0
    [alert] = map(json.loads, (tmp_path / "found.json").read_text().splitlines())
    records = map(json.loads, log.read_text().splitlines())
    [flow] = [record for record in records if record["flow_id"] == alert["flow_id"]]
    assert (alert["alert"]["signature"], alert["src_ip"]) == ("NIDPLUG Scan", SCANNER)
    assert all(
        alert[key] == flow[key] for key in ("community_id", "src_port", "dest_ip", "dest_port", "proto")
    )


@needs_suricata
def test_real_suricata_over_its_socket(tmp_path_factory):
    folder = tmp_path_factory.mktemp("s")  # a socket's path must be short
    with engine(folder / "out", "--eve-socket", folder / "eve.sock") as running:
        run_suricata(scan_and_sessions(folder / "a.pcap"), folder, folder / "eve.sock")
        wait_until(lambda: len(running.scored) == 102, "every flow")
        running.stop()
    assert [row["src"] for row in zeek_rows(running.out / "notice.log")] == [SCANNER]


@needs_suricata
def test_public_captures_give_the_same_alerts_as_through_zeek(tmp_path):
    captures = sorted(public_data().glob("pcaps/*"))
    assert captures
    for capture in captures:
        found = []
        for log in (
            run_suricata(capture, tmp_path / capture.stem),
            *public_data().glob(f"pcap-logs/{capture.stem}.*"),
        ):
            assert cli("score", log, "--out", tmp_path).exit_code == 0
            found.append({(alert["label"], alert["src"] or alert["dst"]) for alert in alerts_in(tmp_path)})
        assert found[0] == found[1], capture.name
