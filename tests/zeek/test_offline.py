import signal
import subprocess

import pytest
import zmq

from nidplug.flows import joined
from nidplug.sources.logs.one_log import read_log
from nidplug.sources.reading import Reading
from tests.support.logs import assert_same, public_data
from tests.support.packets import ACK, SCANNER, SYN, Pcap, scan_and_sessions
from tests.support.program import alerts_in, cli, socket_folder, wait_until, zeek_rows
from tests.support.zeek import (
    SCRIPTS,
    finish,
    needs_zeek,
    notices,
    offline_engine,
    read_pcap,
    start_reading,
    zeek_version,
)

pytestmark = needs_zeek


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    """The sockets of one engine that serves every run."""
    with socket_folder() as folder, offline_engine(tmp_path_factory.mktemp("engine"), folder):
        yield folder


def test_a_scan_lands_in_zeeks_own_notice_log(pcap, served, tmp_path):
    assert "the engine scored 102 flows" in read_pcap(pcap, tmp_path, served)
    [notice] = zeek_rows(tmp_path / "notice.log")
    [flow] = [row for row in zeek_rows(tmp_path / "conn.log") if row["uid"] == notice["uid"]]
    assert (notice["note"], notice["src"], notice["dst"], notice["p"]) == (
        "Nidplug::Scan",
        SCANNER,
        "10.9.0.7",
        "-",
    )
    assert all(
        notice[name] == flow[name] for name in ("id.orig_h", "id.orig_p", "id.resp_h", "id.resp_p", "proto")
    )
    assert 0 <= float(notice["ts"]) - float(flow["ts"]) < 1


def test_an_incident_without_ports_is_a_notice_too(served, tmp_path):
    sweep = Pcap()
    for number in range(1, 200):
        sweep.ip(number / 1000, SCANNER, f"10.9.1.{number}", 253, b"")
    read_pcap(sweep.save(tmp_path / "sweep.pcap"), tmp_path, served)
    [notice] = zeek_rows(tmp_path / "notice.log")
    assert (notice["note"], notice["src"], notice["proto"]) == ("Nidplug::Scan", SCANNER, "unknown_transport")


def test_the_sites_notice_policy_applies(pcap, served, tmp_path):
    (tmp_path / "site.zeek").write_text(
        "hook Notice::policy(n: Notice::Info) { n$sub = n$identifier; n$suppress_for = 7sec; }"
    )
    read_pcap(pcap, tmp_path, served, "site.zeek")
    [notice] = zeek_rows(tmp_path / "notice.log")
    assert notice["suppress_for"] == "7.000000"
    assert notice["sub"] in notice["msg"]


def test_logged_rows_hold_the_protocol_features_and_score_alike(pcap, served, tmp_path):
    read_pcap(pcap, tmp_path, served, "Nidplug::log_flows=T")
    rows = {row["service"]: row for row in zeek_rows(tmp_path / "nidplug.log")}
    handshake = {
        "sttl": "64",
        "dttl": "57",
        "swin": "29200",
        "dwin": "8192",
        "synack": "0.020000",
        "ackdat": "0.005000",
    }
    assert rows["http"].items() >= (handshake | {"trans_depth": "2", "response_body_len": "24"}).items()
    logins = {"ct_ftp_cmd": "4", "num_failed_logins": "1", "is_ftp_login": "T", "is_guest_login": "T"}
    assert rows["ftp"].items() >= logins.items()
    assert rows["-"]["dttl"] == "-"
    for name in ("conn", "nidplug"):
        assert cli("score", tmp_path / f"{name}.log", "--out", tmp_path / name).exit_code == 0
    [alert] = alerts_in(tmp_path / "conn")
    assert alerts_in(tmp_path / "nidplug") == [alert]
    assert alert["id"] in zeek_rows(tmp_path / "notice.log")[0]["msg"]


def test_the_link_carries_what_the_log_holds(sockets, tmp_path):
    (tmp_path / "rows.zeek").write_text(
        'global rows = open("rows");\n'
        'event zeek_init() { write_file(rows, "#fields\\t" + Nidplug::columns + "\\n"); }\n'
        "event connection_state_remove(c: connection) &priority=-20 { write_file(rows, Nidplug::row(c, c$conn, F)); }"
    )
    options = ("rows.zeek", "Nidplug::log_flows=T", "Nidplug::engine_wait=1msec")
    read_pcap(scan_and_sessions(tmp_path / "a.pcap"), tmp_path, sockets, *options)
    sent, logged = (
        joined(list(read_log(tmp_path / name, Reading(details=True)))) for name in ("rows", "nidplug.log")
    )
    assert_same(sent, logged)
    assert sent.details.tolist() == logged.details.tolist()


