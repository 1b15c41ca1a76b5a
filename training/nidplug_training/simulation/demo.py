"""The demo's sample: python -m nidplug_training.simulation.demo nidplug/demo"""

import sys
import tempfile
from pathlib import Path

import numpy as np

from nidplug.model import BENIGN
from nidplug_training.simulation.log import write_log
from nidplug_training.simulation.office import attacked_office, labelled_table
from nidplug_training.simulation.quiet import Background, Logs, beacon, dns_tunnel, exchanges
from nidplug_training.simulation.quiet.logs import Row
from nidplug_training.simulation.quiet.names import WORDS

_HOUR = 3600


def _name_the_browsing(logs: Logs, flows: list[Row]) -> None:
    """Each lookup of the office's hour is for the site that its host calls next."""
    asked: dict[str, Row] = {}
    for flow in sorted(flows, key=lambda flow: flow["ts"]):
        ends = {name: flow[name] for name in ("ts", "uid", "id.orig_h", "id.resp_h")}
        ends |= {name: int(flow[name]) for name in ("id.orig_p", "id.resp_p")}
        host, server = flow["id.orig_h"], flow["id.resp_h"]
        if flow["service"] == "dns":
            asked[host] = ends
        elif flow["service"] == "ssl":
            first, second = divmod(int(server.rpartition(".")[2]), len(WORDS))
            name = (
                f"www.{WORDS[second]}{WORDS[first]}.example"
                if server.startswith("198.")
                else "updates.example"
            )
            exchanges.handshake(logs, ends, name)
            if lookup := asked.pop(host, None):
                exchanges.answer(logs, lookup, exchanges.Query(lookup["ts"], name, [server]), 0.02)


def write_demo(folder: Path) -> None:
    """The office's hour, with a DNS tunnel in it and a slow beacon that has run since the night."""
    table = labelled_table(attacked_office(seed=1))
    with tempfile.TemporaryDirectory() as hour:
        write_log(Path(hour, "conn.log"), table)
        logs = Logs.within(np.random.default_rng(1), Background(Path(hour)))
    _name_the_browsing(logs, table.to_pylist())
    name, start = "cdn.harbor-metrics.example", logs.start - 5 * _HOUR
    beacon(logs, "10.1.2.21", 300, 0.2, name=name, server="203.0.113.47", start=start)
    dns_tunnel(
        logs, "10.1.2.24", 200, 4, "base32", name="copper-relay.example", length=70, start=logs.start + 1200
    )
    for host in sorted({flow["id.orig_h"] for flow in table.to_pylist() if flow["service"] == "dns"}):
        check = exchanges.Request(logs.start + logs.near(300, 1), "connectivity.example", status=204)
        exchanges.resolve(logs, check.ts, host, check.host, "192.0.2.81")
        exchanges.http(logs, logs.ends(check.ts, host, "192.0.2.81", 80), [check])
        logs.truth(BENIGN, "beacon", host, ["192.0.2.81"], [check.host], check.ts)
    labels = {uid: truth.label for truth in logs.truths for uid in truth.uids}
    for _, row in logs.rows["conn"]:
        row["label"] = labels[row["uid"]]
    logs.write(folder, compressed=True)


if __name__ == "__main__":
    write_demo(Path(sys.argv[1]))
