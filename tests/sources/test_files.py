"""Compressed files, files that are no logs, and folders of exports."""

import bz2
import gzip
import io
import logging
import lzma
import random
import tarfile
import zipfile

import pandas as pd
import pytest

from nidplug.errors import InputError
from nidplug.sources.follow.site import SiteFollower
from nidplug.sources.logs import file_kinds, other_kinds, repeats
from nidplug.sources.logs.read import find_logs, read_logs
from nidplug.sources.reading import Reading
from tests.support.logs import csv, json_lines, lines, read, row, save, scan, tsv
from tests.support.program import cli
from tests.support.side_logs import lookup, side_tsv, tagged_json

ROWS = [row(n, src_port=30000 + n) for n in range(40)]
UIDS = [item["uid"] for item in ROWS]
TEXT = tsv(ROWS).encode()
PACKERS = pytest.mark.parametrize("pack", [bz2.compress, lzma.compress], ids=["bz2", "xz"])


def uids_in(path):
    return read(path)[0].uids.to_pylist()


@PACKERS
def test_every_stream_of_a_file_is_read(pack, tmp_path):
    content = pack(tsv(ROWS[:9]).encode()) + bytes(8) + pack(lines(ROWS[9:]).encode()) + bytes(4)
    flows, reading = read(save(tmp_path / "log", content))
    assert (flows.uids.to_pylist(), reading.skipped) == (UIDS, 0)


@PACKERS
@pytest.mark.parametrize(
    ("kept", "words"), [(slice(30), "ends in mid-stream"), (slice(2, None), "is damaged")]
)
def test_a_bad_later_stream_is_named_and_the_rows_before_are_read(pack, kept, words, tmp_path, warnings):
    assert uids_in(save(tmp_path / "log", pack(TEXT) + pack(TEXT)[kept])) == UIDS
    assert [words in line for line in warnings] == [True]


def archive(kind):
    file = io.BytesIO()
    if kind == "zip":
        with zipfile.ZipFile(file, "w") as packed:
            packed.writestr("conn.log", TEXT)
    else:
        with tarfile.open(fileobj=file, mode=kind) as packed:
            packed.addfile(tarfile.TarInfo("conn.log"))
    return file.getvalue()


REFUSED = {
    "zip": (archive("zip"), "unzip"),
    "tar": (archive("w"), "tar -xf"),
    "tar.xz": (archive("w:xz"), "tar -xf"),
    "UTF-16 with no mark": (tsv(ROWS).encode("utf-16-be"), "UTF-16"),
    "UTF-32": (tsv(ROWS).encode("utf-32"), "UTF-32"),
    "twice": (gzip.compress(gzip.compress(TEXT)), "compressed twice"),
    "a few zeros": (bytes(999), "nothing but zero bytes"),
    "zeros": (bytes(300_000), "of zero bytes, so it is not a log"),
    "packed zeros": (bz2.compress(bytes(300_000)), "of zero bytes, so it is not a log"),
    "bad gzip": (b"\x1f\x8bdamaged" * 9, "its compressed data is damaged$"),
    "bad zstd": (b"\x28\xb5\x2f\xfd" + b"\xff" * 99, "its compressed data is damaged$"),
}


@pytest.mark.parametrize("kind", REFUSED)
def test_what_is_no_log_gets_its_true_name(kind, tmp_path, monkeypatch):
    monkeypatch.setattr(other_kinds, "MOST_ZEROS", 100_000)
    with pytest.raises(InputError, match=REFUSED[kind][1]):
        read(save(tmp_path / "conn.log", REFUSED[kind][0]))


def test_a_hole_of_any_size_may_come_before_the_text(tmp_path):
    with (tmp_path / "conn.log").open("wb") as file:
        file.seek(200_000_001)
        file.write(TEXT)
    assert uids_in(tmp_path / "conn.log") == UIDS


