"""Logs as users get hold of them give the flows of the sensor's own log, or a refusal that says why."""

import gzip
import io
import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given as for_any
from hypothesis import settings
from hypothesis import strategies as st

from nidplug.errors import InputError
from nidplug.flows import joined
from nidplug.sources.follow.feed import Feed
from nidplug.sources.logs import blocks
from nidplug.sources.logs.file_kinds import kind_of_file
from nidplug.sources.logs.forms import parser_for
from nidplug.sources.logs.json_members import JsonMembers
from nidplug.sources.logs.read import read_logs
from nidplug.sources.logs.tables import from_pandas, table_flows
from nidplug.sources.reading import Reading
from tests.support import exports
from tests.support.exports import WRAPPERS, dated, flattened, given, ndjson, nested, renamed, sheet
from tests.support.logs import assert_same, csv, json_lines, lines, read, row, save, scan, tsv
from tests.support.side_logs import eve_record, flat, handshake, lookup, read_events, request, side_tsv
from tests.support.suricata import eve_flow

# Their payloads are what TCP with timestamps would carry, so an estimate is exact.
ROWS = [
    row(0, resp_bytes=4000, resp_ip_bytes=4476),
    row(1, src_port=36477, duration=1234.567, service="ssl,http"),
    *scan(2, start=2),
]
RECORDS = list(map(given, ROWS))
EVE = [json.loads(eve_flow(n, n, packets=(9, 9), size=(900, 8000))) for n in (1, 2)]


def changed(**spell):
    return [{k: spell[k](v) if k in spell and v is not None else v for k, v in item.items()} for item in ROWS]


def with_times(form):
    return sheet(changed(ts=lambda seconds: dated(seconds, form)))


def grouped(marks=",."):
    swap = str.maketrans(",.", marks)
    return [
        {k: f"{v:,}".translate(swap) if isinstance(v, int | float) else v for k, v in item.items()}
        for item in ROWS
    ]


def zat():
    frame = pd.DataFrame(ROWS)
    times = pd.to_datetime((frame.ts * 1000).round().astype(int), unit="ms")
    return frame.assign(ts=times, duration=pd.to_timedelta(frame.duration * 1000, unit="ms").dt.round("ms"))


def parquet(records):
    pd.DataFrame(records).to_parquet(file := io.BytesIO())
    return file.getvalue()


def each(change, write=ndjson):
    return write([change(item) for item in ROWS])


