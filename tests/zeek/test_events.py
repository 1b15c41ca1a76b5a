"""The lookups, handshakes, requests and logins that real Zeek sends."""

import base64
import subprocess
from contextlib import closing

import numpy as np
import pytest

from nidplug.base.padded import unpadded
from nidplug.events import EVENT, LOGS
from nidplug.link import protocol
from nidplug.link.bus import Bus
from nidplug.link.endpoints import PrivateSockets
from nidplug.sources.logs.one_log import read_log
from nidplug.sources.reading import Reading
from tests.support.packets import TXT, Pcap
from tests.support.program import socket_folder, zeek_rows
from tests.support.recording import play_engine
from tests.support.zeek import SCRIPTS, finish, needs_zeek, start_reading

pytestmark = needs_zeek

HOST, SERVER = "10.9.0.5", "192.0.2.10"
SECRET = b"hunter2"
HOSTILE = [
    b"a\tb\nc.example",
    b"\x1b[2J\\x41\\.example",
    b"\xff\xfe\xc3\xa9.example",
    b"-",
    b'#fields",.example',
]
LONG = b"\xff" * 20_000 + b".long.example"


def request(line, *headers, status=200):
    head = b"".join(text + b"\r\n" for text in (line + b" HTTP/1.1", *headers, b""))
    return [(True, head), (False, b"HTTP/1.1 %d Well\r\nContent-Length: 2\r\n\r\nhi" % status)]


def basic(credentials):
    return b"Authorization: Basic " + base64.b64encode(credentials)


def traffic(path):
    pcap = Pcap()
    for number, name in enumerate([b"plain.example", *HOSTILE]):
        client, line = (HOST, 40000 + number), name.replace(b"\n", b"")
        pcap.lookup(number, client, name, [SERVER, "192.0.2.11"])
        pcap.tls(number, client, (SERVER, 443), name)
        pcap.session(
            number, client, (SERVER, 80), request(b"GET /", b"Host: " + line, b"User-Agent: " + line)
        )
    pcap.lookup(10, (HOST, 41000), b"txt.example", [b"a,203.0.113.5,\t\n", b"b"], TXT)
    pcap.lookup(11, (HOST, 41001), b"missing.example")
    pcap.lookup(12, (HOST, 41002), b"unanswered.example", None)
    site = b"Host: site.example:8080"
    logins = [
        *request(b"GET /login?password=" + SECRET, site, status=401),
        *request(b"GET /login", site, basic(b"root:" + SECRET), status=401),
        *request(b"GET /login", site, basic(b"root:" + SECRET)),
        *request(b"GET http://root:" + SECRET + b"@far.example/a@b", site),
        *request(b"CONNECT far.example:8443", status=403),
    ]
    pcap.session(13, (HOST, 42000), (SERVER, 8080), logins)
    tries = [b"220 ready", b"USER ro\tot\xfe", b"331 password", b"PASS " + SECRET, b"530-no", b"530 no"]
    pcap.ftp(
        14, (HOST, 42001), (SERVER, 21), [*tries, b"USER bob", b"331 password", b"PASS " + SECRET, b"230 in"]
    )
    return pcap.save(path)


def batches_of(capture, folder, *scripts):
    with socket_folder() as sockets:
        zeek = start_reading(capture, folder, sockets, *scripts)
        with closing(Bus(PrivateSockets(5557, sockets, offline=True), protocol.FLOWS_TOPIC)) as bus:
            taken = play_engine(bus, lambda: zeek.poll() is not None)
        finish(zeek)
    return list(map(protocol.Batch.decode, taken))


def rows_in(batches):
    names = batches[0].event_columns.decode().split("\t")
    lines = b"".join(batch.events for batch in batches).decode("ascii").split("\n")[:-1]
    assert all(line.replace("\t", "").isprintable() for line in lines)
    return [dict(zip(names, line.split("\t"), strict=True)) for line in lines]


def events_in(parsed):
    return np.concatenate([flows.events for flows in parsed if flows.events is not None], dtype=EVENT)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("events")


@pytest.fixture(scope="module")
def batches(folder):
    """Each holds one row, so their order is that of the rows."""
    return batches_of(traffic(folder / "a.pcap"), folder, "-D", "Nidplug::batch_size=0")


