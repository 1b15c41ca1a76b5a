"""The logs beside conn.log give the same events in every form, in step with the flows."""

import gzip
import io
import json
from contextlib import suppress
from datetime import UTC, datetime
from ipaddress import ip_address

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nidplug.base.addresses import to_pair
from nidplug.errors import InputError
from nidplug.events import EVENT, LOGS, NO_CODE, address_digests
from nidplug.sources.follow.site import SiteFollower
from nidplug.sources.logs import blocks
from nidplug.sources.logs.link_rows import parse_events
from nidplug.sources.logs.one_log import read_log
from nidplug.sources.logs.read import find_logs, read_logs
from nidplug.sources.merge import regrouped
from nidplug.sources.reading import Reading
from tests.sources.test_fuzz import JUNK
from tests.support.logs import csv, json_lines, lines, row, save, tsv
from tests.support.side_logs import (
    START,
    eve_record,
    events_in,
    flat,
    handshake,
    lookup,
    names,
    read_events,
    request,
    side_row,
    side_tsv,
    tagged_json,
)
from tests.support.suricata import eve_flow

TICKET = {"request_type": "AS", "client": "Ann/CORP", "success": False}
SITE = {
    "dns": [lookup(0, "WWW.Example.com."), lookup(1, answers=(), rcode=None), lookup(2, None)],
    "ssl": [
        handshake(0, subject="CN=a", issuer="CN=a", validation_status=None, ja3="e7d7"),
        handshake(1, None, subject="CN=a", issuer="CN=b", validation_status="ok", ja3=None),
        handshake(2, subject=None, issuer=None, validation_status="certificate has expired", ja3=None),
    ],
    "quic": [side_row(client_initial_dcid="ab", server_name="quic.example.com")],
    "http": [request(0), request(1, username="ann", status_code=401), request(2, status_code=401)],
    "ssh": [
        side_row(n, auth_success=ok, auth_attempts=attempts)
        for n, (ok, attempts) in enumerate([(True, 3), (None, 2), (False, 1), (None, 0)])
    ],
    "ftp": [side_row(n, user="ANN", reply_code=code) for n, code in enumerate([530, 230, 226])],
    "ntlm": [side_row(n, username="ann", domainname="C", success=ok) for n, ok in enumerate([False, None])],
    "kerberos": [
        side_row(0, **TICKET, error_msg="KDC_ERR_PREAUTH_FAILED"),
        side_row(1, **TICKET, error_msg="KDC_ERR_PREAUTH_REQUIRED"),
        side_row(2, **TICKET | {"request_type": "TGS", "success": True}, error_msg=None),
    ],
}


def parquet(rows, _):
    pyarrow.parquet.write_table(pa.Table.from_pylist(rows), file := io.BytesIO())
    return file.getvalue()


def respelt_json(rows, _):
    timed = (item | {"ts": datetime.fromtimestamp(item["ts"], UTC).isoformat()} for item in rows)
    return json_lines([{key.replace(".", "_"): value for key, value in item.items()} for item in timed])


FORMS = {
    "{}.00:00:00-01:00:00.log.gz": lambda rows, kind: gzip.compress(side_tsv(rows, kind).encode()),
    "{}.json": lambda rows, _: json_lines(rows),
    "iso.{}.log": respelt_json,
    "json_streaming_{}.1.log": tagged_json,
    "{}.csv": lambda rows, _: csv(flat(rows)),
    "{}.parquet": parquet,
}


def write_site(folder, site=SITE, name="{}.log", form=side_tsv, flows=None):
    save(folder / "conn.log", tsv(flows or [row()]))
    for kind, rows in site.items():
        save(folder / name.format(kind), form(rows, kind))
    return folder


@pytest.fixture
def events(tmp_path):
    return read_events(write_site(tmp_path / "tsv"))[0]


def of(events, kind):
    return events[events["log"] == LOGS.index(kind)]