UWF = "id.orig_h=src_ip_zeek id.orig_p=src_port_zeek id.resp_h=dest_ip_zeek id.resp_p=dest_port_zeek"
TON_IOT = "id.orig_h=src_ip id.orig_p=src_port id.resp_h=dst_ip id.resp_p=dst_port orig_bytes=src_bytes "
TON_IOT += "resp_bytes=dst_bytes orig_pkts=src_pkts resp_pkts=dst_pkts orig_ip_bytes=src_ip_bytes "
TON_IOT += "resp_ip_bytes=dst_ip_bytes"
FORMS = {
    **{name: wrap(RECORDS) for name, wrap in WRAPPERS.items()},
    "Kafka's plugin": ndjson([{"dns": given(lookup())}, *({"conn": record} for record in RECORDS)]),
    "wrapped from the second line": json_lines(ROWS[:1]) + WRAPPERS["Security Onion"](RECORDS[1:]),
    "batches": ndjson({"count": 2, "data": RECORDS[at : at + 2]} for at in (0, 2)),
    "Graylog's answer": ndjson([{"messages": [{"message": {"message": json.dumps(r)}} for r in RECORDS]}]),
    "a list in each record": ndjson({"conn": r | {"notes": [{"message": "a"}] * 2}} for r in RECORDS),
    "CloudWatch": sheet([{"@timestamp": 5, "@message": json.dumps(record)} for record in RECORDS]),
    "Splunk's Parquet": parquet([{"_raw": json.dumps(record)} for record in RECORDS]),
    "nested id": each(nested),
    "nested id in Parquet": each(nested, parquet),
    "@timestamp": each(lambda item: renamed(item | {"ts": dated(item["ts"])}, "ts=@timestamp")),
    "Filebeat": each(lambda item: nested(exports.filebeat(item))),
    "Filebeat in hits": WRAPPERS["Elasticsearch hits"]([nested(exports.filebeat(item)) for item in ROWS]),
    "the fields of hits": each(lambda item: {"fields": {k: [v] for k, v in exports.filebeat(item).items()}}),
    "Filebeat from Kibana": each(exports.filebeat, sheet),
    "Filebeat in Parquet": each(lambda item: nested(exports.filebeat(item)), parquet),
    "Security Onion's fields": each(exports.security_onion, sheet),
    "Corelight's ECS": each(lambda item: nested(exports.corelight_ecs(item))),
    "Malcolm": each(exports.malcolm),
    "UWF-ZeekData": each(lambda item: renamed(item, UWF), sheet),
    "TON_IoT": each(lambda item: renamed(item, TON_IOT), sheet),
    "all text": each(lambda item: {key: "-" if value is None else str(value) for key, value in item.items()}),
    "a time as text": ndjson(changed(ts=str)),
    "services in a list": ndjson(changed(service=lambda text: text.split(","))),
    "services as Python prints them": sheet(changed(service=lambda text: text.split(","))),
    "services as numpy prints them": sheet(changed(service=lambda text: np.array(text.split(",")))),
    "services as PostgreSQL prints them": sheet(changed(service=lambda text: f"{{{text}}}")),
    "services on lines of their own": sheet(changed(service=lambda text: text.replace(",", "\n"))),
    "notes with line breaks": sheet([item | {"note": 'a\n\n"b", c', "more": "d\n"} for item in ROWS]),
    "ZAT's CSV": zat().to_csv(index=False),
    "pandas' JSON in ISO 8601": zat().to_json(orient="records", lines=True, date_format="iso"),
    "pandas' JSON in milliseconds": ndjson(
        changed(ts=lambda t: round(t * 1e3), duration=lambda d: round(d * 1e3))
    ),
    "Zeek's JSON in milliseconds": ndjson(changed(ts=lambda t: round(t * 1e3))),
    "a unit in the name": sheet(
        [renamed(item, "duration=duration_ms") for item in changed(duration=lambda d: d * 1e3)]
    ),
    "Zed's durations": ndjson(changed(duration={1.5: "1.5s", 1234.567: "20m34.567s"}.get)),
    "a space after each comma": csv(changed(service=lambda _: "ssl"), ", "),
    "thousands commas": sheet(grouped()),
    "thousands dots and decimal commas": sheet(grouped(".,"), delimiter=";"),
    "thousands spaces": sheet(grouped("\u202f,"), delimiter=";"),
    "three decimals": pd.DataFrame(ROWS)
    .astype({"id.resp_p": float, "id.orig_p": float})
    .to_csv(float_format="%.3f"),
    "decimal commas and dates": zat()
    .assign(duration=pd.DataFrame(ROWS).duration)
    .to_csv(sep=";", decimal=",", date_format="%F %T.%f"),
    "Kibana's dates": with_times("%b %d, %Y @ %H:%M:%S.%f"),
    "slash dates": with_times("%Y/%m/%d %H:%M:%S.%f"),
    "the month first": with_times("%m/%d/%y %I:%M:%S.%f %p"),
    "a browser's narrow space": with_times("%m/%d/%Y, %I:%M:%S.%f\u202f%p"),
    "Suricata's dates": with_times("%m/%d/%Y-%H:%M:%S.%f"),
    "the day first": with_times("%d/%m/%Y %H:%M:%S,%f"),
    "an offset": sheet(changed(ts=lambda t: dated(t - 12600, "%d-%b-%Y %H:%M:%S.%f -03:30"))),
}


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    return read(save(tmp_path_factory.mktemp("clean") / "conn.log", tsv(ROWS)))[0]


@pytest.mark.parametrize("form", FORMS)
def test_every_export_gives_the_sensors_flows(form, clean, tmp_path):
    flows, reading = read(save(tmp_path / "export", FORMS[form]))
    assert_same(flows, clean)
    assert not reading.skipped
    assert kind_of_file(tmp_path / "export") == "conn"


