"""Exports and folders that reorder or repeat a sensor's rows."""

import gzip
import json
import random
import subprocess

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest
from hypothesis import given
from hypothesis import strategies as st

import nidplug
from nidplug.errors import OutputError
from nidplug.sources import looks, order
from nidplug.sources.follow.feed import Feed
from nidplug.sources.follow.site import SiteFollower
from nidplug.sources.logs import blocks
from nidplug.sources.logs.read import find_logs, read_logs
from nidplug.sources.reading import Notes, Reading
from tests.support.logs import FIELDS, assert_same, csv, json_lines, read, row, save, scan, tsv
from tests.support.program import NIDPLUG, alerts_in, cli
from tests.support.side_logs import lookup, side_tsv, tagged_json, tunnel
from tests.support.suricata import eve_flow

ROWS = [row(n, src_port=30000 + n) for n in range(40)]
UIDS = [item["uid"] for item in ROWS]
ATTACKED = ROWS + scan(200, start=50, uid="S", src="10.0.0.7", dst="10.0.0.8")


def parquet(rows):
    sink = pa.BufferOutputStream()
    pyarrow.parquet.write_table(pa.Table.from_pylist(rows), sink, row_group_size=300)
    return sink.getvalue().to_pybytes()


def batches_of(*paths, reading):
    return list(read_logs(find_logs(paths, reading.events), reading))


def uids_of(batches):
    return [uid for batch in batches for uid in batch.uids.to_pylist()]


@pytest.fixture
def small_buffers(monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 1000)
    monkeypatch.setattr(order, "_MOST_HELD_BYTES", 1000)


@pytest.mark.parametrize("form", [tsv, csv, json_lines, parquet])
def test_a_newest_first_export_is_read_oldest_first(form, tmp_path, warnings, small_buffers):
    rows = [row(n, duration=n * 7 % 50 + 0.5) for n in range(2500)]
    forwards, _ = read(save(tmp_path / "forwards", form(rows)))
    assert warnings == []
    assert_same(read(save(tmp_path / "backwards", form(rows[::-1])))[0], forwards)
    assert ["newest first" in line for line in warnings] == [True]


def test_eve_is_turned_round_too(tmp_path):
    records = [eve_flow(n, start=n * 2 - n % 7, written=100 + n * 2) for n in range(1, 200)]
    forwards, backwards = (
        read(save(tmp_path / "eve.json", "".join(some))) for some in (records, records[::-1])
    )
    assert_same(forwards[0], backwards[0])


@given(st.lists(st.tuples(st.floats(0, 60), st.floats(0, 5000)), max_size=50))
def test_a_log_in_the_order_of_its_ends_is_never_turned(steps):
    gaps, durations = np.array(steps).reshape(-1, 2).T
    assert not order.is_newest_first(np.array([np.cumsum(gaps) - durations, np.cumsum(gaps)]))


def test_a_sensors_loose_order_is_known_backwards():
    times = np.tile(np.arange(2000) + 60.0 * (np.random.default_rng(0).random(2000) < 0.2), (2, 1))
    assert (order.is_newest_first(times), order.is_newest_first(times[:, ::-1])) == (False, True)


def test_a_log_that_only_starts_backwards_stays_as_it_is(tmp_path, warnings, small_buffers):
    rows = [row(n) for n in (*range(1500, 0, -1), *range(1501, 5000))]
    assert read(save(tmp_path / "conn.log", tsv(rows)))[0].uids.to_pylist() == [item["uid"] for item in rows]
    assert warnings == []


def test_no_room_to_turn_an_export_is_a_clear_error(tmp_path, monkeypatch, small_buffers):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "absent"))
    with pytest.raises(OutputError, match="Set TMPDIR"):
        read(save(tmp_path / "conn.log", tsv(ROWS[::-1])))


def test_files_and_side_logs_newest_first_give_the_same_alerts_and_one_warning(tmp_path):
    results = []
    for name, step in (("forwards", 1), ("backwards", -1)):
        rows = ATTACKED[::step]
        for page in range(3):
            save(tmp_path / name / f"conn.{page}.csv", csv(rows[page * 80 :][:80]))
        save(tmp_path / name / "dns.log", side_tsv(tunnel()[::step], "dns"))
        out = tmp_path / f"{name}-out"
        done = cli("score", tmp_path / name, "--out", out, "--scores", tmp_path / "scores.csv")
        assert (done.exit_code, done.stderr.count("newest first")) == (0, step < 0)
        results.append((alerts_in(out), (tmp_path / "scores.csv").read_text()))
    assert results[0] == results[1]
    assert (len(results[0][0]), results[0][1].count("\n")) == (2, 1 + len(ATTACKED))


def test_a_mixed_stream_on_standard_input_is_turned_round():
    text = tagged_json(ROWS[::-1], "conn") + tagged_json([lookup(n) for n in range(9, 0, -1)], "dns")
    command = [*NIDPLUG, "score", "-", "--scores", "/dev/stdout"]
    done = subprocess.run(command, input=text, capture_output=True, text=True, check=True)
    assert [line.split(",")[0] for line in done.stdout.splitlines()[1:41]] == UIDS
    assert done.stderr.count("standard input is newest first") == 1


def test_the_api_answers_in_the_tables_order(warnings):
    model = nidplug.load(engine="cpu")
    forwards, backwards = (model.score(pa.Table.from_pylist(ATTACKED[::step])) for step in (1, -1))
    assert forwards.alerts == backwards.alerts != []
    assert forwards.scores.tolist() == backwards.scores[::-1].tolist()
    assert forwards.labels.tolist() == backwards.labels[::-1].tolist()
    assert ["newest first" in line for line in warnings] == [True]


