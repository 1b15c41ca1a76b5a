import csv
import io
import random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from nidplug.errors import InputError
from nidplug.sources.logs import grid, parquet
from nidplug.sources.logs.one_log import read_log
from nidplug.sources.logs.parser import Parser
from nidplug.sources.reading import Notes
from tests.support.bad_input import FAULTS, HEADER_LINES, spoilt, write_bombs
from tests.support.logs import assert_same, flows_of, read, row, save

LOOKUP = {key: row()[key] for key in ("ts", "uid", "id.orig_h", "id.orig_p", "id.resp_h", "id.resp_p")}
LOOKUP |= {"query": "example.com", "qtype": 1}


@pytest.mark.parametrize(("form", "fault"), [(form, fault) for form in FAULTS for fault in FAULTS[form]])
def test_bad_rows_are_named_in_a_few_passes_and_cost_no_good_one(tmp_path, monkeypatch, form, fault):
    passes, tables = [], Parser._tables
    monkeypatch.setattr(Parser, "_tables", lambda *given: passes.append(1) or tables(*given))
    path, reading = save(tmp_path / "a.log", spoilt(form, fault, 300, range(1, 300, 2))), Notes()
    assert sum(map(len, read_log(path, reading))) == 150
    lines = sorted(int(place.rpartition(":")[2]) - HEADER_LINES[form] for place, _ in reading.named)
    assert lines == list(range(2, 301, 2))
    assert all(reason for _, reason in reading.named)
    assert len(passes) < 5


@pytest.mark.parametrize("quoted", [False, True])
def test_cells_are_those_that_python_reads(quoted):
    rng = random.Random(0)
    for _ in range(200):
        letters, width = 'ab-, "' if quoted else "ab- ", rng.randint(2, 30)
        rows = [
            ["".join(rng.choices(letters, k=rng.choice((0, 1, 1, 7, 70)))) for _ in range(width)]
            for _ in range(rng.randint(1, 9))
        ]
        csv.writer(text := io.StringIO(), lineterminator="\n").writerows(rows)
        cells = grid.Grid(text.getvalue().encode(), len(rows), ",", quoted)
        found = [column.to_pylist() for column in cells.columns([(at, grid.TEXT) for at in range(width)])]
        assert found == [
            [None if c in ("", "-") else c.encode() for c in own] for own in zip(*rows, strict=True)
        ]


def test_numbers_are_exact_or_left_to_others():
    rng = random.Random(0)
    for _ in range(3000):
        text = "".join(rng.choices("0123456789" * 9 + ".-eJ:/\xff", k=rng.randint(1, 18)))
        text += rng.choice(("", f".{rng.randrange(10**6):06}"))
        cells = grid.Grid(f"{text}\n".encode("latin-1"), 1, "\t", False)
        whole, decimal = cells.columns([(0, grid.WHOLE), (0, grid.DECIMAL)])
        assert whole is None or text == "-" or whole[0].as_py() == int(text)
        assert decimal is None or text == "-" or decimal[0].as_py() == float(text)
        assert whole is not None or not text.isdecimal() or len(text) > 15


@pytest.mark.parametrize("like", [row(), LOOKUP], ids=["conn", "dns"])
def test_parquet_that_would_expand_hugely_is_refused(tmp_path, monkeypatch, like):
    monkeypatch.setattr(parquet, "MOST_HELD_BYTES", 16 << 20)
    for path in write_bombs(tmp_path, like).values():
        with pytest.raises(InputError, match="too much memory"):
            next(read_log(path, Notes(events=True), beside=like is LOOKUP))


def test_a_huge_page_is_refused_by_its_own_header(tmp_path, monkeypatch):
    monkeypatch.setattr(parquet, "MOST_HELD_BYTES", 1 << 20)
    table = pa.Table.from_pylist([row(history="x" * 2_000_000)])
    pq.write_table(table, tmp_path / "a.parquet", use_dictionary=False)
    with pytest.raises(InputError, match="of one row group"):
        read(tmp_path / "a.parquet")


@pytest.mark.parametrize(
    "options",
    [
        *({"compression": codec} for codec in ("none", "snappy", "gzip", "brotli", "lz4", "zstd")),
        {"data_page_version": "2.0", "row_group_size": 70, "data_page_size": 100, "write_batch_size": 9},
        {"use_dictionary": False, "column_encoding": {"uid": "DELTA_BYTE_ARRAY"}},
    ],
    ids=str,
)
def test_parquet_is_read_however_it_was_written(tmp_path, monkeypatch, options):
    monkeypatch.setattr(parquet, "_PIECE_BYTES", 20_000)
    rows = [row(number, service="ssl,http", history="D" * (2 * number + 1)) for number in range(200)]
    table = pa.Table.from_pylist([item | {"service": ["ssl", "http"]} for item in rows])
    pq.write_table(table, tmp_path / "a.parquet", **options)
    assert_same(read(tmp_path / "a.parquet")[0], flows_of(rows, tmp_path))
