"""Small dns, ssl, http and login logs, written by hand."""

import json

import numpy as np

from nidplug.base.padded import unpadded
from nidplug.events import EVENT
from nidplug.sources.logs.read import find_logs, read_logs
from nidplug.sources.reading import Reading
from tests.support.logs import json_lines, row, tsv
from tests.support.suricata import stamp

START = row()["ts"]


def side_row(number=0, port=443, **columns):
    return dict(list(row(number, port=port).items())[:6]) | columns


def lookup(number=0, query="www.example.com", answers=("192.0.2.1",), **changes):
    own = {"proto": "udp", "query": query, "qtype": 1, "rcode": 0, "answers": list(answers) or None}
    return side_row(number, 53, **own | {"rejected": False} | changes)


def handshake(number=0, server_name="www.example.com", **changes):
    return side_row(number, server_name=server_name, established=True, **changes)


def request(number=0, host="www.example.com", uri="/", **changes):
    own = {"trans_depth": 1, "method": "GET", "host": host, "uri": uri, "user_agent": "curl/8"}
    own |= {"request_body_len": 0, "response_body_len": 20, "status_code": 200, "username": None}
    return side_row(number, 80, **own | changes)


def tunnel(count=600, start=0.0):
    """One client's TXT lookups of long random names, one a second."""
    random = np.random.default_rng(0)
    names = (f"{random.bytes(24).hex()}.{random.bytes(12).hex()}.qzxv-relay.net" for _ in range(count))
    return [
        lookup(n, name, ["TXT 8 abcdefgh"], qtype=16, ts=START + start + n) for n, name in enumerate(names)
    ]


def flat(rows):
    return [{k: ",".join(v) if isinstance(v, list) else v for k, v in item.items()} for item in rows]


def side_tsv(rows, path):
    return tsv(flat(rows), path)


def tagged_json(rows, path):
    return json_lines([{"_path": path} | item for item in rows])


def eve_record(kind, body, seconds=0.25, flow_id=7, **changes):
    ends = {"src_ip": "10.0.0.1", "src_port": 40000, "dest_ip": "192.0.2.1", "dest_port": 53, "proto": "UDP"}
    record = {"timestamp": stamp(seconds), "flow_id": flow_id, "event_type": kind, **ends, kind: body}
    return json.dumps(record | changes, separators=(",", ":")) + "\n"


def events_in(batches):
    parts = [batch.events for batch in batches if batch.events is not None]
    events = np.concatenate([np.zeros(0, EVENT), *parts], dtype=EVENT)
    return events[np.argsort(events["log"], kind="stable")]


def read_events(*paths, scored=None):
    reading = Reading(events=True)
    return events_in(read_logs(find_logs(paths, events=True), reading, scored)), reading


def names(events, field="name"):
    return unpadded(events[field]).to_pylist()