def assert_same(left, right):
    for name in EVENT.names:
        np.testing.assert_array_equal(left[name], right[name], name)


def test_what_each_log_tells(events):
    dns, ssl = of(events, "dns"), of(events, "ssl")
    assert names(dns) == ["www.example.com"] * 2
    assert dns["code"].tolist() == [0, NO_CODE]
    assert dns["answers"][0, :2].tolist() == [*address_digests(to_pair(ip_address("192.0.2.1"))[None]), 0]
    assert ssl["untrusted"].tolist() == [True, False, True]
    assert (names(ssl, "agent"), names(ssl, "fingerprint")) == (["CN=a", "CN=b", ""], ["e7d7", "", ""])
    logins = {kind: of(events, kind)[["failures", "succeeded"]].tolist() for kind in LOGS[3:]}
    assert logins == {
        "http": [(0, False), (1, False), (0, False)],
        "ssh": [(2, True), (2, False), (1, False)],
        "ftp": [(1, False), (0, True)],
        "ntlm": [(1, False)],
        "kerberos": [(1, False)],
    }
    assert len(set(events["account"]) - {0}) == 1


@pytest.mark.parametrize("name", FORMS)
def test_every_form_gives_the_same_events(name, events, tmp_path):
    found, reading = read_events(write_site(tmp_path / "other", name=name, form=FORMS[name]))
    assert (reading.skipped, reading.lacking) == (0, set())
    assert_same(found, events)


@pytest.mark.parametrize("form", [side_tsv, tagged_json, FORMS["{}.json"]], ids=["tsv", "tagged", "json"])
def test_logs_joined_in_one_stream(form, events, tmp_path):
    sip = [side_row(request_body_len=0, status_code=200, request_path="x", method="INVITE")]
    logs = {"conn": [row()], "sip": sip, **SITE}
    path, reading = (
        save(tmp_path / "all", "".join(form(logs[kind], kind) for kind in logs)),
        Reading(events=True),
    )
    batches = list(regrouped(read_log(path, reading), "all"))
    assert_same(events_in(batches), events)
    assert (len(batches[-1]), reading.other_records, reading.skipped) == (1, 1, 0)
    assert not len(events_in(read_log(path, Reading())))


@pytest.mark.parametrize(
    ("method", "host", "uri", "expected"),
    [
        ("GET", "A.example:8080", "/", ("a.example", 8080, False, False, False)),
        ("CONNECT", "proxy", "c2.example:443", ("c2.example", 443, True, False, False)),
        ("GET", None, "http://u:p@b.example/Login?x", ("b.example", 80, True, True, False)),
        ("GET", None, "http://login.example:81?login", ("login.example", 81, True, False, False)),
        ("POST", "[2001:db8::1]:81", "/wp-login.php", ("2001:db8::1", 81, False, True, True)),
        ("GET", "192.0.2.1", "/authors/?next=/login", ("192.0.2.1", 0, False, False, True)),
    ],
)
def test_requests(method, host, uri, expected, tmp_path):
    found, _ = read_events(write_site(tmp_path, {"http": [request(0, host, uri, method=method)]}))
    assert (*names(found), *found[["port", "proxied", "to_login", "is_address"]][0].item()) == expected


def test_names_have_one_spelling_and_keep_their_ends(tmp_path):
    long = [lookup(n, f"{n}{'x' * 200}.example.com") for n in (2, 3)]
    found, _ = read_events(
        write_site(tmp_path, {"dns": [lookup(0, r"\xc3\xa9\x2c\x00.a"), lookup(1, r"é,\x00.a"), *long]})
    )
    assert names(found)[:3] == [r"\xc3\xa9,\x00.a", r"\xc3\xa9,\x00.a", "x" * 116 + ".example.com"]
    assert found["name_bytes"].tolist() == [6, 6, 213, 213]
    assert len(set(found["whole_name"])) == 3


