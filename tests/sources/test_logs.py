import gzip
import io
import json
from datetime import UTC, datetime

import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nidplug.base.addresses import from_pair
from nidplug.errors import InputError
from nidplug.flows import ICMP6, STATES, TCP, TLS
from nidplug.sources.logs import blocks
from tests.support.logs import assert_same, csv, json_lines, lines, public_data, read, row, save, scan, tsv
from tests.support.suricata import eve_flow

ROWS = [
    row(0, local_orig=True, local_resp=False),
    row(
        1,
        src="2001:db8::1",
        dst="ff02::1",
        proto="icmp",
        src_port=128,
        port=129,
        service=None,
        conn_state="OTH",
    ),
    *scan(3, start=5),
    row(9, proto="unknown_transport", port=0, src_port=0),
]


def retimed(spell):
    return [item | {"ts": spell(datetime.fromtimestamp(item["ts"], UTC))} for item in ROWS]


def renamed(rename):
    return [{rename(key): value for key, value in item.items()} for item in ROWS]


def zstd(text):
    with pa.CompressedOutputStream(sink := pa.BufferOutputStream(), "zstd") as stream:
        stream.write(text.encode())
    return sink.getvalue().to_pybytes()


def parquet(frame):
    frame.to_parquet(file := io.BytesIO())
    return file.getvalue()


FORMS = {
    "json": json_lines(ROWS),
    "json with nulls": "".join(json.dumps(item) + "\n" for item in ROWS),
    "json in milliseconds": json_lines(retimed(lambda t: round(t.timestamp() * 1000))),
    "json in ISO 8601": json_lines(retimed(lambda t: t.isoformat().replace("+00:00", "Z"))),
    "json with underscores": json_lines(renamed(lambda key: key.replace(".", "_"))),
    "json of changing spelling": json_lines(ROWS[:2] + renamed(lambda key: key.replace(".", "_"))[2:]),
    "json among other logs": "".join(
        json_lines(
            [{"_path": "dns", "service": ["x"]}, {"_path": "conn"} | item, {"_path": "open_conn"} | item]
        )
        for item in ROWS
    ),
    "json with a BOM and blank lines": "\ufeff" + json_lines(ROWS).replace("\n", "\r\n\r\n"),
    "csv": csv(ROWS),
    "csv joined with cat": "\ufeff" + csv(ROWS[:2]) + "\ufeff" + csv(ROWS[2:]),
    "csv from pandas": pd.DataFrame(ROWS).to_csv(),
    "csv all in quotes": pd.DataFrame(ROWS).to_csv(quoting=1, index=False),
    "csv with dates": csv(retimed(lambda t: str(t)[:-6])),
    "pipes": csv(ROWS, "|"),
    "a spreadsheet's": "\ufeffExport of Monday;;\r\n;;\r\n"
    + csv(ROWS, ";").replace("\n", "\r\n")
    + ";" * 18
    + "\r\n",
    "decimal commas": pd.DataFrame(ROWS).to_csv(sep=";", decimal=",", index=False),
    "upper case": csv(renamed(str.upper)),
    "no last newline": tsv(ROWS)[:-1],
    "other column order": tsv([dict(reversed(item.items())) | {"extra": "#x"} for item in ROWS]),
    "a new header in mid-file": tsv(ROWS[:2])
    + "#close\tx\n"
    + tsv([{"node": "w1"} | item for item in ROWS[2:]]),
    "joined with another log": tsv(ROWS[:2]) + tsv([{"ts": 1, "query": "x"}], "dns") + tsv(ROWS[2:]),
    "other marks": tsv(ROWS)
    .replace("\t-", "\tNA")
    .replace("#path", "#unset_field\tNA\n#path")
    .replace("\t", "|")
    .replace("x09", "x7c"),
    "three spaces": tsv([item | {"tail   label": "-   Benign"} for item in ROWS]),
    "gzip of two members": gzip.compress(tsv(ROWS[:2]).encode()) + gzip.compress(lines(ROWS[2:]).encode()),
    "double-spaced": tsv(ROWS).replace("\n", "\n\n"),
    "after copytruncate": "\0" * 2_000_000 + json_lines(ROWS),
    "under a long title": "x" * 200_000 + "\n" + csv(ROWS),
    "zstd": zstd(tsv(ROWS)),
    "parquet": parquet(pd.DataFrame(ROWS)),
    "parquet of text": parquet(pd.read_csv(io.StringIO(csv(ROWS)), dtype=str)),
}


@pytest.fixture
def clean(tmp_path):
    return read(save(tmp_path / "clean.log", tsv(ROWS)))[0]


