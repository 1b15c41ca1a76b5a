"""`nidplug run`: python -m tests.benchmarks.service LOGS..."""

import argparse
import os
import tempfile
import time
from pathlib import Path

import numpy as np
import zmq

from nidplug.link import broker
from tests.benchmarks import traffic
from tests.benchmarks.engines import paper_size_rate
from tests.support.program import endpoints, engine, free_ports

FLOWS = 1_000_000
BATCH = 128  # the Zeek package's batch_size


class Sender:
    """Speaks for one Zeek node."""

    def __init__(self, port, log):
        lines = log.read_bytes().splitlines(keepends=True)
        self.columns, self.rows, self.number = lines[6].partition(b"\t")[2].strip(), lines[8:], 0
        self.out, self.back = zmq.Context.instance().socket(zmq.XPUB), zmq.Context.instance().socket(zmq.SUB)
        self.out.bind(f"tcp://127.0.0.1:{port}")
        self.back.bind(f"tcp://127.0.0.1:{port + 1}")
        self.back.subscribe("nidplug.answers.")

    def meet(self):
        self.topic = self.out.recv()[1:]
        while self.back.poll(500):  # polling passes the subscription on
            pass

    def send(self, rows, answered):
        self.number += 1
        event = broker.encode_event(
            "Nidplug::batch", "s", 1, False, self.number, answered, 1, 0, self.columns, rows
        )
        self.out.send_multipart([self.topic, b"s", broker.FORMAT, event])

    def answer(self):
        payload = self.back.recv_multipart()[3]
        at = payload.index(b"Nidplug::answer") + 18  # past the name, the list's head and the count's tag
        return int.from_bytes(payload[at : at + 8])

    def batches(self, size, flows):
        return [b"".join(self.rows[at : at + size]) for at in range(0, flows, size)]

    def sustained(self):
        batches, answered, started = self.batches(BATCH, FLOWS), self.number, time.perf_counter()
        for rows in batches:
            while self.number - answered >= 32:
                answered = self.answer()
            self.send(rows, answered)
        while answered < self.number:
            answered = self.answer()
        return FLOWS / (time.perf_counter() - started)

    def delays(self, size):
        """From sending a batch to its answer, at 10,000 flows a second."""
        found, due = [], time.perf_counter()
        for rows in self.batches(size, 150_000):
            time.sleep(max((due := due + size / 10_000) - time.perf_counter(), 0))
            started = time.perf_counter()
            self.send(rows, self.number)
            self.answer()
            found.append(time.perf_counter() - started)
        return np.percentile(found, [50, 99]) * 1000


def link(work, log, folder, plain):
    sender = Sender(port := free_ports(), log)
    with engine(folder / work, *endpoints(port), "--offline-port", 0, scores=False):
        sender.meet()
        speed = sender.sustained()
        print(
            f"{work}, over ZeroMQ: {speed:,.0f} flows/s, {speed / plain:.0f} times plain PyTorch's {plain:,.0f}"
        )
        for size in (BATCH, 512):
            print(
                "  batches of {}, at 10,000 flows/s: median {:.1f} ms, p99 {:.1f} ms".format(
                    size, *sender.delays(size)
                )
            )


def watch(log, folder):
    with engine(folder / "watch", "--watch", folder / "later.log") as running:
        started, scores, lines = time.perf_counter(), (running.out / "scores.csv").open("rb"), 0
        os.link(log, folder / "later.log")
        while (lines := lines + scores.read().count(b"\n")) <= FLOWS:
            time.sleep(0.02)
        print(f"--watch, with --scores: {FLOWS / (time.perf_counter() - started):,.0f} flows/s")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("logs", nargs="+", type=Path)
    options = parser.parse_args()
    real, plain = traffic.real_flows(options.logs), paper_size_rate()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for work, tables in (("flood", traffic.attack(real, True)), ("mixed", traffic.copies(real))):
            link(
                work,
                log := traffic.write_tsv(folder / "conn.log", traffic.first(tables, FLOWS)),
                folder,
                plain,
            )
        watch(log, folder)


if __name__ == "__main__":
    main()
