"""Kills, a full disk and a flood: python -m tests.benchmarks.faults [--kills N] [--seed N]"""

import argparse
import itertools
import json
import os
import random
import re
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import pyarrow as pa

from nidplug.service.state.checkpoint import NAME
from tests.benchmarks import traffic
from tests.benchmarks.timing import measure
from tests.support.logs import UNANSWERED, row, save
from tests.support.metrics import get, scrape
from tests.support.offices import END, HEADER, office
from tests.support.program import NIDPLUG, alerts_in, cli, engine, free_ports, wait_until, zeek_rows
from tests.support.siem import http_server
from tests.support.zeek import TARGET, Lab, start_zeek

OWN_MOUNTS = ["unshare", "--map-root-user", "--mount"]


def by_id(folder):
    return {alert["id"]: alert for alert in alerts_in(folder)}


def assert_none_lost(rows, out, siem, folder):
    """Every output has the alerts of one quiet run, and no others. Returns how many there are."""
    cli("score", save(folder / "whole.log", HEADER + "".join(rows)), "--out", folder / "once")
    expected = by_id(folder / "once")
    assert expected
    assert by_id(out) == expected  # each one's last state, field for field
    assert {re.search(r"alert (\w+)\)", row["msg"])[1] for row in zeek_rows(out / "notice.log")} == set(
        expected
    )
    assert sent_to(siem) == set(expected)
    return len(expected)


def sent_to(siem):
    found = set()
    for request in list(siem.requests):
        with suppress(ValueError):  # the sender was killed in mid-request
            found |= {alert["id"] for alert in json.loads(request.body)}
    return found


@contextmanager
def sensor(log, rng):
    """Writes in pieces that end in mid-line, and rotates, whether or not the service is up. Yields the rows."""
    rows, stop = [], threading.Event()

    def write():
        for number in itertools.count():
            rows.extend(hour := office(number, END + number * 600))
            text = (HEADER + "".join(hour)).encode()
            with log.open("wb", buffering=0) as file:
                for start, end in itertools.pairwise(
                    [0, *sorted(rng.sample(range(len(text)), 20)), len(text)]
                ):
                    file.write(text[start:end])
                    stop.wait(0.05)
            if stop.is_set():
                return
            log.rename(log.with_name(f"conn.{number:06}.log"))

    (writer := threading.Thread(target=write)).start()
    try:
        yield rows
    finally:
        stop.set()
        writer.join()


def kill_often(out, settings, count, rng, prefix=(), scores=False):
    """Returns how many of the kills came in mid-checkpoint."""
    in_checkpoint, scratch = 0, out / f".{NAME}.tmp"
    for number in range(count):
        began = time.time()
        if number % 5 == 4:  # while it starts
            outputs = ["--out", out, *(["--scores", out / "scores.csv"] if scores else [])]
            command = list(map(str, [*prefix, *NIDPLUG, "run", *outputs, *settings]))
            with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as starting:
                time.sleep(rng.uniform(0, 1.5))
                starting.kill()
        else:
            with engine(out, *settings, prefix=prefix, scores=scores) as running:
                time.sleep(rng.uniform(0, 1.5))
                assert running.process.poll() is None, running.said
            assert "damaged" not in running.said
        in_checkpoint += scratch.exists() and scratch.stat().st_mtime > began
    return in_checkpoint


def kills(folder, count, seed):
    out, log = folder / "out", save(folder / "logs/conn.log", HEADER)
    with http_server() as siem:
        # Frequent checkpoints, so that kills land before, in and after them.
        settings = ["--watch", log.parent, "--webhook", siem.url, "--checkpoint-seconds", 0.3]
        with sensor(log, random.Random(seed)) as rows:
            in_checkpoint = kill_often(out, settings, count, random.Random(seed))
        # A row that comes only now shows when all before it have been read.
        with log.open("a") as file:
            rows.append(re.sub(r"\t\w+", "\tClast", rows[-1], count=1))
            file.write(rows[-1])
        with engine(out, *settings) as running:
            wait_until(lambda: "Clast" in running.scored, "the last flow")
            wait_until(lambda: sent_to(siem) >= set(by_id(out)), "the webhook")
            running.stop()
        alerts = assert_none_lost(rows, out, siem, folder)
    repeats = len(zeek_rows(out / "notice.log")) - alerts
    return (
        f"{count} kills, {in_checkpoint} in mid-checkpoint, over {len(rows):,} flows:"
        f" all {alerts} alerts reached every output, and {repeats} notices came twice"
    )


# Each scan lasts a second, so most kills fall within an incident. It ends when its input does.
_SCANNERS = """
import select, socket, sys
for host in range(10, 250):
    for port in range(1, 101):
        with socket.socket() as knocker:
            knocker.bind((f"10.99.0.{host}", 0))
            knocker.connect_ex((sys.argv[1], port))
        select.select([], [], [], 0.01)
    if select.select([sys.stdin], [], [], 0)[0]:
        break
print((host - 9) * 100)
"""


