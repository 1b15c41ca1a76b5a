import gzip
import shutil
import subprocess
from collections import Counter

import numpy as np
import pytest

from nidplug.sources.logs.read import SAMPLE, find_logs, read_logs
from nidplug.sources.reading import Reading
from nidplug_training.simulation.demo import write_demo
from nidplug_training.simulation.quiet import (
    Background,
    Logs,
    beacon,
    dns_tunnel,
    generated_names,
    icmp_tunnel,
    upload,
)
from nidplug_training.simulation.quiet.background import RealLog
from nidplug_training.simulation.quiet.columns import COLUMNS
from nidplug_training.simulation.quiet.logins import guessing, spraying
from nidplug_training.simulation.quiet.lookalikes import LOOKALIKES
from nidplug_training.simulation.quiet.plants import ATTACKS
from tests.benchmarks import rita
from tests.benchmarks.sites import FALSE, FOUND, MISNAMED, UNKNOWN, Claim, Site, read_batches

HOST = "10.1.2.20"
ENDS = ("id.orig_h", "id.orig_p", "id.resp_h", "id.resp_p")


@pytest.fixture
def logs():
    return Logs(np.random.default_rng(1), span=7200)


def rows(folder, log):
    read = RealLog.read(next(folder.glob(f"{log}.log*")))
    return [dict(zip(read.fields, line[:-1].split("\t"), strict=True)) for line in read.lines]


def everything(folder):
    logs = Logs(np.random.default_rng(2), span=900)
    for actor in (*ATTACKS.values(), *LOOKALIKES):
        actor(logs, HOST)
    for service in ("ssh", "ftp", "ntlm", "kerberos"):
        guessing(logs, HOST, service, 3)
    logs.write(folder)
    return logs


def test_every_row_is_read_and_joins_a_connection_that_one_truth_owns(tmp_path):
    logs, reading = everything(tmp_path), Reading(events=True)
    flows = {row["uid"]: row for row in rows(tmp_path, "conn")}
    assert Counter(uid for truth in logs.truths for uid in truth.uids) == Counter(flows.keys())
    for log in COLUMNS:
        for row in rows(tmp_path, log):
            flow = flows[row["uid"]]
            assert [row[name] for name in ENDS] == [flow[name] for name in ENDS]
            assert float(row["ts"]) >= float(flow["ts"])
    assert max(len(label) for row in rows(tmp_path, "dns") for label in row["query"].split(".")) <= 63
    batches = list(read_logs(find_logs([tmp_path], events=True), reading))
    assert (sum(map(len, batches)), reading.skipped) == (len(flows), 0)


@pytest.mark.skipif(not shutil.which("zeek"), reason="needs Zeek")
def test_the_columns_are_those_of_zeek(tmp_path):
    script = "event zeek_init() { local ends = conn_id($orig_h=0.0.0.0, $orig_p=1/tcp, $resp_h=0.0.0.0, $resp_p=2/tcp);"
    more = {"Conn": ", $proto=tcp", "DNS": ", $proto=tcp", "HTTP": ", $trans_depth=1, $tags=set()"}
    for module in ("Conn", "DNS", "SSL", "HTTP", "SSH", "FTP", "NTLM", "KRB"):
        record = f'$ts=network_time(), $uid="C", $id=ends{more.get(module, "")}'
        script += f"Log::write({module}::LOG, {module}::Info({record}));"
    subprocess.run(["zeek", "-e", script + "}"], cwd=tmp_path, check=True, stdin=subprocess.DEVNULL)
    if "opcode" not in RealLog.read(tmp_path / "dns.log").fields:
        pytest.skip("an older Zeek has other columns")
    for log, columns in COLUMNS.items():
        real = RealLog.read(tmp_path / f"{log}.log")
        assert "\t".join(["#fields", *columns]) in real.header
        assert "\t".join(["#types", *columns.values()]) in real.header


def test_a_beacon_keeps_its_period_within_its_jitter(logs, tmp_path):
    truth = beacon(logs, HOST, period=60, jitter=0.3)
    handshakes = rows(logs.write(tmp_path), "ssl")
    gaps = np.diff([float(row["ts"]) for row in handshakes])
    assert 42 <= gaps.min() < 46
    assert 74 < gaps.max() <= 79
    assert {(row["server_name"], row["id.resp_h"]) for row in handshakes} == {
        (truth.name, *truth.destinations)
    }
    assert {(row["query"], row["answers"]) for row in rows(tmp_path, "dns")} == {
        (truth.name, *truth.destinations)
    }