def test_each_field_means_what_zeek_meant(clean):
    first, second = clean.records[:2]
    assert (str(from_pair(first["src"])), first["src_port"], str(from_pair(first["dst"]))) == (
        "10.0.0.1",
        40000,
        "192.0.2.1",
    )
    assert (first["ts"], first["duration"], first["resp_bytes"], first["resp_ip_bytes"]) == (
        1700000000.25,
        1.5,
        4000,
        4476,
    )
    assert (first["proto"], STATES[first["state"]], first["service"]) == (TCP, "SF", TLS)
    assert (first["local_orig"], first["local_resp"], second["local_orig"]) == (1, 0, -1)
    assert (str(from_pair(second["dst"])), second["proto"]) == ("ff02::1", ICMP6)


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_flows(form, clean, tmp_path):
    flows, reading = read(save(tmp_path / "log", FORMS[form]))
    assert_same(flows, clean)
    assert not reading.skipped


@pytest.mark.parametrize(("write", "line"), [(tsv, 7), (csv, 5), (json_lines, 4)])
@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"src": "10.0.0.256"}, "id.orig_h"),
        ({"dst": None}, "id.resp_h"),
        ({"port": 70000}, "id.resp_p"),
        ({"duration": -1}, "duration"),
        ({"orig_pkts": "many"}, "orig_pkts"),
        ({"orig_bytes": -5}, "orig_bytes"),
        ({"ts": 1e300}, "ts"),
        ({"conn_state": "\x1b[2J"}, "conn_state"),
        ({"uid": "C" * 65}, "uid"),
    ],
)
def test_a_bad_row_is_named_and_the_rest_is_read(write, line, change, named, tmp_path, warnings):
    rows = [row(n, **change) if n == 3 else row(n) for n in range(8)]
    flows, reading = read(save(tmp_path / "conn.log", write(rows)))
    assert (flows.uids.to_pylist(), reading.skipped) == ([f"C{n}" for n in range(8) if n != 3], 1)
    [said] = warnings
    assert f"conn.log:{line}: " in said
    assert named in said


@given(
    st.sampled_from([tsv, csv, json_lines]),
    st.lists(st.tuples(st.integers(2, 30), st.binary(min_size=1, max_size=40))),
)
def test_junk_lines_never_cost_a_good_row(tmp_path_factory, write, junk):
    text = write([row(n) for n in range(30)]).encode().split(b"\n")[:-1]
    for at, line in junk:
        text.insert(at + 3, b"x" + line.replace(b"\n", b""))
    flows, reading = read(
        save(tmp_path_factory.getbasetemp() / "junk.log", b"\n".join(text).replace(b"\0", b"0") + b"\n")
    )
    assert (flows.uids.to_pylist(), reading.skipped) == ([f"C{n}" for n in range(30)], len(junk))


def test_line_numbers_hold_across_blocks_and_overlong_lines(tmp_path, monkeypatch, warnings):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 1000)
    text = tsv([row(n) for n in range(2000)]) + "x" * 3_000_000 + "\n" + lines([row(1), row(2, port=-1)])
    assert len(read(save(tmp_path / "a", text))[0]) == 2001
    assert [said.split(": ")[0] for said in warnings] == [f"{tmp_path}/a:2004", f"{tmp_path}/a:2006"]


def test_deep_json_is_one_bad_row(tmp_path, warnings):
    deep = '{"conn_state": ' + "[" * 100_000 + "]" * 100_000 + "}\n"
    assert len(read(save(tmp_path / "a", json_lines([row(0)]) + deep + json_lines([row(1)])))[0]) == 2
    assert "a:2: the record is nested more than 100 deep" in warnings[0]


def test_a_truncated_gzip_gives_its_whole_rows_and_says_so(tmp_path, warnings):
    whole = gzip.compress(tsv([row(n, orig_bytes=n * 7919) for n in range(20_000)]).encode())
    cut = whole[: len(whole) // 2]
    readable = gzip.zlib.decompressobj(31).decompress(cut).count(b"\n") - 3
    flows, reading = read(save(tmp_path / "a.gz", cut))
    assert (len(flows), reading.skipped) == (readable, 1)
    assert "cut short" in warnings[0]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (tsv([{"ts": 1, "uid": "C", "query": "example.org"}], "dns"), "Zeek's dns log"),
        (json_lines([{"ts": 1, "query": "example.org"}]), "another of Zeek's logs"),
        (b"\xd4\xc3\xb2\xa1" + bytes(20), "zeek -C -r"),
        (lines(ROWS), "no header"),
        ("Dear diary\n", "no header"),
        (tsv(ROWS).encode("utf-16"), "UTF-16"),
        (tsv(ROWS).replace("\n", "\r"), "carriage return"),
        (json.dumps(ROWS), "JSON array"),
        (tsv([{k: v for k, v in ROWS[0].items() if k != "resp_pkts"}]), "lacks resp_pkts"),
        (csv([row(n, ts="1.7E+09") for n in range(3)]), "none of its rows"),
        (tsv([row(n, src="nobody") for n in range(5000)]), "gave up"),
        (json_lines([row(resp_pkts=None)]), "none of its rows"),
        (b"PAR1 and no more", "damaged Parquet"),
    ],
    ids=lambda value: value if len(value) < 25 else "",
)
def test_another_kind_of_file_is_refused_with_what_it_is(content, words, tmp_path):
    with pytest.raises(InputError, match=words):
        read(save(tmp_path / "file", content))