def link_kills(folder, count, seed):
    """Beside a live Zeek, whose own conn.log says what the alerts should have been."""
    out, settings = folder / "out", ["--checkpoint-seconds", 0.7]
    with closing(Lab()) as lab:
        lab.run(
            "ip", "-batch", "-", input="".join(f"addr add 10.99.0.{n}/24 dev wire\n" for n in range(10, 250))
        )
        start_zeek(lab, folder)
        command = [*lab.enter, sys.executable, "-c", _SCANNERS, TARGET]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as scanners:
            in_checkpoint = kill_often(out, settings, count, random.Random(seed), lab.beside, scores=True)
            flows = int(scanners.communicate()[0])

        def knocks():
            return {row["uid"] for row in zeek_rows(folder / "conn.log") if row["id.resp_h"] == TARGET}

        def raised():
            return [re.search(r"alert (\w+)\)", row["msg"])[1] for row in zeek_rows(folder / "notice.log")]

        wait_until(lambda: len(knocks()) == flows, "conn.log")
        cli("score", folder / "conn.log", "--out", folder / "once")
        expected = by_id(folder / "once")
        with engine(out, *settings, prefix=lab.beside) as running:
            wait_until(lambda: set(running.scored) >= knocks(), "every flow")
            wait_until(lambda: len(raised()) >= len(expected), "Zeek's notices")
            running.stop()
    assert len(expected) >= flows // 100
    assert by_id(out) == expected
    assert sorted(raised()) == sorted(expected)
    return (
        f"{count} kills on the link, {in_checkpoint} in mid-checkpoint, over {flows:,} flows:"
        f" all {len(expected)} alerts are right, and Zeek raised each once;"
        f" --scores has {len(running.scored) - len(set(running.scored))} rows twice"
    )


def flood_with_a_scan(folder, flows=10_000_000):
    """A spoofed flood, and in it a scan with one probe among every 100,000 flows."""
    real = traffic.real_flows(
        [save(folder / "syn.json", json.dumps(row(**UNANSWERED, missed_bytes=0)) + "\n")]
    )
    probe = {"id.orig_h": "10.7.7.7", "id.resp_h": "10.8.8.8"}

    def tables():
        for number, table in enumerate(traffic.first(traffic.attack(real, spoofed=True), flows)):
            changes = probe | {"uid": f"Cprobe{number}", "id.resp_p": 1.0 + number * 7}
            yield pa.Table.from_pylist([table[:1].to_pylist()[0] | changes], table.schema)
            yield table

    log = traffic.write_tsv(folder / "conn.log", tables())
    _, memory = measure(*NIDPLUG, "score", log, "--out", folder, runs=1)
    found = [(alert["label"], alert["src"]) for alert in alerts_in(folder)]
    assert {("Scan", probe["id.orig_h"]), ("Flood", None)} <= set(found)
    return f"{flows:,} spoofed flows: {len(found)} alerts, one of them the hidden scan, in {memory:.0f} MB"


def fill(path):
    with path.open("wb", buffering=0) as file, suppress(OSError):
        while True:
            file.write(bytes(1 << 16))


def full_disk(folder, hours):
    """The disk is a small tmpfs that only the service has mounted."""
    log, port, disk = save(folder / "conn.log", HEADER), free_ports(), folder / "disk"
    disk.mkdir()
    mounted = [*OWN_MOUNTS, "sh", "-c", 'mount -t tmpfs -o size=64m none "$0" && exec "$@"', disk]
    rows = []

    def add(number):
        rows.extend(hour := office(number, time.time()))
        with log.open("a") as file:
            file.writelines(hour)
        wait_until(lambda: scrape(port)["flows_total"] == len(rows), "the flows")

    with http_server() as siem:
        settings = ["--out", disk, "--scores", disk / "scores.csv", "--watch", log, "--webhook", siem.url]
        settings += ["--metrics-port", port, "--checkpoint-seconds", 0.3]
        with (
            engine(folder / "run", *settings, prefix=mounted, scores=False) as running,
            closing(_Held(f"/proc/{running.process.pid}/root{disk}")) as held,
        ):
            add(0)
            wait_until((held.path / NAME).exists, "a checkpoint")
            fill(held.path / "filler")
            for number in range(1, hours + 1):
                add(number)
            wait_until(lambda: "an output can't be written" in get(port, "/health")[1], "the health check")
            waited = scrape(port)["waiting_alerts files"]
            assert "No space left on device" in running.said
            (held.path / "filler").unlink()
            add(hours + 1)
            wait_until(lambda: get(port, "/health")[0] == 200, "recovery")
            wait_until(lambda: sent_to(siem) >= set(by_id(held.path)), "the webhook")
            running.stop()
            alerts = assert_none_lost(rows, held.path, siem, folder)
            assert len(zeek_rows(held.path / "notice.log")) == alerts
            for line in (held.path / "scores.csv").read_text().splitlines()[1:]:
                assert re.fullmatch(r"Csim\d+x\d+,[\d.e-]+,\w+(,[\w.:]+){5}", line), line
    return f"a full disk: {waited:.0f} writes waited; all {alerts} alerts reached every output, with no torn line"


class _Held:
    """Keeps a folder within reach after the last process that had it mounted has gone."""

    def __init__(self, path):
        self._descriptor = os.open(path, os.O_DIRECTORY)
        self.path = Path(f"/proc/self/fd/{self._descriptor}")

    def close(self):
        os.close(self._descriptor)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        print(kills(Path(folder), options.kills, options.seed), flush=True)
    with tempfile.TemporaryDirectory() as folder:
        print(full_disk(Path(folder), hours=15), flush=True)
    with tempfile.TemporaryDirectory() as folder:
        print(flood_with_a_scan(Path(folder)), flush=True)
    with tempfile.TemporaryDirectory() as folder:
        has_zeek = shutil.which("zeek")
        print(
            link_kills(Path(folder), options.kills, options.seed)
            if has_zeek
            else "no Zeek, so no kills on the link"
        )


if __name__ == "__main__":
    main()
