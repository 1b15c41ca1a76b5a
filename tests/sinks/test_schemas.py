import json
import os
import socket
import subprocess
import sys
from datetime import datetime
from ipaddress import ip_address
from pathlib import Path

import jsonschema
import pytest
import yaml
from ocsf_json_schema import OcsfJsonSchemaEmbedded, get_ocsf_schema

from nidplug.alerts.classes import CLASSES
from nidplug.sinks.files.schema_file import SchemaFile
from nidplug.sinks.schemas import ocsf
from nidplug.sinks.schemas.attack import TECHNIQUES
from nidplug.sinks.schemas.ecs import to_ecs
from tests.support.logs import row, save, scan, tsv
from tests.support.program import alerts_in, cli, zeek_rows
from tests.support.siem import MANY, PING6, alert, closed_port, detailed, new_server
from tests.support.zeek import needs_zeek

ECS_FIELDS = os.environ.get("NIDPLUG_TEST_ECS")
ODD = (MANY, PING6, {"dst": None}, {"is_new": False}, {"proto": "unknown_transport"})
EXAMPLES = (*(alert(**changes) for changes in ODD), detailed(), detailed(dst=None), new_server())


def records(path):
    return list(map(json.loads, path.read_text().splitlines()))


@pytest.fixture
def log(tmp_path):
    return save(tmp_path / "conn.log", tsv(scan()))


def test_findings_are_valid_ocsf(office_log, tmp_path):
    schemas = OcsfJsonSchemaEmbedded(get_ocsf_schema(version=ocsf.VERSION))
    validator = jsonschema.Draft202012Validator(schemas.get_class_schema("detection_finding", []))
    cli("score", office_log, "--ocsf", tmp_path / "ocsf.jsonl")
    found = records(tmp_path / "ocsf.jsonl")
    assert len(found) == 4
    for finding in [*found, *map(ocsf.to_ocsf, EXAMPLES)]:
        validator.validate(finding)
    assert not validator.is_valid(found[0] | {"time": 1.5})


def leaves(record, prefix=""):
    for key, value in record.items():
        yield from leaves(value, f"{prefix}{key}.") if isinstance(value, dict) else [(prefix + key, value)]


@pytest.mark.skipif(not ECS_FIELDS, reason="NIDPLUG_TEST_ECS names no generated/ecs/ecs_flat.yml")
def test_documents_are_valid_ecs():
    fields = yaml.safe_load(Path(ECS_FIELDS).read_text())
    checks = {"date": datetime.fromisoformat, "ip": ip_address, "long": lambda value: type(value) is int}
    for example in (*EXAMPLES, *(alert(technique=technique) for technique in TECHNIQUES)):
        document = to_ecs(example)
        del document["nidplug"]
        for name, value in leaves(document):
            field = fields[name]
            assert isinstance(value, list) == ("array" in field["normalize"]), name
            allowed = [choice["name"] for choice in field.get("allowed_values", ())]
            for item in value if isinstance(value, list) else [value]:
                assert checks.get(field["type"], lambda text: isinstance(text, str))(item), name
                assert item in allowed or not allowed, name


def test_a_findings_values():
    finding = ocsf.to_ocsf(alert(1))
    numbers = {"class_uid": 2004, "type_uid": 200401, "time": 1700000060500, "severity_id": 4}
    assert finding.items() >= (numbers | {"confidence_score": 99}).items()
    assert finding["finding_info"]["uid"] == "0000000000000001"
    assert finding["finding_info"]["title"] == "Brute Force from 10.0.0.1"
    assert finding["finding_info"]["first_seen_time"] == 1700000000250
    assert finding["evidences"][0]["src_endpoint"] == {"ip": "10.0.0.1"}
    assert finding["evidences"][0]["dst_endpoint"] == {"ip": "192.0.2.1", "port": 22}
    assert ocsf.to_ocsf(alert(is_new=False))["type_uid"] == 200402
    assert ocsf.to_ocsf(alert(dst=None))["unmapped"]["dst_port"] == 22


def test_an_ecs_documents_values():
    document = to_ecs(alert(1))
    assert document["@timestamp"] == document["event"]["end"] == "2023-11-14T22:14:20.500000Z"
    assert document["event"].items() >= {"kind": "alert", "id": "0000000000000001", "severity": 73}.items()
    assert document["rule"]["name"] == "Nidplug::Brute_Force"
    assert document["source"] == {"ip": "10.0.0.1"}
    assert document["destination"] == {"ip": "192.0.2.1", "port": 22}
    assert document["threat"]["tactic"] == {"id": ["TA0006"], "name": ["Credential Access"]}
    assert to_ecs(alert(**PING6))["network"]["transport"] == "ipv6-icmp"
    assert not to_ecs(alert(**MANY)).keys() & {"source", "destination", "threat"}
    assert {kind.technique for kind in CLASSES.values()} <= TECHNIQUES.keys()


PEERS = [
    {"dst": "2001:db8::1", "name": "host-0.example", "dst_port": 443, "flows": 2},
    {"dst": "2001:db8::2", "name": "host-1.example", "dst_port": 443, "flows": 1},
]
ADDRESSES = ["10.0.0.1", "192.0.2.1", "2001:db8::1", "2001:db8::2"]
NAMES = ["host-0.example", "host-1.example"]


