"""Reading alone, of clean logs, bad rows and Parquet."""

import sys
import tempfile
import time
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from nidplug.base.memory import keep_for_reuse
from nidplug.sources.logs.read import find_logs, read_logs
from nidplug.sources.reading import Notes
from tests.benchmarks import traffic
from tests.benchmarks.timing import measure
from tests.benchmarks.traffic import FLOWS
from tests.support.bad_input import FAULTS, spoilt, write_bombs
from tests.support.logs import save

BAD_ROWS = 50_000
_READ = """
import sys
from pathlib import Path
from nidplug.errors import InputError
from nidplug.sources.logs.read import read_logs
from nidplug.sources.reading import Notes
try:
    rows = sum(map(len, read_logs([Path(sys.argv[1])], Notes())))
except InputError:
    rows = 0
assert rows == int(sys.argv[2]), rows
"""


def cpu_seconds(path, runs):
    """The best run's, and its count of bad rows."""
    results = []
    for _ in range(runs):
        started, reading = time.process_time(), Notes(events=True)
        for _ in read_logs(find_logs([path], events=True), reading):
            pass
        results.append((time.process_time() - started, reading.skipped))
    return min(results)


def bad_row_rates(folder, form):
    """By fault, the bad rows a second where every second row has it."""
    rates = {}
    for fault in FAULTS[form]:
        path = save(folder / "bad.log", spoilt(form, fault, 2 * BAD_ROWS, range(1, 2 * BAD_ROWS, 2)))
        seconds, skipped = cpu_seconds(path, 2)
        assert skipped == BAD_ROWS, (form, fault, skipped)
        rates[fault] = BAD_ROWS / seconds
    return rates


def megabytes(path, flows):
    return measure(sys.executable, "-c", _READ, path, flows, runs=1)[1]


def parquet_rows(folder, real):
    peaks = []
    for flows in (FLOWS, 5 * FLOWS):
        table = pa.concat_tables(traffic.mixed(real, flows))
        pq.write_table(table, folder / "conn.parquet", row_group_size=flows)
        peaks.append(megabytes(folder / "conn.parquet", flows))
    yield (
        "reading Parquet, 1 and 5 million flows in one row group",
        "{:.0f} and {:.0f} MB".format(*peaks),
        "flat",
    )
    worst = max(megabytes(path, 0) for path in write_bombs(folder).values())
    yield "Parquet that would expand hugely", f"refused, in {worst:.0f} MB at most", "refused"


def rows(data):
    keep_for_reuse()
    real = traffic.real_flows([data / "sites"])
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        log = traffic.write_tsv(folder / "conn.log", traffic.mixed(real))
        yield "reading conn.log", f"{FLOWS / cpu_seconds(log, 5)[0]:,.0f} flows a CPU second", ""
        count = traffic.write_desktops(folder / "desktops", data / "sites", 100)
        rate = count / cpu_seconds(folder / "desktops", 3)[0]
        yield "reading conn, dns, ssl and http logs", f"{rate:,.0f} rows a CPU second", ""
        for form in FAULTS:
            fault, rate = min(bad_row_rates(folder, form).items(), key=lambda item: item[1])
            yield (
                f"{form}, every second row bad",
                f"{rate:,.0f} bad rows a second (worst: {fault})",
                "100,000",
            )
        yield from parquet_rows(folder, real)