def test_exports_are_known_by_content_and_read_in_time_order(tmp_path, caplog):
    caplog.set_level(logging.INFO, "nidplug")
    save(tmp_path / "export-10.csv", csv(ROWS[30:]))
    save(tmp_path / "export-2", lzma.compress(tsv(ROWS[20:30]).encode()))
    pd.DataFrame(ROWS[:10]).to_parquet(tmp_path / "part-0000.parquet")
    save(
        tmp_path / "zeek.ndjson",
        tagged_json([{"name": "x"}] * 99, "weird") + tagged_json(ROWS[10:20], "conn"),
    )
    named = save(tmp_path / "lookups.json", json_lines([lookup()]))
    save(tmp_path / "extract_files/extract-1", tsv([row(99)]))
    save(tmp_path / "README", "Monday's logs\n")
    for n in range(9):
        save(tmp_path / f"package{n}.log", tsv([{"ts": 1}], f"package{n}"))
    for inputs in ([tmp_path], [named, tmp_path / "export-10.csv"]):
        batches = list(read_logs(find_logs(inputs, True), reading := Reading(events=True)))
        assert (reading.skipped, "dns" in reading.lacking) == (0, False)
    assert uids_in(tmp_path) == UIDS
    assert sum(map(len, batches)) == 10
    assert caplog.messages[0].endswith(
        "left out 10 files. 1 not known as a log (name one to see why): README; 9 of the sensor's other logs: "
        "package0, package1, package2, package3, package4 and 4 more"
    )


@pytest.mark.parametrize("seed", range(4))
def test_copies_and_overlapping_exports_give_each_flow_once(seed, tmp_path, warnings):
    choose = random.Random(seed)
    rounded = [item | {"ts": item["ts"] + 0.0004} for item in ROWS]
    parts = [ROWS[: choose.randrange(20, 40)], ROWS[choose.randrange(20) :], ROWS[::-1], rounded]
    for number, rows in enumerate(choose.sample(parts, 4)):
        save(tmp_path / f"export-{number}", choose.choice([csv, tsv, json_lines])(rows))
    assert uids_in(tmp_path) == UIDS
    assert sum("left out" in line for line in warnings) == 3


def test_flows_that_only_share_their_times_are_no_copies(tmp_path, monkeypatch):
    monkeypatch.setattr(repeats, "MOST_ROWS", 50)
    for n in range(3):
        save(tmp_path / f"export-{n}.csv", csv([item | {"id.resp_p": n} for item in ROWS]))
    assert len(uids_in(tmp_path)) == 120


def test_zeeks_own_names_are_trusted(tmp_path, monkeypatch):
    monkeypatch.delattr(file_kinds, "_head")
    for log in ("conn", "dns", "x509", "conn-summary"):
        save(tmp_path / f"2027-01-01/{log}.09:00:00-10:00:00.log.gz", b"")
    assert len(find_logs([tmp_path], events=True)) == 2


def test_nidplugs_own_outputs_are_not_input(tmp_path):
    save(tmp_path / "conn.log", tsv(scan(200)))
    outputs = {
        "--out": ".",
        "--eve": "eve.json",
        "--ecs": "a.json",
        "--ocsf": "b.json",
        "--scores": "conn.csv",
    }
    done = cli(
        "score", tmp_path, *(word for flag, name in outputs.items() for word in (flag, tmp_path / name))
    )
    assert done.exit_code == 0
    assert find_logs([tmp_path], events=True) == [tmp_path / "conn.log"]


def test_a_folder_without_flows_says_what_it_has(tmp_path):
    save(tmp_path / "dns.log", side_tsv([lookup()], "dns"))
    save(tmp_path / "a.pcap", b"\xd4\xc3\xb2\xa1")
    with pytest.raises(InputError, match=r"a\.pcap.*no flows in the same folder: dns\.log"):
        find_logs([tmp_path], events=True)


@pytest.mark.parametrize("name", ["conn.log", "zeek.json"])
def test_an_export_is_followed_unless_the_sensors_own_logs_are_there(name, tmp_path, warnings):
    save(tmp_path / name, json_lines(ROWS[:30]))
    save(tmp_path / "zz.csv", csv(ROWS[30:]))
    follower = SiteFollower(tmp_path, Reading())
    count = sum(len(flows) for batches in follower.poll() for flows in batches)
    follower.close()
    assert (count, ["zz.csv" in line for line in warnings]) == (
        (30, [True]) if name == "conn.log" else (40, [])
    )
