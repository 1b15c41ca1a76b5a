from collections import Counter

import pytest

from tests.support.logs import assert_same, json_lines, read, row, save, scan, tsv
from tests.support.packets import scan_and_sessions
from tests.support.program import alerts_in, cli, zeek_rows
from tests.support.side_logs import lookup, side_tsv, tunnel
from tests.support.suricata import needs_suricata, run_suricata

RULES = """
[[rule]]
label = "port scan"
src = "10.0.0.1"
port = "1-100"
from = 2023-11-14T22:13:20Z
[[rule]]
label = "benign"
host = "192.0.2.0/24"
[[rule]]
label = "Miner"
dst = "203.0.113.1"
"""


def labelled(folder, *arguments):
    result = cli("label", *arguments, "--out", folder / "labelled.log")
    assert result.exit_code == 0, result.stderr
    return zeek_rows(folder / "labelled.log"), result.stderr


@pytest.mark.parametrize("write", [tsv, json_lines])
def test_the_first_rule_wins_and_the_flows_stay_as_they_were(write, tmp_path):
    others = [row(1, dst="198.51.100.1", label="malicious"), row(2, dst="2001:db8::1", label=None)]
    log = save(tmp_path / "conn.log", write([*scan(20, label=None), *others]))
    rows, said = labelled(tmp_path, log, "--rules", save(tmp_path / "rules.toml", RULES))
    assert [item["label"] for item in rows] == ["Scan"] * 15 + ["Benign"] * 5 + ["Attack", "Unknown"]
    assert rows[0]["history"] == "S"
    assert "number 3 matched no flow" in said
    assert_same(read(tmp_path / "labelled.log")[0], read(log)[0])
    assert cli("label", log, "--rest", "benign", "--out", log).exit_code == 2


@pytest.fixture(scope="module")
def scored_office(office_log, tmp_path_factory):
    folder = tmp_path_factory.mktemp("scored")
    save(folder / "conn.log", office_log.read_text().replace("\tlabel\n", "\tcomment\n"))
    cli("score", folder / "conn.log", "--out", folder)
    return folder


@pytest.mark.parametrize("false", [("Command_And_Control", "Flood"), ("Scan", "Brute_Force")], ids="+".join)
def test_marked_alerts_label_all_of_their_flows_and_no_others(false, office_log, scored_office, tmp_path):
    marks = ["--alerts", scored_office / "alerts.jsonl"]
    for alert in alerts_in(scored_office):
        marks += "--false" if alert["label"] in false else "--true", alert["id"][:6]
    truth = [item["label"] for item in zeek_rows(office_log)]
    wanted = {"Benign": "Unknown"} | dict.fromkeys(false, "Benign")
    rows, _ = labelled(tmp_path, scored_office / "conn.log", *marks)
    pairs = Counter(zip(truth, (item["label"] for item in rows), strict=True))
    assert pairs == Counter((label, wanted.get(label, label)) for label in truth)


def test_an_id_must_name_one_alert(scored_office, tmp_path):
    first = alerts_in(scored_office)[0]
    alerts = save(
        tmp_path / "alerts.jsonl", json_lines([first | {"id": "ab1"}, first | {"id": "ab2"}, {"id": "c"}])
    )
    for marks, words in [
        (("--true", "0123"), "holds no alert 0123"),
        (("--true", "ab"), "several alerts that start with ab"),
        (("--true", "ab1", "--false", "AB1"), "both false and true"),
        (("--false", "c"), "alerts.jsonl:3: not one of nidplug's alerts"),
    ]:
        assert words in cli("label", scored_office / "conn.log", "--alerts", alerts, *marks).stderr


def test_a_tunnels_flows_are_told_from_its_hosts_other_lookups(tmp_path):
    lookups = [*tunnel(200), *(lookup(n) for n in range(200, 230))]
    (logs := tmp_path / "logs").mkdir()
    save(logs / "dns.log", side_tsv(lookups, "dns"))
    save(logs / "conn.log", tsv([row(n, port=53, proto="udp", service="dns") for n in range(230)]))
    cli("score", logs, "--out", tmp_path)
    [alert] = alerts_in(tmp_path)
    marks = "--alerts", tmp_path / "alerts.jsonl", "--false", alert["id"]
    assert [item["label"] for item in labelled(tmp_path, logs, *marks)[0]] == ["Benign"] * 200 + [
        "Unknown"
    ] * 30
    assert "give the folder" in labelled(tmp_path, logs / "conn.log", *marks)[1]


@needs_suricata
def test_suricatas_alerts_label_their_flows(tmp_path):
    rules = (
        'alert tcp any 21 -> any any (msg:"FTP brute force"; content:"530"; priority:1; sid:1;)\n'
        'alert tcp any any -> any 80 (msg:"Just a note"; content:"GET"; priority:3; sid:2;)\n'
    )
    eve = run_suricata(scan_and_sessions(tmp_path / "a.pcap"), tmp_path, rules=rules)
    rows, _ = labelled(tmp_path, eve, "--suricata", eve, "--rest", "benign")
    assert [(item["service"], item["label"]) for item in rows if item["label"] != "Benign"] == [
        ("ftp", "Brute_Force")
    ]