@pytest.mark.parametrize("write", [sheet, ndjson])
@pytest.mark.parametrize("mark", ["NA", "\\N", "NaN", "#N/A"])
def test_another_programs_unset_mark_is_no_service(mark, write, tmp_path):
    assert_same(*(read(save(tmp_path / "a", write([row(service=text)])))[0] for text in (mark, None)))


def test_comments_above_json_cost_only_their_lines(clean, tmp_path):
    flows, reading = read(save(tmp_path / "a", "# exported\n# today\n" + ndjson(RECORDS)))
    assert_same(flows, clean)
    assert reading.skipped == 2


@pytest.mark.parametrize("size", [50, 1000, 10**6])
def test_stray_quotes_cost_only_their_rows_among_cells_with_line_breaks(size):
    rows = [row(n, note="a\nb" if n < 20 else "") for n in range(40)]
    text = sheet(rows).replace(",C25,", ',"C25,').replace(",C30,", ',"C30,').encode()
    feed = Feed("a", reading := Reading())
    batches = [batch for at in range(0, len(text), size) for batch in feed.take(text[at : at + size])]
    assert joined([*batches, *feed.close()]).uids.to_pylist() == [
        f"C{n}" for n in range(40) if n not in (25, 30)
    ]
    assert reading.skipped == 2


def test_a_flow_with_no_start_is_named_for_it(tmp_path, warnings):
    record = EVE[0] | {"flow": given(EVE[0]["flow"] | {"start": None})}
    assert len(read(save(tmp_path / "a", ndjson([record, EVE[1]])))[0]) == 1
    assert warnings == [f"{tmp_path}/a:1: ts is unset, not a time"]


EVE_FORMS = {
    **{name: wrap(EVE) for name, wrap in WRAPPERS.items()},
    "Filebeat": ndjson(nested(exports.filebeat_eve(record)) for record in EVE),
    "Kibana": sheet(list(map(exports.filebeat_eve, EVE))),
    "Splunk's fields": sheet(list(map(flattened, EVE))),
    "all text": ndjson(nested({k: str(v) for k, v in flattened(record).items()}) for record in EVE),
    "no type at first": ndjson([given(EVE[0] | {"event_type": None}), EVE[1]]),
    "an empty type": ndjson([EVE[0] | {"event_type": ""}, EVE[1]]),
    "Parquet": parquet(EVE),
    "pandas' decimals for ids": pd.json_normalize([{"event_type": "stats"}, *EVE]).to_csv(),
}


@pytest.mark.parametrize("form", EVE_FORMS)
def test_every_export_of_eve_gives_its_flows(form, tmp_path):
    flows, reading = read(save(tmp_path / "export", EVE_FORMS[form]))
    assert_same(flows, read(save(tmp_path / "eve.json", ndjson(EVE)))[0])
    assert not reading.skipped


def test_a_vlan_may_be_a_number(tmp_path):
    assert_same(*(read(save(tmp_path / "eve.json", eve_flow(1, vlan=vlan)))[0] for vlan in (20, [20])))


SIDES = {"dns": [lookup(answers=("a.example", "192.0.2.1"))], "ssl": [handshake()], "http": [request()]}
SIDE_FORMS = {
    "Splunk": lambda rows, _: WRAPPERS["Splunk's CSV"](list(map(given, rows))),
    "Kafka": lambda rows, log: ndjson({log: given(item)} for item in rows),
    "Filebeat": lambda rows, log: ndjson(nested(exports.filebeat_side(item, log)) for item in rows),
    "Kibana": lambda rows, log: sheet([exports.filebeat_side(item, log) for item in rows]),
    "spaces": lambda rows, _: csv(flat(rows), "; "),
    "pandas": lambda rows, _: sheet(rows),
    "Kafka's, flattened": lambda rows, log: sheet([flattened({log: item}) for item in rows]),
    "Filebeat in Parquet": lambda rows, log: parquet([exports.filebeat_side(item, log) for item in rows]),
}


@pytest.mark.parametrize("form", SIDE_FORMS)
def test_side_logs_take_the_same_steps(form, tmp_path):
    for folder, write in (("zeek", side_tsv), ("export", SIDE_FORMS[form])):
        save(tmp_path / folder / "conn.log", tsv(ROWS))
        for log, rows in SIDES.items():
            assert kind_of_file(save(tmp_path / folder / f"{log}_export", write(rows, log))) == log
    (found, reading), (expected, _) = read_events(tmp_path / "export"), read_events(tmp_path / "zeek")
    assert (len(found), reading.skipped) == (3, 0)
    np.testing.assert_array_equal(found, expected)