def test_rows_of_the_link():
    sent = side_row(proto="udp", log="dns", name="A.example", verb="65399", code=3, answers=None)
    rows = lines([sent, sent | {"log": "smtp"}]).encode()
    found = events_in(parse_events("\t".join(sent).encode(), rows, "zeek", reading := Reading()))
    assert (names(found), found["verb"].tolist(), reading.skipped) == (["a.example"], [65399], 1)


@pytest.mark.parametrize("version", [2, 3])
def test_eve_gives_one_event_for_each_lookup(version, tmp_path):
    def exchange(number, name):
        asked = {"rrname": name, "rrtype": "A"}
        both = {"version": version, "id": number, **(asked if version == 2 else {"queries": [asked]})}
        answer = both | {"rcode": "NOERROR", "answers": [{"soa": {}}, {"rdata": "192.0.2.1"}]}
        back = {"src_ip": "192.0.2.1", "src_port": 53, "dest_ip": "10.0.0.1", "dest_port": 40000}
        if version == 2:
            return eve_record("dns", both | {"type": "query"}), eve_record("dns", answer | {"type": "answer"})
        return eve_record("dns", both | {"type": "request"}), eve_record(
            "dns", answer | {"type": "response"}, **back
        )

    text = "".join([*exchange(1, "WWW.example.com"), exchange(2, "lost.example")[0], eve_flow(7)])
    text += eve_record("tls", {"sni": "t.example", "subject": "CN=a", "issuerdn": "CN=a"})
    text += eve_record("quic", {"version": "1"}) + eve_record("quic", {"sni": "q.example"})
    text += eve_record("http", {"hostname": "h.example", "http_port": 81, "url": "/", "http_method": "GET"})
    found, reading = read_events(save(tmp_path / "eve.json", text))
    assert names(found) == ["www.example.com", "lost.example", "t.example", "q.example", "h.example"]
    assert (set(names(found, "uid")), reading.skipped, reading.other_records) == ({"7"}, 0, 0)
    assert (found["code"][1], found["untrusted"][2], found["port"][4]) == (NO_CODE, True, 81)
    zeek, _ = read_events(write_site(tmp_path / "zeek", {"dns": [lookup(uid="7")]}))
    assert_same(found[:1], zeek)


def test_bad_rows_and_unusable_side_logs_never_stop_the_flows(tmp_path, caplog):
    write_site(
        tmp_path, {"dns": [lookup(0), lookup(1, **{"id.orig_h": "x"}), lookup(2, qtype="x"), lookup(3)]}
    )
    save(
        tmp_path / "http.log", json_lines([request(0)]) + '{"status_code":1,"ts\n' + json_lines([request(2)])
    )
    save(tmp_path / "ssl.log.gz", b"\x1f\x8bdamaged")
    save(tmp_path / "ssh.log", "#path\tssh\n#fields\tts\tauth_attempts\n1.5\t2\n")
    save(tmp_path / "dns.pcap", b"\xd4\xc3\xb2\xa1")
    batches = list(read_logs(find_logs([tmp_path], events=True), reading := Reading(events=True)))
    assert (sum(map(len, batches)), len(events_in(batches)), reading.skipped) == (1, 4, 5)
    assert all(
        place in caplog.text for place in ("dns.log:5", "dns.log:6", "http.log:2", "ssh.log:2", "ssl.log")
    )


@pytest.mark.parametrize("form", [side_tsv, tagged_json], ids=["tsv", "json"])
def test_a_side_log_alone_is_refused(form, tmp_path):
    with pytest.raises(InputError, match="nidplug reads conn logs"):
        read_events(save(tmp_path / "dns.log", form([lookup()], "dns")))


def test_what_was_scored_is_not_read_again(tmp_path):
    write_site(tmp_path, {"dns": [lookup(0)]})
    save(tmp_path / "http.log", json_lines([request(0)]))
    assert len(read_events(tmp_path, scored=(scored := {}))[0]) == 2
    write_site(tmp_path, {"dns": [lookup(0), lookup(1)]})
    save(tmp_path / "http.log", json_lines([request(0), request(2)]))
    assert names(read_events(tmp_path, scored=scored)[0], "uid") == ["C1", "C2"]