def test_a_followed_export_is_warned_of():
    feed = Feed("export", notes := Notes())
    assert uids_of(feed.take(tsv(ROWS[::-1]).encode())) == UIDS[::-1]
    assert "Use `score`" in notes.warned["order"]


def test_the_overlapping_logs_of_two_workers_keep_their_order(tmp_path, warnings):
    logs = save(tmp_path / "a.log", tsv(ROWS[1::2])), save(tmp_path / "b.log", tsv(ROWS[::2]))
    assert (uids_of(batches_of(*logs, reading=Reading())), warnings) == (UIDS[1::2] + UIDS[::2], [])


def look(seconds, uid="L"):
    return row(uid=uid, duration=seconds, conn_state="S1")


@pytest.mark.parametrize("form", [tsv, tagged_json, lambda rows, _: json_lines(rows)])
@pytest.mark.parametrize("seed", range(3))
def test_looks_come_at_their_times_and_never_after_the_final_row(form, seed, tmp_path):
    logs = [
        save(tmp_path / "conn.log", form([*ROWS[:30], row(uid="L", duration=31.0), *ROWS[30:]], "conn")),
        save(tmp_path / "conn_long.log", form([look(10.0), look(99.0, "open")], "conn_long")),
        save(tmp_path / "open_conn.log", form([look(20.0), look(90.0)], "open_conn")),
    ]
    random.Random(seed).shuffle(logs)
    batches = batches_of(*logs, reading=Reading(events=True))
    assert uids_of(batches) == [*UIDS[:9], "L", *UIDS[9:19], "L", *UIDS[19:30], "L", "L", *UIDS[30:], "open"]
    interim = np.concatenate([batch.records["interim"] for batch in batches])
    assert np.flatnonzero(interim).tolist() == [9, 20, 32, 44]
    assert "41 flows" in cli("score", *logs).stderr


def test_looks_in_another_log_are_passed_over_and_counted(tmp_path):
    flows, reading = read(
        save(tmp_path / "all.log", tsv(ROWS) + tsv([look(9.0)], "open_conn") + tsv([row(41)]))
    )
    assert (len(flows), reading.other_records) == (41, 1)


def test_too_many_looks_are_named(tmp_path, monkeypatch, warnings):
    monkeypatch.setattr(looks, "MOST_LOOKS", 2)
    flows, _ = read(save(tmp_path / "conn_long.log", tsv([look(n) for n in (1, 2, 3)], "conn_long")))
    assert (len(flows), flows.finished) == (2, 0)
    assert "first 2 of 3" in warnings[0]


def test_malcolms_names_are_logs(tmp_path):
    save(tmp_path / "conn(site,pcap,1700000000).log", tsv(ROWS[:20]))
    save(tmp_path / "conn.log", tsv(ROWS[20:]))
    save(tmp_path / "dns(site,pcap,1700000000).log", side_tsv([lookup()], "dns"))
    assert uids_of(batches_of(tmp_path, reading=(reading := Reading(events=True)))) == UIDS
    assert "dns" not in reading.lacking


def test_copies_are_left_out_by_name_and_labels_are_kept_for_who_reads_them(tmp_path, warnings):
    save(tmp_path / "conn.log", tsv(ROWS))
    save(tmp_path / "conn.log.labeled", tsv([item | {"label": "Benign"} for item in ROWS]))
    save(tmp_path / "conn.log.gz", gzip.compress(tsv(ROWS).encode()))
    save(tmp_path / "conn.json", json_lines([row(99)]))
    assert sorted(uids_of(batches_of(tmp_path, reading=Reading()))) == sorted([*UIDS, "C99"])
    assert [line.split("/")[-1] for line in warnings if "copy" in line] == [
        f"conn.log.{ending} is left out, as a copy of conn.log" for ending in ("gz", "labeled")
    ]
    labelled = batches_of(tmp_path, reading=Reading(details=True))
    assert {(len(flows), "label" in flows.table.column_names) for flows in labelled} == {
        (40, True),
        (1, True),
    }


def test_a_labelled_copy_is_not_followed(tmp_path, warnings):
    save(tmp_path / "conn.log", tsv(ROWS))
    save(tmp_path / "conn.log.labeled", tsv([item | {"label": "Benign"} for item in ROWS]))
    follower = SiteFollower(tmp_path, Reading())
    assert [uid for _ in range(2) for batches in follower.poll() for uid in uids_of(batches)] == UIDS
    follower.close()
    assert ["left out" in line for line in warnings] == [True]


@pytest.mark.parametrize("eve_at", [0, 1, 40])
@pytest.mark.parametrize("details", [False, True])
def test_both_sensors_in_one_stream_give_all_their_flows(eve_at, details, tmp_path, warnings):
    lines = json_lines(ROWS).splitlines(keepends=True)
    lines.insert(eve_at, eve_flow(7, start=20.0))
    text = "".join(lines) + json.dumps(FIELDS | {"proto": "odd"}) + "\n"
    uids = uids_of(batches_of(save(tmp_path / "both.json", text), reading=Reading(details, events=True)))
    assert sorted(uids) == sorted([*UIDS, "7"])
    assert details or 15 < uids.index("7") < 25
    assert ["both.json:42: proto" in line for line in warnings] == [True]
    feed = Feed("both", Notes(events=True))
    followed = [batch for line in lines for batch in feed.take(line.encode())]
    assert sorted(uids_of([*followed, *feed.close()])) == sorted(uids)
