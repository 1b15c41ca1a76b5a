"""The history's size and speed: python -m tests.benchmarks.history [FOLDER...] [--rows N] [--duckdb]

It counts the rows of each folder of logs. Then it stores 30 simulated days of a few hosts, and scales that to 2,000.
"""

import argparse
import sqlite3
import tempfile
import time
from contextlib import closing
from pathlib import Path

import numpy as np

from nidplug.history.database import NAME
from nidplug.history.queries import History
from tests.support.history import INSIDE, Site, made
from tests.support.program import cli

SITE_HOSTS, HOURS, FLOWS_A_ROW = 2000, 720, 4


def count_rows(logs, folder):
    cli("score", logs, "--state", folder)
    [found] = History(folder).select(
        """SELECT count(*) AS rows, count(DISTINCT hour) AS hours,
        (SELECT count(*) FROM conversations WHERE host = hosts.id) AS conversations
        FROM hours JOIN hosts ON id = host WHERE address != 'outside' GROUP BY id ORDER BY rows DESC LIMIT 1"""
    )
    print(
        f"{logs.name}: its busiest host has {found['rows'] / found['hours']:.0f} rows in each of {found['hours']}"
        f" hours, and {found['conversations'] / found['rows']:.0%} start a conversation"
    )


def hour_of(hour, hosts, rows, new_share, rng):
    """Each host has 300 names that it comes back to. The others are new to it, and half of them to the site."""
    count = hosts * rows
    usual = rng.permuted(np.tile(np.arange(max(300, rows)), (hosts, 1)), axis=1)[:, :rows].ravel()
    new = 1000 + hour * count + rng.integers(max(int(count * new_share * 0.63), 1), size=count)
    numbers = np.tile(np.where(rng.random(count) < new_share, new, usual), FLOWS_A_ROW)
    size = len(numbers)
    return made(
        hour * 3600 + np.sort(rng.uniform(0, 3500, size)),
        np.tile(np.repeat(INSIDE + 25_700 + np.arange(hosts), rows), FLOWS_A_ROW),
        (100 << 24) + numbers * 2_654_435_761 % (100 << 24) + hour // 24 % 4,
        [f"cdn-{number * 2_654_435_761 % 16**8:08x}.example.com" for number in numbers.tolist()],
        {"agent": "CN=An authority,O=Example,C=US", "fingerprint": "t13d1516h2_8daaf6152771_02713d6af862"},
        duration=rng.uniform(0, 90, size),
        orig_bytes=rng.lognormal(8, 2, size),
        resp_bytes=rng.lognormal(10, 2, size),
    )


def timed(what, work):
    started = time.perf_counter()
    work()
    print(f"{what}: {(time.perf_counter() - started) * 1000:,.0f} ms")


def fill(folder, hosts, hours, rows, new_share):
    """Returns the bytes. Numbers take more room as they grow, so these start as high as a large site's go."""
    rng, seconds = np.random.default_rng(0), 0.0
    Site(folder).close()
    with closing(sqlite3.connect(folder / NAME)) as database:
        database.executescript(
            "UPDATE sensors SET saved_part = 1e8; INSERT INTO hosts VALUES (2000, '-', 1, '', 0, 1e10);"
            "INSERT INTO destinations VALUES (1e7, '-', 0, 1e10); INSERT INTO texts VALUES (1e5, '-', 1e10)"
        )
    with closing(Site(folder)) as site:
        for hour in range(hours):
            for flows in hour_of(hour, hosts, rows, new_share, rng).steps(5000):
                features, started = site.stream.extract(flows.records), time.process_time()
                site.note(flows, features)
                seconds += time.process_time() - started
        site.save()
    print(f"{hosts} hosts for {hours} hours: {seconds / hosts / hours / rows * 1e6:.0f} µs of CPU a row")
    return (folder / NAME).stat().st_size


def beside_parquet(history, folder):
    """The same rows, as one file an hour that is sorted by host. It has no table of conversations."""
    import duckdb
    import pyarrow as pa
    import pyarrow.parquet as pq

    query = "SELECT hours.*, name FROM hours JOIN destinations ON id = destination WHERE hour = :hour"
    for hour in history.select("SELECT hour FROM periods"):
        table = pa.Table.from_pylist(history.select(query, hour)).drop_columns(["destination", "part"])
        pq.write_table(table, folder / f"{hour['hour']}.parquet", compression="zstd")
    files, name = f"'{folder}/*.parquet'", table["name"][0]
    print(f"Parquet: {sum(path.stat().st_size for path in folder.glob('*.parquet')) / 1e6:.1f} MB")
    for what, question in (
        (
            "a host's hours",
            f"SELECT hour, sum(flows), sum(sent) FROM {files} WHERE host = 2001 GROUP BY hour",
        ),
        ("who talks to a name", f"SELECT host, min(hour) FROM {files} WHERE name = '{name}' GROUP BY host"),
    ):
        timed(f"DuckDB, {what}", lambda question=question: duckdb.sql(question).fetchall())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="*", type=Path)
    parser.add_argument("--hosts", type=int, default=10)
    parser.add_argument("--hours", type=int, default=HOURS)
    parser.add_argument("--rows", type=int, default=50, help="for each host, in every hour")
    parser.add_argument("--new", type=float, default=0.25, help="the share of rows that start a conversation")
    parser.add_argument("--duckdb", action="store_true", help="also time Parquet files; needs duckdb")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for number, logs in enumerate(options.folders):
            count_rows(logs, folder / str(number))
        size = fill(folder, options.hosts, options.hours, options.rows, options.new)
        each = size / options.hosts / options.hours
        print(
            f"{size / 1e6:.1f} MB, {each / options.rows:.0f} bytes a row:"
            f" {each * SITE_HOSTS * HOURS / 1e9:.1f} GB for {SITE_HOSTS:,} hosts and 30 days"
        )
        history = History(folder)
        host = history.hosts()[-1]["src"]
        name = history.conversations(host)[0]["name"]
        timed("a host's conversations", lambda: history.conversations(host))
        timed("a host's hours", lambda: history.hours(host))
        timed("one conversation's hours", lambda: history.hours(host, name))
        timed("who talks to a name", lambda: history.talkers(name))
        if options.duckdb:
            beside_parquet(history, folder)


if __name__ == "__main__":
    main()
