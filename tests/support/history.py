"""Fills a history without a detector, and reads all of one."""

import numpy as np
import pyarrow as pa

from nidplug.alerts.alert import ALERT, LEAD, Alert
from nidplug.alerts.policy import Policy
from nidplug.base.addresses import IPV4_PREFIX
from nidplug.base.padded import padded
from nidplug.features.stream import CAPACITIES, FeatureStream
from nidplug.flows import BY_HANDSHAKE, FLOW, NAMED, STATES, TCP, Flows
from nidplug.history.queries import History
from nidplug.history.recorder import Recorder
from nidplug.history.store import Store
from nidplug.judges.activity import NOTE
from nidplug.service.state.checkpoint import Checkpoint
from nidplug.settings import Settings

START = 1_700_002_800  # of an hour
INSIDE, OUTSIDE = 10 << 24, 203 << 24 | 113 << 8  # 10.0.0.0 and 203.0.113.0
SILENT = {"resp_bytes": 0, "resp_pkts": 0, "state": STATES.index("S0")}


def made(seconds, src=INSIDE + 1, dst=OUTSIDE + 9, names=None, told=None, **changes):
    """A flow at each of these times after START. Any field may be a column."""
    records = np.zeros(len(seconds), FLOW)
    fields = {"ts": START + np.asarray(seconds), "duration": 2, "dst_port": 443, "proto": TCP}
    fields |= {"orig_bytes": 100, "resp_bytes": 1000, "orig_pkts": 5, "resp_pkts": 5}
    fields |= {"orig_ip_bytes": 1e9, "resp_ip_bytes": 1e9, "state": STATES.index("SF"), "local_orig": -1}
    for name, values in (fields | changes).items():
        records[name] = values
    records["src"][:, 1], records["dst"][:, 1] = IPV4_PREFIX + src, IPV4_PREFIX + dst
    named = None
    if names:
        named = np.zeros(len(records), NAMED)
        for name, value in ({"name": names, "by": BY_HANDSHAKE} | (told or {})).items():
            shape = NAMED[name].shape
            named[name] = padded([value] if isinstance(value, str) else value, *shape) if shape else value
    return Flows(records, pa.nulls(len(records), pa.string()), named=named)


class Site:
    """One sensor's history and checkpoint, kept as the service keeps them."""

    def __init__(self, folder, key="east", **settings):
        self.folder, self.checkpoint = folder, Checkpoint(folder)
        self.store, self.recorder = Store(folder, Settings(**settings), Policy()), Recorder(key, key)
        self.stream = FeatureStream(dict.fromkeys(CAPACITIES, 64))
        self.checkpoint.keep(key, lambda: {"history": self.recorder})
        self.checkpoint.when_saved.append(self.store.note_saved)
        self.store.follow(self.recorder)

    def add(self, *batches):
        for flows in (step for batch in batches for step in batch.steps(5000)):
            self.note(flows, self.stream.extract(flows.records))
        return self

    def note(self, flows, features):
        self.store.add(
            self.recorder, flows, features, np.zeros(len(flows), np.float32), np.zeros(len(flows), NOTE)
        )

    def save(self):
        self.store.write(trim_seconds=600)
        self.checkpoint.save({})
        return History(self.folder)

    def close(self):
        self.store.close()


def all_incidents(history):
    """The latest state of each, oldest first."""
    texts = history.rows("SELECT alert FROM incidents ORDER BY first_ts, id, status")
    return [Alert.restored(text) for (text,) in texts]


def total_flows(folder):
    return History(folder).select("SELECT total(flows) AS flows FROM hours")[0]["flows"]


def everything(folder):
    history = History(folder)
    sources = sorted({"outside", "others"} | {host["src"] for host in history.hosts()})
    found = {source: (history.conversations(source), history.hours(source)) for source in sources}
    for kind, status in (("alerts", ALERT), ("leads", LEAD)):
        found[kind] = [state.to_json() for state in all_incidents(history) if state.status == status]
    return found