def busy_site(folder):
    """With a flow and a lookup that are dated next year."""
    flows, lookups = [row(n) for n in range(0, 20000, 50)], [lookup(n) for n in range(20000)]
    flows[3]["ts"] = lookups[0]["ts"] = lookups[900]["ts"] = START + 4e7
    return write_site(folder, {"dns": lookups}, flows=flows)


def assert_in_step(batches):
    lookups = 0
    for batch in batches:
        if batch.events is not None:
            lookups += len(batch.events)
        elif len(times := (batch.records["ts"] - START)[batch.records["ts"] < START + 1e7]):
            assert times[-1] < lookups < times[0] + 3000
    assert lookups == 20000


def test_events_come_before_their_flows_but_not_long_before(tmp_path, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 1 << 16)
    assert_in_step(read_logs(find_logs([busy_site(tmp_path)], events=True), Reading(events=True)))


def test_a_followed_backlog_is_merged_and_goes_on_from_any_checkpoint(tmp_path, monkeypatch):
    monkeypatch.setattr("nidplug.sources.follow.followed.BLOCK_BYTES", 1 << 14)
    busy_site(tmp_path)
    batches, state = [], None
    for _ in range(12):
        follower = SiteFollower(tmp_path, Reading(events=True))
        if state:
            follower.restore(json.loads(state))
        for _, some in zip(range(2), follower.poll(), strict=False):
            batches += some
        state = json.dumps(follower.state())
        follower.close()
    assert_in_step(batches)
    assert len(set(names(events_in(batches), "uid"))) == 20000


def test_side_logs_are_followed_through_rotation_while_no_flows_come(tmp_path):
    follower = SiteFollower(write_site(tmp_path, {"dns": [lookup(0)]}), reading := Reading(events=True))

    def poll():
        return names(events_in([batch for some in follower.poll() for batch in some]), "uid")

    assert poll() == ["C0"]
    (tmp_path / "dns.log").unlink()
    save(tmp_path / "dns.1.log.gz", gzip.compress(side_tsv([lookup(0), lookup(1)], "dns").encode()))
    save(tmp_path / "dns.log", side_tsv([lookup(2)], "dns"))
    save(tmp_path / "ssl.log", json_lines([handshake(n) for n in range(30)]))
    assert poll()[:3] == ["C1", "C2", "C0"]
    assert (poll(), reading.skipped) == ([], 0)
    follower.close()


SAMPLES = {
    "tsv": "".join(side_tsv(rows, kind) for kind, rows in SITE.items()).encode(),
    "json": "".join(json_lines(SITE[kind]) for kind in ("dns", "http", "kerberos")).encode(),
    "parquet": parquet(SITE["dns"], "dns"),
    "eve": (
        eve_record("dns", {"type": "answer", "queries": [{"rrname": "a"}], "answers": [{"rdata": "::1"}]})
        + eve_record("http", {"hostname": "a", "http_port": 81, "url": "http://[::1]:8/"})
    ).encode(),
}


@pytest.mark.parametrize("sample", SAMPLES)
@settings(max_examples=60)
@given(edits=st.lists(st.tuples(st.integers(0, 10**4), st.integers(0, 6), JUNK), min_size=1, max_size=4))
def test_damaged_side_logs(sample, edits, tmp_path_factory):
    data = bytearray(SAMPLES[sample])
    for place, length, junk in edits:
        data[(at := place * 7919 % len(data)) : at + length] = junk
    path = save(tmp_path_factory.getbasetemp() / "fuzzed.dns.log", bytes(data))
    with suppress(InputError):
        found = events_in(read_log(path, Reading(events=True), beside=True))
        assert all(name.isascii() and name.isprintable() for name in names(found))
