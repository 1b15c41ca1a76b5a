"""EVE alerts against Suricata's schema, and against an alert of its own."""

import json
import os
from pathlib import Path

import jsonschema
import pytest

from nidplug.alerts.alert import Sample
from nidplug.sinks.files.eve import EveAlerts
from tests.support.packets import Pcap
from tests.support.siem import MANY, alert, detailed, new_server
from tests.support.suricata import needs_suricata, run_suricata

SCHEMA = os.environ.get("NIDPLUG_TEST_EVE_SCHEMA")
_MATCHES = ("itype:8", *(f'{key}; content:"example"' for key in ("dns.query", "tls.sni", "http.host")))
RULES = "".join(
    f'alert ip any any -> any any (msg:"a"; {match}; metadata: tag a, mitre_technique_id T1; sid:{sid};)\n'
    for sid, match in enumerate(_MATCHES, 1)
)


@pytest.fixture
def records(tmp_path):
    """One of each shape."""
    samples = (
        Sample("1234", "10.0.0.1", 8, "10.0.0.2", 0, "icmp"),
        Sample("C1", "2001:db8::1", 128, "2001:db8::2", 129, "icmp"),
        Sample("C2", "10.0.0.1", 0, "10.0.0.2", 0, "unknown_transport"),
    )
    alerts = [
        *(alert(), alert(**MANY), new_server(), detailed(), detailed(dst_port=80)),
        detailed(dst_port=53, technique="T1071.004"),
        *(alert(sample=sample) for sample in samples),
    ]
    EveAlerts(tmp_path / "alerts.json").write(alerts)
    written = [json.loads(line) for line in (tmp_path / "alerts.json").read_text().splitlines()]
    assert len(written) == len(alerts)
    assert {"dns", "http", "tls", "flow_id", "icmp_type"} <= {key for record in written for key in record}
    return written


def types_of(record, prefix=""):
    for key, value in record.items():
        if isinstance(value, dict):
            yield from types_of(value, f"{prefix}{key}.")
        else:
            yield prefix + key, type(value)


@pytest.mark.skipif(not SCHEMA, reason="NIDPLUG_TEST_EVE_SCHEMA does not name Suricata's etc/schema.json")
def test_alerts_fit_suricatas_schema(records):
    validator = jsonschema.Draft202012Validator(json.loads(Path(SCHEMA).read_text()))
    assert [error.message for record in records for error in validator.iter_errors(record)] == []


@needs_suricata
def test_alerts_have_only_the_keys_and_types_of_suricatas_own(records, tmp_path):
    pcap, client = Pcap(), ("10.9.0.5", 40000)
    pcap.ip(0, client[0], "10.9.0.6", 1, b"\x08" + bytes(7))
    pcap.lookup(1, client, b"example.org", ["192.0.2.1"])
    pcap.tls(2, client, ("192.0.2.1", 443), b"example.org")
    turns = [(True, b"GET / HTTP/1.1\r\nHost: example.org\r\n\r\n"), (False, b"HTTP/1.1 204 No\r\n\r\n")]
    pcap.session(3, client, ("192.0.2.1", 80), turns)
    log = run_suricata(pcap.save(tmp_path / "a.pcap"), tmp_path, rules=RULES, types="[alert]")
    known = {pair for line in log.read_text().splitlines() for pair in types_of(json.loads(line))}
    assert {pair for record in records for pair in types_of(record)} - known == set()
