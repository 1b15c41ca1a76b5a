"""ICMP errors in Zeek's form, as flows of their own."""

import pytest

from nidplug.sources.logs import blocks
from tests.support.logs import json_lines, save
from tests.support.program import alerts_in, cli

SCANNER = "10.9.0.66"


def packet(at, src, src_port, dst, dst_port, proto):
    ends = {"id.orig_h": src, "id.orig_p": src_port, "id.resp_h": dst, "id.resp_p": dst_port}
    counts = {"orig_pkts": 1, "orig_ip_bytes": 96, "resp_pkts": 0, "resp_ip_bytes": 0}
    state = "S0" if proto == "udp" else "OTH"
    return {"ts": 1.7e9 + at, "uid": f"C{at:.4f}", **ends, "proto": proto, "conn_state": state, **counts}


def stranger(number):
    return f"45.9.{1 + number // 250}.{1 + number % 250}"


def sweep():
    for number in range(600):
        yield packet(number / 200, SCANNER, 40000, stranger(number), 161, "udp")
        yield packet(number / 200 + 0.0001, stranger(number), 3, SCANNER, 3, "icmp")


def flood(kind, code, victim, count):
    return (
        packet(4 + number / 2000, stranger(number), kind, victim, code, "icmp") for number in range(count)
    )


def found(rows, folder):
    assert cli("score", save(folder / "conn.log", json_lines(rows)), "--out", folder).exit_code == 0
    return sorted((alert["label"], alert["src"] or alert["dst"]) for alert in alerts_in(folder))


@pytest.mark.parametrize("block_bytes", [1 << 14, 1 << 22])
def test_the_errors_that_a_sweep_draws_are_no_flood(block_bytes, tmp_path, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", block_bytes)
    assert found(list(sweep()), tmp_path) == [("Scan", SCANNER)]


@pytest.mark.parametrize(
    ("kind", "code", "victim", "count"),
    [(3, 3, "10.9.0.7", 500), (8, 0, SCANNER, 500), (0, 8, SCANNER, 500), (3, 3, SCANNER, 2000)],
    ids=["errors at another host", "pings", "replies to no ping", "more errors than probes"],
)
def test_a_true_icmp_flood_alerts_beside_a_sweep(kind, code, victim, count, tmp_path):
    rows = [*sweep(), *flood(kind, code, victim, count)]
    assert found(rows, tmp_path) == [("Flood", victim), ("Scan", SCANNER)]