@pytest.mark.parametrize("log", ["dns", "ssl", "http"])
def test_the_link_gives_the_events_that_the_log_gives(log, batches, folder):
    reading = Reading(events=True)
    sent = events_in(protocol.parse(batches, reading))
    sent, logged = (
        sent[sent["log"] == LOGS.index(log)],
        events_in(read_log(folder / f"{log}.log", reading, beside=True)),
    )
    assert not reading.skipped
    assert len(sent) == len(zeek_rows(folder / f"{log}.log"))
    for events in (sent, logged):
        events["path"][events["proxied"]] = 0  # in the log, one holds a password
    for field in EVENT.names:
        np.testing.assert_array_equal(sent[field], logged[field], field)
    assert {"plain.example", "-", r"\xff\xfe\xc3\xa9.example"} < set(unpadded(sent["name"]).to_pylist())


def test_no_event_comes_after_its_flow(batches):
    ended = set()
    for batch in batches:
        ended |= {row.split(b"\t")[1].decode() for row in batch.rows.splitlines()}
        assert not ended & {row["uid"] for row in rows_in([batch])}


def test_logins_are_told_without_their_secrets(batches):
    assert not any(SECRET in batch.events for batch in batches)
    events = events_in(protocol.parse(batches, Reading()))
    logins = events[events["account"] != 0]
    assert [(LOGS[one["log"]], one["failures"], one["succeeded"]) for one in logins] == [
        *(("http", 1, False), ("http", 0, True)),
        *(("ftp", 1, False), ("ftp", 0, True)),
    ]
    assert [row["account"] for row in rows_in(batches) if row["log"] == "ftp"] == [r"ro\x09ot\xfe", "bob"]


def test_zeeks_logs_are_as_without_the_package(batches, folder, tmp_path):
    subprocess.run(["zeek", "-C", "-D", "-r", folder / "a.pcap"], cwd=tmp_path, check=True)
    names = {path.name for path in tmp_path.glob("*.log")}
    assert {path.name for path in folder.glob("*.log")} - {"reporter.log"} == names
    for name in names - {"packet_filter.log"}:
        assert sorted(map(str, zeek_rows(folder / name))) == sorted(map(str, zeek_rows(tmp_path / name)))


def test_long_text_and_odd_credentials_are_cut_and_batches_are_bounded_in_bytes(tmp_path):
    pcap, unsplit = Pcap(), basic(SECRET)
    line = b"GET http://root:a%2F" + SECRET + b"@far.example/" + LONG[:9000]
    for number in range(12):
        turns = request(line, b"Host: " + LONG, b"User-Agent: " + LONG, unsplit)
        pcap.session(number, (HOST, 40000 + number), (SERVER, 80), turns)
    pcap.lookup(20, (HOST, 41000), b"txt.example", [b"x" * 255] * 100, TXT)
    batches = batches_of(pcap.save(tmp_path / "a.pcap"), tmp_path)
    *requests, lookup = rows_in(batches)
    assert [row["name"][-17:] for row in requests] == [r"\xff.long.example"] * 12
    assert 3800 < len(lookup["answers"]) <= 4096
    assert max(len(batch.events) for batch in batches) < 128 * 170 + 8000
    assert not any(unsplit[-12:] in batch.events or SECRET in batch.events for batch in batches)


ADDITIONS = """
redef record SSL::Info += { ja3: string &log &default="three"; ja4: string &log &default=""; };
redef record SSL::Info += { validation_status: string &log &optional; };
hook SSL::log_policy(rec: SSL::Info, id: Log::ID, filter: Log::Filter)
    {
    if ( rec$server_name == "four.example" ) { rec$ja4 = "four"; rec$validation_status = "expired"; }
    break;
    }
event zeek_init() { Log::add_filter(SSL::LOG, Log::Filter($name="second", $path="second")); }
"""


@pytest.mark.parametrize("order", ["before", "after"])
def test_other_packages_fields_are_sent_once_whatever_the_sites_filters(order, tmp_path, monkeypatch):
    pcap = Pcap()
    for number, name in enumerate([b"three.example", b"four.example"]):
        pcap.tls(number, (HOST, 40000 + number), (SERVER, 443), name)
    package = f"@load {SCRIPTS}\n"
    (tmp_path / "site.zeek").write_text(ADDITIONS + package if order == "before" else package + ADDITIONS)
    monkeypatch.setattr("tests.support.zeek.SCRIPTS", "site.zeek")
    rows = rows_in(batches_of(pcap.save(tmp_path / "a.pcap"), tmp_path))
    assert [(row["fingerprint"], row["untrusted"]) for row in rows] == [("three", "F"), ("four", "T")]
