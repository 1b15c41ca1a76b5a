"""Real Suricata, and EVE records written by hand."""

import json
import shutil
import subprocess
from datetime import UTC, datetime

import pytest

needs_suricata = pytest.mark.skipif(not shutil.which("suricata"), reason="Suricata is not installed")
_CONFIG = """%YAML 1.1
---
unix-command: {{enabled: no}}
af-packet: [{{interface: default, threads: 1, cluster-id: 9, cluster-type: cluster_flow}}]
outputs:
  - eve-log: {{enabled: yes, filetype: {kind}, filename: "{name}", community-id: true, types: {types}}}
"""


def suricata_command(folder, socket=None, rules="", types="[alert, http, flow]"):
    """To be run in `folder`, with a source of packets added."""
    folder.mkdir(exist_ok=True)
    (folder / "suricata.yaml").write_text(
        _CONFIG.format(kind="unix_stream" if socket else "regular", name=socket or "eve.json", types=types)
    )
    (folder / "test.rules").write_text(rules)
    return ["suricata", "-c", "suricata.yaml", "-S", "test.rules", "-k", "none", "-l", "."]


def run_suricata(pcap, folder, socket=None, **options):
    command = [*suricata_command(folder, socket, **options), "-r", str(pcap)]
    subprocess.run(command, cwd=folder, check=True, capture_output=True, timeout=120)
    return folder / "eve.json"


def stamp(seconds):
    return datetime.fromtimestamp(1_700_000_000 + seconds, UTC).strftime("%Y-%m-%dT%H:%M:%S.%f%z")


def eve_flow(number, start=0.0, written=100.0, flags=("02", "00"), packets=(1, 0), size=(58, 0), **changes):
    counts = dict(
        zip(
            ("pkts_toserver", "pkts_toclient", "bytes_toserver", "bytes_toclient"),
            packets + size,
            strict=True,
        )
    )
    record = {
        "timestamp": stamp(written),
        "flow_id": number,
        "event_type": "flow",
        "src_ip": "10.0.0.1",
        "src_port": 40000,
        "dest_ip": "192.0.2.1",
        "dest_port": 80,
        "proto": "TCP",
        "flow": counts | {"start": stamp(start), "end": stamp(start)},
        "tcp": {"tcp_flags_ts": flags[0], "tcp_flags_tc": flags[1]},
    }
    return json.dumps(record | changes, separators=(",", ":")) + "\n"
