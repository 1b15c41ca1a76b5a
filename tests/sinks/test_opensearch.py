"""The Elasticsearch output against a real server of the bulk API."""

import json
import tempfile
from contextlib import closing
from pathlib import Path

import pytest

from nidplug.settings import Settings
from nidplug.sinks.remote.elasticsearch import Elasticsearch
from nidplug.sinks.remote.outbox import Outbox
from nidplug.sinks.remote.spool import Spool
from tests.support.opensearch import OpenSearch, needs_opensearch
from tests.support.program import cli, wait_until
from tests.support.siem import MANY, PING6, alert, detailed

pytestmark = needs_opensearch
TEMPLATE = Path(__file__).parents[2] / "packaging/opensearch-template.json"


@pytest.fixture(scope="module")
def server():
    with tempfile.TemporaryDirectory() as folder:  # pytest's own is shut to other users
        running = OpenSearch(Path(folder))
        try:
            running.start()
            assert running.ask("PUT", "_index_template/nidplug", json.loads(TEMPLATE.read_text()))[
                "acknowledged"
            ]
            yield running
        finally:
            running.kill()


def destination(server, index):
    return Elasticsearch(Settings(elasticsearch=server.url, elasticsearch_index=index))


def outbox_to(server, index):
    return closing(Outbox([destination(server, index)], Spool(None, 9000), True, 60))


def test_alerts_can_be_found_by_network_and_time_and_a_repeat_adds_none(server, office_log):
    stream = "logs-nidplug.alerts-default"
    for _ in range(2):
        assert cli("score", office_log, "--elasticsearch", server.url).exit_code == 0
    assert len(server.ask("GET", f"_data_stream/{stream}")["data_streams"]) == 1
    assert len(server.found(stream)) == 4
    assert len(server.found(stream, {"term": {"related.ip": "10.0.0.0/8"}})) == 4
    assert len(server.found(stream, {"term": {"rule.name": "Nidplug::Scan"}})) == 1
    assert server.found(stream, {"range": {"event.start": {"lt": "2001||/y", "format": "yyyy"}}}) == []


def test_an_update_is_another_document_with_the_same_event_id(server):
    stream, states = "logs-nidplug.alerts-updates", [alert(), alert(flows=9, is_new=False)]
    receipt = destination(server, stream).send([*states, alert(1, **MANY), alert(2, **PING6)])
    assert (list(receipt.retry), receipt.refused) == ([], {})
    found = server.found(stream, {"term": {"event.id": alert().id}})
    assert sorted(document["nidplug"]["flows"] for document in found) == [5, 9]


def test_peers_can_be_found_by_network_and_evidence_by_size(server):
    stream = "logs-nidplug.alerts-peers"
    destination(server, stream).send(
        [detailed(0, evidence={"gap": 10}), detailed(1, 256, evidence={"gap": 10.6})]
    )
    assert len(server.found(stream, {"term": {"nidplug.peers.dst": "2001:db8::80/121"}})) == 1
    assert len(server.found(stream, {"range": {"nidplug.evidence.gap": {"gt": 10.5}}})) == 1


def test_a_document_that_does_not_fit_is_dropped_alone(server):
    server.ask("PUT", "narrow", {"mappings": {"properties": {"destination.port": {"type": "byte"}}}})
    with outbox_to(server, "narrow") as outbox:
        outbox.write([alert(0), alert(1, dst_port=443), alert(2)])
    assert (outbox.undelivered, len(server.found("narrow"))) == (1, 2)


@pytest.mark.parametrize(
    ("index", "fault"),
    [
        ("blocked", {"settings": {"index.blocks.write": True}}),
        ("clashing", {"mappings": {"properties": {"event": {"type": "keyword"}}}}),
    ],
)
def test_alerts_wait_until_an_index_is_mended(server, index, fault):
    server.ask("PUT", index, fault)
    with outbox_to(server, index) as outbox:
        outbox.write(list(map(alert, range(3))))
        wait_until(lambda: outbox.couriers[0].down, "the warning")
        server.ask("DELETE", index)
        wait_until(lambda: outbox.couriers[0].delivered == 3, "the alerts")
    assert len(server.found(index)) == 3


def test_a_server_that_is_killed_in_mid_run_gets_each_alert_once(server):
    stream = "logs-nidplug.alerts-killed"
    with outbox_to(server, stream) as outbox:
        outbox.write(list(map(alert, range(5000))))
        wait_until(lambda: outbox.couriers[0].delivered, "the first batch")
        server.kill()
        outbox.write([alert(5000)])
        server.start()
        wait_until(lambda: outbox.couriers[0].delivered == 5001, "the rest", 180)
    assert len(server.found(stream)) == 5001
