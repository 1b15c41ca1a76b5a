"""`nidplug run`, over ZeroMQ and on a followed log."""

import os
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import zmq

from nidplug.link import broker
from nidplug.sources.logs.events import NORMAL
from tests.benchmarks import traffic
from tests.benchmarks.engines import paper_size_rate
from tests.benchmarks.traffic import FLOWS
from tests.support.program import endpoints, engine, free_ports

# As in the Zeek package, where a flow counts for so many bytes of a batch, and an event for its own.
_FLOW_BYTES, _BATCH_FLOWS = 170, 128
_IN_FLIGHT, _STEADY_RATE, _STEADY_BATCHES = 32, 10_000, 1500
_EVENT_COLUMNS = ["ts", "uid", "id.orig_h", "id.orig_p", "id.resp_h", "id.resp_p", "proto", *NORMAL]
_NORMAL_NAMES = {
    "dns": {"query": "name", "qtype": "verb", "rcode": "code"},
    "ssl": {"server_name": "name"},
    "http": {
        "host": "name",
        "method": "verb",
        "status_code": "code",
        "trans_depth": "depth",
        "user_agent": "agent",
    },
}


def _lines(frame):
    return frame.to_csv(sep="\t", header=False, index=False, quoting=3).encode().splitlines(keepends=True)


def batches_of(folder):
    """The logs there as the package would send them: the names of the flows' columns, and each batch's lines."""
    flows = traffic.read_tsv(folder / "conn.log")[1]
    ends = flows["ts"].astype(float) + pd.to_numeric(flows["duration"], "coerce").fillna(0)
    lines, times = _lines(flows), [np.maximum.accumulate(ends)]
    for log, names in _NORMAL_NAMES.items():
        if (path := folder / f"{log}.log").exists():
            events = traffic.read_tsv(path)[1].rename(columns=names).assign(log=log)
            lines += _lines(events.reindex(columns=_EVENT_COLUMNS, fill_value="-"))
            times.append(events["ts"].astype(float))
    order = np.argsort(np.concatenate(times), kind="stable")
    sizes = np.where(order < len(flows), _FLOW_BYTES, np.array(list(map(len, lines)))[order])
    cuts = np.flatnonzero(np.diff(np.cumsum(sizes) // (_FLOW_BYTES * _BATCH_FLOWS))) + 1
    batches = [
        tuple(
            b"".join(lines[at] for at in some[wanted]) for wanted in (some < len(flows), some >= len(flows))
        )
        for some in np.split(order, cuts)
    ]
    return "\t".join(flows.columns).encode(), batches


def _flows(batches):
    return sum(rows.count(b"\n") for rows, _ in batches)


class Sender:
    """Speaks for one Zeek node."""

    def __init__(self, port, columns):
        self.columns, self.number = columns, 0
        self.out, self.back = zmq.Context.instance().socket(zmq.XPUB), zmq.Context.instance().socket(zmq.SUB)
        self.out.bind(f"tcp://127.0.0.1:{port}")
        self.back.bind(f"tcp://127.0.0.1:{port + 1}")
        self.back.subscribe("nidplug.answers.")

    def meet(self):
        self.topic = self.out.recv()[1:]
        while self.back.poll(500):  # polling passes the subscription on
            pass

    def send(self, batch, answered):
        self.number += 1
        tables = self.columns, batch[0], "\t".join(_EVENT_COLUMNS).encode(), batch[1]
        event = broker.encode_event("Nidplug::batch", "s", 1, False, self.number, answered, 1, 0, *tables)
        self.out.send_multipart([self.topic, b"s", broker.FORMAT, event])

    def answer(self):
        payload = self.back.recv_multipart()[3]
        at = payload.index(b"Nidplug::answer") + 18  # past the name, the list's head and the count's tag
        return int.from_bytes(payload[at : at + 8])

    def sustained(self, batches):
        """Flows a second."""
        answered, started = self.number, time.perf_counter()
        for batch in batches:
            while self.number - answered >= _IN_FLIGHT:
                answered = self.answer()
            self.send(batch, answered)
        while answered < self.number:
            answered = self.answer()
        return _flows(batches) / (time.perf_counter() - started)

    def delays(self, batches):
        """The median and the 99th percentile, in ms, from sending a batch to its answer."""
        found, due = [], time.perf_counter()
        for batch in batches:
            time.sleep(max((due := due + _flows([batch]) / _STEADY_RATE) - time.perf_counter(), 0))
            started = time.perf_counter()
            self.send(batch, self.number)
            self.answer()
            found.append(time.perf_counter() - started)
        return np.percentile(found, [50, 99]) * 1000


def link(folder, plain):
    columns, batches = batches_of(folder)
    sender = Sender(port := free_ports(), columns)
    with engine(folder / "out", *endpoints(port), "--offline-port", 0, scores=False):
        sender.meet()
        speed = sender.sustained(batches[:-_STEADY_BATCHES])
        delays = "median {:.1f} ms, p99 {:.1f} ms".format(*sender.delays(batches[-_STEADY_BATCHES:]))
    return f"{speed / plain:.0f}x: {speed:,.0f} flows/s against {plain:,.0f}; {delays}"


def watch(log, folder):
    with engine(folder / "watch", "--watch", folder / "later.log") as running:
        started, scores, lines = time.perf_counter(), (running.out / "scores.csv").open("rb"), 0
        os.link(log, folder / "later.log")
        while (lines := lines + scores.read().count(b"\n")) <= FLOWS:
            time.sleep(0.02)
        return f"{FLOWS / (time.perf_counter() - started):,.0f} flows/s"


def rows(data):
    real, plain = traffic.real_flows([data / "sites"]), paper_size_rate()
    with tempfile.TemporaryDirectory() as name:
        traffic.write_desktops(folder := Path(name, "desktops"), data / "sites", 150)
        yield "`run` over ZeroMQ, desktops with names", link(folder, plain), "100x, p99 under 5 ms"
        for work, tables in (
            ("a spoofed flood", traffic.attack(real, True)),
            ("all sites", traffic.copies(real)),
        ):
            (folder := Path(name, work)).mkdir()
            log = traffic.write_tsv(folder / "conn.log", traffic.first(tables, FLOWS))
            yield f"`run` over ZeroMQ, {work}, flows alone", link(folder, plain), ""
        yield "`run --watch`, with `--scores`", watch(log, Path(name)), ""