def test_a_beacon_sleeps_and_changes_its_period(logs, tmp_path):
    beacon(logs, HOST, 60, 0, "tcp", naming="none", pause=(1000, 1200), change=(4000, 300))
    gaps = np.diff([float(row["ts"]) for row in rows(logs.write(tmp_path), "conn")])
    assert list(dict.fromkeys(gaps // 60)) == [1, 21, 5]


@pytest.mark.parametrize(("rotation", "changes"), [("in_turn", 29), ("one_after_another", 2)])
def test_servers_rotate(logs, tmp_path, rotation, changes):
    truth = beacon(logs, HOST, count=30, servers=3, rotation=rotation, rotate_names=True)
    names = np.array([row["server_name"] for row in rows(logs.write(tmp_path), "ssl")])
    assert (set(names), (names[1:] != names[:-1]).sum()) == (set(truth.names), changes)


def test_no_lookup_gives_a_forged_name_or_one_behind_a_proxy(logs, tmp_path):
    beacon(logs, HOST, naming="forged")
    truth = beacon(logs, HOST, proxy="10.1.0.3")
    requests = {(row["method"], row["host"], row["id.resp_h"]) for row in rows(logs.write(tmp_path), "http")}
    assert requests == {("CONNECT", truth.name, "10.1.0.3")}
    assert not (tmp_path / "dns.log").exists()


def test_a_one_sided_tap_spoils_only_its_own_beacon(logs, tmp_path):
    beacon(logs, "10.1.2.21", over="http", count=5)
    beacon(logs, HOST, over="http", count=5, one_sided=True)
    seen = {(row["id.orig_h"], row["orig_pkts"] == "0") for row in rows(logs.write(tmp_path), "conn")}
    assert seen == {("10.1.2.21", False), (HOST, True)}


def test_a_long_connection_is_logged_when_it_ends(logs, tmp_path):
    long = beacon(logs, HOST, over="long_http", naming="none", start=logs.start)
    beacon(logs, HOST, count=5)
    assert {rows(logs.write(tmp_path), "conn")[-1]["uid"]} == long.uids
    assert [int(row["trans_depth"]) for row in rows(tmp_path, "http")][:100] == list(range(1, 101))


def test_a_tunnel_seen_on_both_sides_of_the_resolver(logs, tmp_path):
    dns_tunnel(logs, HOST, 100, one_socket=True, both_sides=True)
    assert Counter(row["id.orig_h"] for row in rows(logs.write(tmp_path), "conn")) == {
        HOST: 1,
        "10.1.0.2": 100,
    }
    assert Counter(Counter(row["query"] for row in rows(tmp_path, "dns")).values()) == {2: 100}


def test_the_amounts_are_as_asked(logs, tmp_path):
    generated_names(logs, HOST, "words", 50)
    spraying(logs, HOST, "ntlm", 30, succeeds=True)
    icmp_tunnel(logs, HOST, 200)
    sent = upload(logs, HOST, 28, flows=7)
    flows = rows(logs.write(tmp_path), "conn")
    assert Counter(row["rcode_name"] for row in rows(tmp_path, "dns")) == {"NXDOMAIN": 49, "NOERROR": 1}
    assert len({row["username"] for row in rows(tmp_path, "ntlm")}) == 30
    assert [row["success"] for row in rows(tmp_path, "ntlm")] == ["F"] * 29 + ["T"]
    assert [row["orig_pkts"] for row in flows if row["proto"] == "icmp"] == ["200"]
    assert sum(int(row["orig_bytes"]) for row in flows if row["uid"] in sent.uids) == 28_000_000


def test_a_plant_leaves_its_background_whole_and_uses_its_resolver(logs, tmp_path):
    dns_tunnel(logs, HOST, 250, gap=20)
    before = logs.write(tmp_path / "before")
    (before / "conn.log").write_text((before / "conn.log").read_text().replace("10.1.0.2", "10.9.9.9"))
    background = Background(before)
    planted = Logs.within(np.random.default_rng(2), background)
    truth = beacon(planted, *background.hosts)
    flows = rows(planted.write(tmp_path / "after"), "conn")
    assert [row for row in flows if row["uid"] not in truth.uids] == rows(before, "conn")
    assert {row["id.resp_h"] for row in flows if row["id.resp_p"] == "53"} == {"10.9.9.9"}
    assert np.diff([float(row["ts"]) for row in flows]).min() > -15


def test_a_background_in_json_is_refused(tmp_path):
    (tmp_path / "conn.log").write_text('{"ts": 1}\n')
    with pytest.raises(ValueError, match="TSV"):
        Background(tmp_path)


def test_the_demo_is_what_its_recipe_makes(tmp_path):
    write_demo(tmp_path)
    made, shipped = (
        {path.name: gzip.decompress(path.read_bytes()) for path in folder.iterdir()}
        for folder in (tmp_path, SAMPLE)
    )
    assert made.keys() == shipped.keys()
    assert [name for name in made if made[name] != shipped[name]] == []


def test_ritas_formula_finds_a_steady_beacon_and_a_long_tunnel_only(logs, tmp_path):
    steady, long = beacon(logs, HOST, 30, 0.05), dns_tunnel(logs, HOST, 900)
    beacon(logs, HOST, 30, 0.05, count=20)
    beacon(logs, HOST, 30, 0.05, server="10.1.0.9")
    dns_tunnel(logs, HOST, 300)
    found = rita.findings(read_batches(logs.write(tmp_path)), Site(tmp_path, False).policy)
    assert [set(claim.names) for claim in found] == [{steady.name}, {long.name}]


@pytest.mark.parametrize(
    ("src", "dst", "label", "verdict"),
    [
        (HOST, "192.0.2.1", "Scan", FOUND),
        (HOST, "192.0.2.1", "Flood", MISNAMED),
        ("10.1.2.21", "192.0.2.1", "Scan", FALSE),
        ("192.0.2.1", HOST, "Scan", UNKNOWN),
    ],
)
def test_claims_are_sorted_by_a_sites_truth(tmp_path, src, dst, label, verdict):
    site = Site(tmp_path, False, [{"label": "Scan", "src": HOST, "dst": ["192.0.2.1"]}], unknown=["outside"])
    assert site.verdict(Claim(src, frozenset([dst]), frozenset(), frozenset(), "", label)) == verdict