def test_one_export_may_hold_several_logs(clean, tmp_path):
    rows = [exports.filebeat_side(lookup(), "dns"), *map(exports.filebeat, ROWS)]
    assert_same(read(path := save(tmp_path / "export", sheet(rows)))[0], clean)
    assert len(read_events(path)[0]) == 1


def test_one_export_may_hold_both_sensors_flows(tmp_path):
    records = [*map(exports.filebeat_eve, EVE), exports.filebeat(ROWS[0])]
    assert len(read(save(tmp_path / "export", ndjson(map(nested, records))))[0]) == 3


def test_a_renamed_duration_is_found_after_a_record_with_none(tmp_path):
    rows = [*scan(1), renamed(row(1, duration=250), "duration=duration_ms")]
    assert read(save(tmp_path / "export", json_lines(rows)))[0].records["duration"].tolist() == [0, 0.25]


def test_eves_lookups_are_read_under_filebeats_names(tmp_path):
    body = {"type": "answer", "rrname": "a.example", "rrtype": "A", "answers": [{"rdata": "192.0.2.1"}]}
    records = [json.loads(eve_record("dns", body)), *EVE]
    export = ndjson(nested(exports.filebeat_eve(record)) for record in records)
    found, expected = (read_events(save(tmp_path / "log", text))[0] for text in (export, ndjson(records)))
    assert len(found) == 1
    np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize(
    "frame",
    [
        pd.DataFrame(map(exports.filebeat, ROWS)),
        pd.DataFrame(map(nested, ROWS)),
        pd.DataFrame({"_raw": map(json.dumps, RECORDS)}),
        pd.DataFrame(grouped()),
    ],
    ids=["ECS", "nested", "Splunk", "text"],
)
def test_the_apis_tables_take_the_same_steps(frame, clean):
    assert_same(joined(list(table_flows(from_pandas(frame, None), "the table", Reading()))), clean)


@pytest.mark.parametrize("write", [tsv, json_lines, parquet])
def test_a_row_with_no_uid_is_named_for_its_ends(write, clean, tmp_path):
    flows, _ = read(
        save(tmp_path / "a", write([{k: v for k, v in item.items() if k != "uid"} for item in ROWS]))
    )
    assert len(set(flows.uids.to_pylist())) == len(ROWS)
    assert_same(type(flows)(flows.records, clean.uids), clean)


@pytest.mark.parametrize("records", [RECORDS[:2], EVE], ids=["Zeek", "EVE"])
def test_labels_may_start_on_any_line(records, tmp_path):
    path = save(tmp_path / "a", ndjson([records[0], records[1] | {"Label": "Scan"}]))
    assert joined(list(read_logs([path], Reading(details=True)))).table["label"].to_pylist() == [None, "Scan"]


