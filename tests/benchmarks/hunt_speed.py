"""`hunt` and `show` on a large history: python -m tests.benchmarks.hunt_speed FOLDER [--hosts N] [--incidents N]

Ten simulated hosts are stored as usual, and then copied within the database. FOLDER is filled once and kept; it takes
8 GB for 2,000 hosts. Each time is of the whole command, with the database dropped from the page cache and then in it.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from dataclasses import replace
from ipaddress import ip_address
from pathlib import Path

import numpy as np

from nidplug.alerts.alert import ALERT
from nidplug.history.database import NAME, open_for_writing, transaction
from nidplug.history.queries import History
from nidplug.history.writing import add_incidents
from tests.benchmarks.history import HOURS, fill
from tests.benchmarks.history_kills import DEMO
from tests.benchmarks.sites import table
from tests.support.history import START, all_incidents
from tests.support.program import cli

_SEED_HOSTS, _ROWS, _NEW_SHARE = 10, 50, 0.25
# Every host goes to the names that most of the first ten do. The others get a name of their own in each copy.
_COPYING = """
CREATE TEMP TABLE shared (id INTEGER PRIMARY KEY);
INSERT INTO shared SELECT destination FROM seed.conversations GROUP BY destination HAVING count(*) > 8;
INSERT INTO sensors SELECT * FROM seed.sensors;
INSERT INTO texts SELECT * FROM seed.texts;
INSERT INTO periods SELECT * FROM seed.periods;
INSERT INTO hosts SELECT id + copy * 16, '10.1.' || copy || '.' || (id - 2000), sensor, segment, first_seen, last_seen
FROM copies, seed.hosts WHERE address != '-';
INSERT INTO destinations SELECT id + copy * 1000000, iif(copy, printf('%03d', copy) || name, name), first_seen,
last_seen FROM copies CROSS JOIN seed.destinations WHERE name != '-' AND (copy = 0 OR id NOT IN shared);
INSERT INTO addresses SELECT destination + copy * 1000000, iif(copy, copy || substr(address, instr(address, '.')),
address), last_seen FROM copies CROSS JOIN seed.addresses WHERE copy = 0 OR destination NOT IN shared;
INSERT INTO conversations SELECT destination + iif(destination IN shared, 0, copy * 1000000), host + copy * 16, port,
proto, first_seen, last_seen, address, proxied, agent, fingerprint, score, belief, flow_doubt, beacon_doubt,
upload_doubt FROM copies CROSS JOIN seed.conversations;
INSERT INTO hours SELECT one.hour, host + copy * 16, destination + iif(destination IN shared, 0, copy * 1000000), port,
proto, part, flows, failed, sent, received, milliseconds, first, last
FROM seed.periods CROSS JOIN copies CROSS JOIN seed.hours AS one USING (hour);
"""


def incidents(history, count, folder):
    """The demo's alerts and leads, moved to other hosts, names and times. One in fifty is an alert."""
    cli("score", DEMO, "--state", folder)
    kinds = [[one for one in all_incidents(History(folder)) if one.status == wanted] for wanted in (0, ALERT)]
    rng, hosts = np.random.default_rng(0), [row["src"] for row in history.hosts()]
    names = [name for (name,) in history.rows(f"SELECT name FROM destinations LIMIT {count}")]
    for number in range(count):
        alike = kinds[number % 50 == 0]
        one, host, name = (some[rng.integers(len(some))] for some in (alike, hosts, names))
        first, server = START + rng.uniform(0, HOURS * 3600), str(ip_address((100 << 24) + number))
        yield replace(
            one,
            id=rng.bytes(8).hex(),
            src=host,
            subject=f"from {host}",
            dst=server,
            name=name,
            first_ts=first,
            last_ts=rng.uniform(first, START + HOURS * 3600),
            score=round(rng.uniform(0, 0.5) + one.status / 2, 3),
            peers=(replace(one.peers[0], dst=server, name=name),),
        )


def build(folder, hosts, count):
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as seed, closing(open_for_writing(folder / NAME)) as database:
        fill(Path(seed), _SEED_HOSTS, HOURS, _ROWS, _NEW_SHARE)
        database.execute("ATTACH ? AS seed", [f"{seed}/{NAME}"])
        database.executescript(
            "PRAGMA main.journal_mode = OFF; PRAGMA main.synchronous = OFF; PRAGMA main.cache_size = -1000000;"
            "CREATE TEMP TABLE copies (copy INTEGER PRIMARY KEY)"
        )
        database.executemany("INSERT INTO copies VALUES (?)", zip(range(hosts // _SEED_HOSTS)))
        database.executescript(f"BEGIN; {_COPYING} COMMIT; PRAGMA main.journal_mode = WAL; DETACH seed")
        made = list(incidents(History(folder), count, Path(seed, "demo")))
        with transaction(database):
            add_incidents(database, made)


def seconds(folder, words, is_cold):
    if is_cold:
        with (folder / NAME).open("rb") as file:
            os.fsync(file)
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    started = time.perf_counter()
    command = [sys.executable, "-m", "nidplug", *map(str, words), "--state", folder]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    return f"{time.perf_counter() - started:.2f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, metavar="FOLDER")
    parser.add_argument("--hosts", type=int, default=2000)
    parser.add_argument("--incidents", type=int, default=40_000)
    options = parser.parse_args()
    if not ((folder := options.folder) / NAME).exists():
        build(folder, options.hosts, options.incidents)
    history = History(folder)
    [(incident, host)] = history.rows("SELECT id, host FROM incidents ORDER BY score DESC LIMIT 1")
    popular, *_, rare = history.conversations(host)
    print(f"{len(history.hosts()):,} hosts, {(folder / NAME).stat().st_size / 1e9:.1f} GB")
    (allowlist := folder / "twenty.toml").write_text(
        "".join(
            f'[[allow]]\nsrc = "10.1.{number}.0/24"\nname = "*{number}.example.com"\n' for number in range(20)
        )
    )
    commands = {
        "hunt": ["hunt"],
        "hunt --hosts": ["hunt", "--hosts"],
        "hunt --new-since 1d": ["hunt", "--new-since", "1d"],
        "hunt, with 20 allowlist entries": ["hunt", "--allowlist", allowlist],
        "hunt --json, every row": ["hunt", "--json"],
        "show an alert": ["show", incident],
        "show a host": ["show", host],
        "show a name that every host goes to": ["show", popular["name"]],
        "show its address": ["show", popular["dst"]],
        "show a domain": ["show", "example.com"],
        "show a conversation": ["show", host, "--to", rare["name"]],
    }
    times = (
        (what, *(seconds(folder, words, is_cold) for is_cold in (True, False)))
        for what, words in commands.items()
    )
    table(("Command", "Cold, s", "Warm, s"), *times)


if __name__ == "__main__":
    main()