@pytest.mark.parametrize("content", ["", "\n", tsv([]), gzip.compress(b"", mtime=0)])
def test_a_log_with_no_rows_is_fine(content, tmp_path):
    flows, reading = read(save(tmp_path / "conn.log", content))
    assert (len(flows), reading.skipped) == (0, 0)


def test_an_archive_is_read_in_time_order_and_only_its_conn_logs(tmp_path):
    names = ["2026-01-31/conn.23:00:00-00:00:00.log.gz", "2026-02-01/conn.00:00:00-01:00:00.log"]
    names += [
        "2026-02-01/conn.01:00:00-02:00:00.log",
        "../spool/conn.log.10",
        "../spool/conn.log.2",
        "../spool/conn.log",
    ]
    for number, name in enumerate(names):
        save(tmp_path / "logs" / name, tsv([row(number)]))
    for name in (
        "conn-summary.00:00:00-01:00:00.log",
        "open_conn.00:00:00-01:00:00.log",
        "dns.log",
        "nidplug.log",
    ):
        save(tmp_path / "logs/2026-02-01" / name, tsv([row(99)]))
    (tmp_path / "logs/current").symlink_to(tmp_path / "spool")
    assert read(tmp_path / "logs")[0].uids.to_pylist() == [f"C{n}" for n in range(6)]


PUBLIC = {
    "labelled/iot23-malware-34-1*": 23145,
    "labelled/iot23-malware-42-1*": 4426,
    "labelled/*20-1*": 3209,
    "labelled/*pot-4-1*": 452,
    "labelled/*pot-5-1*": 1374,
    "labelled/sme11-ubuntu*": 8084,
    "labelled/sme11-remcos*": 766,
    "labelled/ctu-normal*": 21359,
    "logs/rotated-cloud-host": 31367,
    "logs/rotated-small-lan": 7550,
    "logs/bro2*": 360,
    "logs/zat*": 50,
    "logs/json-streaming*": 19,
    "logs/otrf*": 613,
    "logs/slips*": 576,
    "logs/simda*": 992,
    "eve/slips-2021*": 3512,
    "eve/slips-test7*": 333,
}


@pytest.mark.parametrize("pattern", PUBLIC)
def test_public_logs_give_all_their_flows(pattern):
    results = [read(path) for path in public_data().glob(pattern)]
    assert sum(len(flows) for flows, _ in results) == PUBLIC[pattern]
    assert not any(reading.skipped for _, reading in results)


def test_a_value_from_the_network_cannot_pass_for_another_sensors_key(tmp_path):
    zeek = json_lines([{"ts": 1, "query": "event_type"}]) * 3000 + json_lines(ROWS)
    suricata = eve_flow(1, event_type="dns", dns={"rrname": "conn_state"}) + eve_flow(2)
    assert [len(read(save(tmp_path / "log", text))[0]) for text in (zeek, suricata)] == [len(ROWS), 1]


def test_a_spreadsheets_error_is_a_bad_row_not_a_comment(tmp_path):
    flows, reading = read(save(tmp_path / "a.csv", csv([row(0), row(1, ts="#DIV/0!"), row(2)])))
    assert (len(flows), reading.skipped) == (2, 1)


def test_a_folder_gives_each_log_once(tmp_path):
    save(tmp_path / "old/conn.log", tsv([row(0)]))
    save(tmp_path / "old/conn.log.gz", gzip.compress(tsv([row(0)]).encode()))
    save(tmp_path / "logs/2/conn.log", tsv([row(1)]))
    for name, target in (("1", "old"), ("3", "old"), ("loop", "logs")):
        (tmp_path / "logs" / name).symlink_to(tmp_path / target)
    assert read(tmp_path / "logs")[0].uids.to_pylist() == ["C0", "C1"]
