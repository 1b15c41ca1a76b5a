"""Three simulated days of an office with five true alerts and five false ones.

python -m tests.support.triage FOLDER writes its logs.
"""

import sys
from pathlib import Path

from nidplug_training.simulation import quiet
from nidplug_training.simulation.quiet import exchanges, names
from nidplug_training.simulation.quiet.exchanges import Query, Request
from tests.support.quiet import HOURS, browse, new_logs

DAY = 24 * HOURS
TRUE = {
    name: f"10.1.2.{number}" for number, name in enumerate(("beacon", "tunnel", "theft", "guess", "scan"), 11)
}
FALSE = {
    name: f"10.1.2.{number}"
    for number, name in enumerate(("agent", "pilot", "backup", "lookups", "audit"), 21)
}


def _poll(logs, host, name, server, start, agent):
    for time in logs.beats(start, 180, 0.2, 90):
        exchanges.resolve(logs, time, host, name, server)
        exchanges.http(logs, logs.ends(time, host, server, 80), [Request(time, name, down=40, agent=agent)])


def _scan(logs, host, start):
    for number, port in enumerate(logs.rng.permutation(1000)[:150].tolist()):
        ends = logs.ends(start + number / 50, host, "10.1.0.5", port + 1)
        probe = {"proto": "tcp", "conn_state": "S0", "history": "S", "orig_pkts": 1, "orig_ip_bytes": 44}
        logs.add("conn", ends["ts"] + 5, ends | probe | {"resp_pkts": 0, "resp_ip_bytes": 0})


def _antivirus(logs, host, start):
    for time in logs.beats(start, 20, 0.9, 120):
        name = f"{logs.text(52, names.HEX)}.hash.quillguard-av.example"
        exchanges.lookups(logs, host, [Query(time, name, ["127.0.0.2"])])


def office():
    logs = new_logs(72)
    first, last = logs.start + HOURS, logs.start + 2 * DAY + HOURS
    for host in (*TRUE.values(), *FALSE.values()):
        browse(logs, host)

    quiet.beacon(logs, TRUE["beacon"], 60, 0.2, name="cdn.harbor-metrics.example", start=last, count=150)
    quiet.dns_tunnel(logs, TRUE["tunnel"], name="copper-relay.example", start=last)
    quiet.upload(logs, TRUE["theft"], 300, 6, "tls", name="drop.rare-box.example", start=last + 2 * HOURS)
    quiet.guessing(logs, TRUE["guess"], "ssh", 80, 2, succeeds=True, start=last)
    _scan(logs, TRUE["scan"], last + 3 * HOURS)
    quiet.beacon(logs, TRUE["scan"], 45, 0.2, name="api.ember-sync.example", start=last, count=200)

    _poll(
        logs, FALSE["agent"], "status.inkwell-print.example", logs.outside(), last, "InkwellPrintMonitor/4.2"
    )
    server, others = logs.outside(), [f"10.1.3.{number}" for number in range(1, 6)]
    for host, start in ((FALSE["pilot"], first), *((other, last) for other in others)):
        _poll(logs, host, "hub.fleetdesk.example", server, start, exchanges.BROWSER)
    for host, start in ((FALSE["lookups"], first), *((other, last) for other in others)):
        _antivirus(logs, host, start)
    server = logs.outside()
    for night in (first, first + DAY, last):
        quiet.upload(
            logs,
            FALSE["backup"],
            400,
            1,
            "tls",
            name="vault.acorn-backup.example",
            server=server,
            start=night,
        )
        _scan(logs, FALSE["audit"], night)
    return logs


if __name__ == "__main__":
    office().write(Path(sys.argv[1]))