def test_ecs_has_the_sensor_name_evidence_and_peers():
    document = to_ecs(detailed())
    assert (document["observer"]["name"], document["destination"]["domain"]) == ("dmz", NAMES[0])
    assert document["related"] == {"ip": ADDRESSES, "hosts": NAMES}
    assert (document["nidplug"]["behaviour"], document["nidplug"]["peers"]) == ("beacon", PEERS)
    assert json.dumps(document["nidplug"]["evidence"]) == '{"peers": 2.0, "median_gap": 10.6}'
    assert [peer["dst"] for peer in to_ecs(new_server())["nidplug"]["new_peers"]] == ["198.51.100.2"]


def test_ocsf_has_the_sensor_name_evidence_and_peers():
    finding = ocsf.to_ocsf(detailed())
    [evidence], unmapped = finding["evidences"], finding["unmapped"]
    assert (finding["metadata"]["loggers"], unmapped["sensor"]) == ([{"name": "dmz"}], socket.gethostname())
    assert evidence["dst_endpoint"] == {"ip": "2001:db8::1", "port": 443, "hostname": NAMES[0]}
    assert evidence["data"] == {"peers": 2, "median_gap": 10.6}
    assert (unmapped["behaviour"], unmapped["peers"]) == ("beacon", PEERS)
    assert [item["value"] for item in finding["observables"]] == ADDRESSES + NAMES


def test_a_flow_that_ends_absurdly_late_still_has_a_date(tmp_path):
    log = save(tmp_path / "conn.log", tsv([*scan(), row(**scan()[-1] | {"duration": 1e17, "port": 9})]))
    cli("score", log, "--ecs", tmp_path / "ecs.jsonl")
    assert len(records(tmp_path / "ecs.jsonl")) == 1


@pytest.mark.parametrize("schema", ["ecs", "ocsf"])
@pytest.mark.parametrize(("updates", "lines"), [(False, 6), (True, 8)])
def test_a_schema_file_is_added_to(schema, updates, lines, tmp_path):
    states = [alert(), alert(is_new=False), new_server(), alert(is_new=False, is_milestone=True)]
    for _ in range(2):
        SchemaFile(tmp_path / "a.jsonl", schema, updates).write(states)
    assert len(records(tmp_path / "a.jsonl")) == lines


def test_json_notices_say_what_the_tsv_ones_do(log, tmp_path):
    cli("score", log, "--out", tmp_path)
    [cells] = zeek_rows(tmp_path / "notice.log")
    for _ in range(2):  # each replaces the last, and the folder's outputs are not taken for flows
        assert cli("score", tmp_path, "--out", tmp_path, "--notice-format", "json").exit_code == 0
    [notice] = records(tmp_path / "notice.log")
    assert notice.pop("_path") == "notice"
    assert notice.keys() == {name for name, cell in cells.items() if cell != "-"}
    assert notice["ts"] == float(cells["ts"]) == alerts_in(tmp_path)[0]["last_ts"]
    assert (notice["note"], notice["msg"], notice["n"]) == ("Nidplug::Scan", cells["msg"], int(cells["n"]))
    assert (notice["actions"], notice["email_dest"]) == (["Notice::ACTION_LOG"], [])
    cli("score", save(tmp_path / "quiet", tsv([row()])), "--out", tmp_path, "--notice-format", "json")
    assert not list(tmp_path.glob("*notice.log"))


@needs_zeek
@pytest.mark.parametrize("empty", [False, True])
def test_zeeks_own_json_notices_are_left_alone(empty, log, tmp_path):
    script = (
        'redef enum Notice::Type += { A }; event zeek_init() { NOTICE([$note=A, $peer_descr="nidplug"]); }'
    )
    command = ["zeek", "-b", "base/frameworks/notice", "LogAscii::use_json=T", "-e", script]
    save(tmp_path / "notice.log", "") if empty else subprocess.run(command, cwd=tmp_path, check=True)
    zeeks = (tmp_path / "notice.log").read_text()
    cli("score", log, "--out", tmp_path, "--notice-format", "json")
    assert (tmp_path / "notice.log").read_text() == zeeks
    assert len(records(tmp_path / "nidplug_notice.log")) == 1


def test_an_output_is_imported_only_if_it_is_set(tmp_path):
    def modules(*options):
        script = "import sys; from nidplug.cli import main; main(standalone_mode=False); print(*sys.modules)"
        command = [sys.executable, "-c", script, "score", quiet, "--out", tmp_path, *options]
        return set(subprocess.run(command, capture_output=True, text=True, check=True).stdout.split())

    quiet = save(tmp_path / "conn.log", tsv([row()]))
    with closed_port() as port:
        plain, syslog = modules(), modules("--syslog", f"tcp://127.0.0.1:{port}")
    assert "nidplug.sinks.files.notice_log" in plain
    assert not plain & {
        "nidplug.sinks.remote",
        "nidplug.sinks.files.schema_file",
        "jinja2",
        "httpx",
    }
    assert syslog & {"nidplug.sinks.remote", "httpx"} == {"nidplug.sinks.remote"}