@pytest.mark.parametrize("write", [tsv, csv])
def test_a_port_of_40_point_000_is_never_taken_for_40(write, tmp_path, warnings):
    settled = [row(0, src_port="40.000"), row(1, src_port="36.477")]
    assert read(save(tmp_path / "a", write(settled)))[0].records["src_port"].tolist() == [40000, 36477]
    with pytest.raises(InputError):
        read(save(tmp_path / "a", write(settled[:1])))
    assert "id.orig_p is '40.000': nothing shows whether" in warnings[0]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("StartTime,Dur,Proto,SrcAddr,Sport,DstAddr,Dport,State,TotPkts\n", "Argus's.*zeek -C -r"),
        (json.dumps(ROWS[0], indent=2), "pretty-printed.*jq -c"),
        (tsv(ROWS).expandtabs(), "tabs were turned to spaces"),
        (csv(ROWS, "\t").expandtabs(), "tabs were turned to spaces"),
        ("".join(f"Nov 14 22:13:20 tap zeek: {lines([item], '#011')}" for item in ROWS), "no header"),
        (ndjson({"message": lines([item])} for item in ROWS), "TSV rows inside"),
        (ndjson({"text": json.dumps(record)} for record in RECORDS), r"""jq -cr '.\["text"\]'"""),
        (ndjson(map(json.dumps, RECORDS)), r"wrapper.*jq -cr \. FILE"),
        *(
            (pd.DataFrame(ROWS).to_json(orient=way), "one JSON object")
            for way in ("columns", "index", "split")
        ),
        (parquet(pd.DataFrame(ROWS).astype({"ts": "float32"})), "32-bit floats"),
        (gzip.compress(parquet(ROWS)), "an archive"),
        (csv([row(ts=46023.375)]), "count of days"),
        (csv([row(ts="03/04/2026 09:00:00")]), "day and the month can't be told apart"),
        (sheet([exports.filebeat(row()) | {"event.duration": 1500.5}]), "not the nanoseconds"),
        (csv([row(n, duration=10**9 + n) for n in range(9)]), "too large to be seconds"),
        (
            ndjson([{"source": {"ip": "::1"}, "suricata": {"eve": {"event_type": "flow"}}}]),
            "without their counts",
        ),
    ],
    ids=lambda value: value if len(value) < 42 else "",
)
def test_what_is_foreign_or_ambiguous_is_refused_by_its_name(content, words, tmp_path):
    with pytest.raises(InputError, match=words):
        read(save(tmp_path / "file", content))


@pytest.mark.parametrize(
    ("wrapper", "line"), [("Security Onion", 301), ("syslog", 301), ("Splunk's CSV", 602)]
)
def test_a_bad_record_is_named_by_its_line_in_the_export(wrapper, line, tmp_path, monkeypatch, warnings):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 1000)
    records = [given(row(n, port="http" if n == 300 else 80)) for n in range(400)]
    assert len(read(save(tmp_path / "a", WRAPPERS[wrapper](records)))[0]) == 399
    assert warnings == [f"{tmp_path}/a:{line}: id.resp_p is 'http', not a number"]


def test_a_followed_export_goes_on_from_its_header():
    header, _, rows = WRAPPERS["Splunk's CSV"](RECORDS).replace("\r", "").encode().partition(b"\n")
    first = parser_for(block := blocks.Block.of(header + b"\n", 1), "a", Reading())
    assert not list(first.feed(block))
    second = parser_for(block := blocks.Block.of(rows, 2), "a", Reading())
    second.read_header(*first.header, 1)
    assert sum(map(len, second.feed(block))) == len(ROWS)


def test_text_from_the_network_cannot_pass_for_a_wrapped_record(tmp_path):
    forged = json.dumps(given(row(99)))
    others = [given(request(message=forged)), nested(exports.filebeat_side(request(uri=forged), "http"))]
    flows, _ = read(save(tmp_path / "a", WRAPPERS["Elasticsearch hits"]([*others, *RECORDS])))
    assert "C99" not in flows.uids.to_pylist()


TEXT = st.text(st.characters(max_codepoint=0xD7FF), max_size=8)
OBJECTS = st.recursive(
    TEXT, lambda inner: st.dictionaries(st.text("abc", min_size=1, max_size=2), inner), max_leaves=8
)


@settings(max_examples=60)
@for_any(st.lists(st.dictionaries(st.sampled_from("xy"), OBJECTS), min_size=1, max_size=4), st.booleans())
def test_members_are_those_that_python_reads(records, escaped):
    texts = [json.dumps(record, ensure_ascii=escaped).encode() for record in records]
    members = JsonMembers(pa.array([*texts, *(text[:-1] for text in texts)]))
    assert members.sound.tolist() == [True] * len(texts) + [False] * len(texts)
    columns = {
        name: members.column(at).cast(pa.string()).to_pylist() for at, name in enumerate(members.names)
    }
    found = [given({name: column[at] for name, column in columns.items()}) for at in range(len(records))]
    assert found == list(map(flattened, records))


@pytest.mark.parametrize("form", [csv, json_lines])
def test_a_date_without_its_marks_is_not_taken_for_milliseconds(form, tmp_path, caplog):
    flows, reading = read(save(tmp_path / "conn", form([row(0), row(1, ts=20260131090000), row(2)])))
    assert (flows.uids.to_pylist(), reading.skipped) == (["C0", "C2"], 1)
    assert "not a time" in caplog.text