def test_conn_log_is_as_without_the_package(pcap, served, tmp_path):
    read_pcap(pcap, tmp_path / "with", served)
    subprocess.run(["zeek", "-C", "-r", pcap], cwd=tmp_path, check=True)
    with_it, without = (
        sorted(str(row | {"uid": ""}) for row in zeek_rows(folder / "conn.log"))
        for folder in (tmp_path / "with", tmp_path)
    )
    assert with_it == without


def test_runs_at_once_keep_their_own_contexts(pcap, served, tmp_path):
    for zeek in [start_reading(pcap, tmp_path / name, served) for name in "abc"]:
        finish(zeek)
    messages = [[row["msg"] for row in zeek_rows(tmp_path / name / "notice.log")] for name in "abc"]
    assert len(messages[0]) == 1
    assert messages[0] == messages[1] == messages[2]


@pytest.mark.parametrize("packets_missed", [0, 3])
def test_an_open_control_session_is_judged_while_it_runs_and_counted_once(packets_missed, sockets, tmp_path):
    capture = Pcap()
    capture.session(
        0, ("10.9.0.5", 50000), ("203.0.113.9", 4782), [(True, b"?" * 30), (False, b"!" * 12)] * 360, 15
    )
    del capture.frames[:packets_missed]
    with offline_engine(tmp_path / "engine", sockets, "--local-nets", "10.0.0.0/8") as running:
        read_pcap(capture.save(tmp_path / "a.pcap"), tmp_path, sockets)
        running.stop()
    [notice], [flow], [alert] = (
        zeek_rows(tmp_path / "notice.log"),
        zeek_rows(tmp_path / "conn.log"),
        alerts_in(running.out),
    )
    assert notice["note"] == "Nidplug::Command_And_Control"
    # A session whose start was missed takes longer to tell from an ordinary one.
    assert float(notice["ts"]) - float(flow["ts"]) < float(flow["duration"]) * (
        0.8 if packets_missed else 0.33
    )
    assert (alert["flows"], alert["uids"]) == (1, [flow["uid"]])
    assert running.scored == [flow["uid"]]


def test_zeek_may_start_first(pcap, sockets, tmp_path):
    zeek = start_reading(pcap, tmp_path, sockets)
    with offline_engine(tmp_path / "engine", sockets):
        assert "scored 102 flows" in finish(zeek)


def test_with_no_engine_zeek_says_why_and_writes_its_logs(pcap, sockets, tmp_path):
    said = read_pcap(pcap, tmp_path, sockets, "Nidplug::engine_wait=300msec")
    assert "no engine answered" in said
    assert "nidplug run" in said
    assert len(zeek_rows(tmp_path / "conn.log")) == 102


def test_an_engine_that_freezes_is_given_up(sockets, tmp_path):
    capture = Pcap()
    for number in range(5000):
        capture.tcp(number / 100, (SCANNER, 40000), ("10.9.0.7", 1 + number), SYN)
    settings = ("Nidplug::answer_wait=1sec", "Nidplug::batch_size=4", "Nidplug::max_in_flight=4")
    with offline_engine(tmp_path / "engine", sockets) as running:
        zeek = start_reading(capture.save(tmp_path / "a.pcap"), tmp_path, sockets, *settings)
        wait_until(lambda: running.scored, "the first flows")
        running.process.send_signal(signal.SIGSTOP)
        assert "has answered nothing" in finish(zeek)
    assert len(zeek_rows(tmp_path / "conn.log")) == 5000


def test_with_no_packets_zeek_exits_by_itself(tmp_path):
    done = subprocess.run(["zeek", SCRIPTS], cwd=tmp_path, capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stderr) == (0, "")


def test_another_backend_is_left_alone_with_a_word_of_why(pcap, tmp_path):
    if zeek_version() < (8, 1):
        pytest.skip("Broker is this Zeek's default, and can't be chosen")
    command = ["zeek", "-C", "-r", pcap, "frameworks/cluster/backend/broker", SCRIPTS]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=60, check=True)
    assert "nidplug run --watch" in done.stderr


@pytest.mark.parametrize(
    ("name", "flows", "note", "host"),
    [
        ("scan-nmap-syn", 1994, "Scan", ("src", "172.16.0.8")),
        ("scan-syn-sweep", 511, "Scan", ("src", "10.0.0.128")),
        ("dos-synflood-spoofed", 37669, "Flood", ("dst", "10.10.10.10")),
        ("bruteforce-ftp", 2648, "Brute_Force", ("src", "10.234.125.254")),
        ("beacon-https-2s", 299, "Command_And_Control", ("src", "147.32.80.37")),
        ("c2-mirai-irc", 6706, "Command_And_Control", ("src", "192.168.1.195")),
        ("benign-web-browsing", 39, None, None),
    ],
)
def test_public_captures(name, flows, note, host, served, tmp_path):
    [capture] = public_data().glob(f"pcaps/{name}.*")
    assert f"scored {flows} flows" in read_pcap(capture, tmp_path, served)
    raised = notices(tmp_path)
    assert len(raised) in ((1, 2, 3) if note else (0,))
    assert all((row["note"], row[host[0]]) == (f"Nidplug::{note}", host[1]) for row in raised)


@pytest.mark.parametrize("reflector_port", [53, 123, 500, 80])
def test_a_reflected_flood_is_about_its_victim_though_zeek_turns_its_flows_round(
    reflector_port, served, tmp_path
):
    capture = Pcap()
    for number in range(600):
        ends = (
            (f"45.18.{number * 7 % 251}.{1 + number % 250}", reflector_port),
            ("10.9.0.7", 20_000 + number * 31),
        )
        if reflector_port == 80:
            capture.tcp(number / 500, *ends, SYN | ACK, 1, 1)
        else:
            capture.udp(number / 500, *ends, bytes(900))
    read_pcap(capture.save(tmp_path / "a.pcap"), tmp_path, served)
    assert [(row["note"], row["dst"]) for row in zeek_rows(tmp_path / "notice.log")] == [
        ("Nidplug::Flood", "10.9.0.7")
    ]


@pytest.mark.parametrize("fault", ["open", "open parent", "a file", "too long", "relative"])
def test_a_bad_folder_costs_only_the_link(fault, pcap, sockets, tmp_path):
    folder = {"too long": sockets / ("x" * 100), "relative": "sockets"}.get(fault, sockets / "inner")
    if fault == "open":
        folder.mkdir()
        folder.chmod(0o755)
    elif fault == "open parent":
        sockets.chmod(0o777)
    elif fault == "a file":
        folder.touch()
    assert "going on without the engine" in read_pcap(pcap, tmp_path, folder)
    assert len(zeek_rows(tmp_path / "conn.log")) == 102


@pytest.mark.parametrize("number", ["0", "none"])
def test_a_number_that_names_no_socket_costs_only_the_link(number, pcap, sockets, tmp_path, monkeypatch):
    monkeypatch.setenv("NIDPLUG_OFFLINE_PORT", number)
    assert f"NIDPLUG_OFFLINE_PORT is {number}" in read_pcap(pcap, tmp_path, sockets)


def test_curve_keys_in_the_environment_do_no_harm(pcap, served, tmp_path, monkeypatch):
    public, secret = map(bytes.decode, zmq.curve_keypair())
    for name, key in {"SERVER_PUBLIC": public, "CLIENT_PUBLIC": public, "CLIENT_SECRET": secret}.items():
        monkeypatch.setenv(f"ZEEK_CLUSTER_BACKEND_ZEROMQ_CURVE_{name}KEY", key)
    assert "scored 102 flows" in read_pcap(pcap, tmp_path, served)


def test_a_failed_handshake_does_not_end_zeek(pcap, sockets, tmp_path):
    with zmq.Context.instance().socket(zmq.XPUB) as stranger:
        stranger.curve_server, stranger.curve_secretkey = True, zmq.curve_keypair()[1]
        stranger.bind(f"ipc://{sockets}/offline-5557.answers")
        assert "no engine answered" in read_pcap(pcap, tmp_path, sockets, "Nidplug::engine_wait=1sec")
