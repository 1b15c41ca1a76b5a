import json
import logging
import time
from contextlib import closing
from email.utils import formatdate
from types import SimpleNamespace

import pytest

from nidplug.settings import Settings
from nidplug.sinks.remote import Receipt, TooSlow, Unavailable, http_client
from nidplug.sinks.remote.elasticsearch import Elasticsearch
from nidplug.sinks.remote.outbox import Outbox
from nidplug.sinks.remote.splunk import Splunk
from nidplug.sinks.remote.spool import Spool
from tests.support.logs import save, scan, tsv
from tests.support.program import alerts_in, cli, wait_until
from tests.support.siem import alert, certificate, endless_server, http_server, new_server, webhook

TOKEN = "s3cret-token"
HEC_SUCCESS = (200, {"text": "Success", "code": 0})


def bulk(*outcomes):
    """Each is a status, or a status and a type of error."""
    items = [
        {"status": outcome}
        if isinstance(outcome, int)
        else {"status": outcome[0], "error": {"type": outcome[1], "reason": "why"}}
        for outcome in outcomes
    ]
    return 200, {
        "errors": any("error" in item for item in items),
        "items": [{"create": item} for item in items],
    }


def deliver(destination, count):
    """How many were not delivered."""
    outbox = Outbox([destination], Spool(None, 1000), False, 20)
    outbox.write(list(map(alert, range(count))))
    outbox.close()
    return outbox.undelivered


def numbers(records):
    return [int(record["id"], 16) for record in records]


@pytest.fixture
def log(tmp_path):
    return save(tmp_path / "conn.log", tsv(scan()))


@pytest.fixture
def token(tmp_path):
    return save(tmp_path / "token", f"{TOKEN}\n")


def test_score_feeds_all_three_over_tls(log, token, tmp_path):
    cert = certificate(tmp_path)
    with http_server(
        lambda request: bulk(201) if "_bulk" in request.path else HEC_SUCCESS, cert=cert
    ) as server:
        settings = {
            "webhook": f"{server.url}/hook?key=1",
            "splunk": server.url,
            "splunk_token_file": token.name,
            "splunk_index": "ids",
            "elasticsearch": f"{server.url}/es/",
            "ca_file": cert.name,
            "send_format": "ocsf",
        }
        config = save(tmp_path / "a.toml", "".join(f'{key} = "{value}"\n' for key, value in settings.items()))
        tokens = {"NIDPLUG_WEBHOOK_TOKEN": "hook", "NIDPLUG_ELASTICSEARCH_TOKEN": "a2V5"}
        assert cli("score", log, "--out", tmp_path, "--config", config, env=tokens).exit_code == 0
    [found] = alerts_in(tmp_path)
    elastic, hook, splunk = sorted(server.requests, key=lambda request: request.path)

    assert (hook.path, hook.headers["Authorization"]) == ("/hook?key=1", "Bearer hook")
    [finding] = json.loads(hook.body)
    assert finding["finding_info"]["uid"] == found["id"]

    assert (splunk.path, splunk.headers["Authorization"]) == ("/services/collector/event", f"Splunk {TOKEN}")
    [event] = splunk.lines
    assert (event["time"], event["index"], event["event"]) == (round(found["last_ts"], 3), "ids", finding)

    assert elastic.path == "/es/logs-nidplug.alerts-default/_bulk"
    assert (
        elastic.headers.items()
        >= {"Authorization": "ApiKey a2V5", "Content-Type": "application/x-ndjson"}.items()
    )
    assert elastic.body.endswith("}\n")
    action, document = elastic.lines
    assert action["create"]["_id"].startswith(f"{found['id']}-")
    assert document["event"]["id"] == found["id"]


def test_alerts_go_in_order_in_batches_and_again_after_a_429_or_503():
    with http_server((429, {}), (503, {}), (204, {})) as server:
        assert deliver(webhook(server.url), 250) == 0
    first, second, third = list(range(100)), list(range(100, 200)), list(range(200, 250))
    assert [numbers(json.loads(sent.body)) for sent in server.requests] == [
        first,
        first,
        first,
        second,
        third,
    ]


def test_retry_after_is_heeded():
    cases = {"120": 120, "9" * 400: 900, formatdate(time.time() + 1e6): 900, formatdate(0): 0, "soon": 0}
    for header, seconds in cases.items():
        with http_server((429, {}, ("Retry-After", header))) as server, pytest.raises(Unavailable) as caught:
            webhook(server.url).send([alert()])
        assert caught.value.wait == seconds
    with http_server((429, {}, ("Retry-After", "120"))) as server:
        assert deliver(webhook(server.url), 1) == 1
    assert len(server.requests) == 1


def test_a_refused_batch_is_halved_until_the_bad_alert_stands_alone(warnings):
    taken = []

    def fussy(request):
        batch = numbers(json.loads(request.body))
        status = 413 if len(batch) > 4 else 400 if 5 in batch else 200
        taken.extend(batch * (status == 200))
        return status, {}

    with http_server(fussy) as server:
        assert deliver(webhook(server.url), 10) == 1
    assert taken == [0, 1, 2, 3, 4, 6, 7, 8, 9]
    assert warnings == ["webhook refused alert 0000000000000005, which is dropped: HTTP 400 Bad Request"]


def test_only_what_failed_of_a_bulk_request_goes_again(warnings, tmp_path):
    busy, bad, closed = (
        "es_rejected_execution_exception",
        "document_parsing_exception",
        "index_closed_exception",
    )
    partly = bulk(201, (429, busy), (400, bad), (409, "version_conflict_engine_exception"), (400, closed))
    with http_server(partly, bulk(201, 201)) as server:
        settings = Settings(
            elasticsearch=server.url, elasticsearch_token_file=save(tmp_path / "token", "user:pass")
        )
        assert deliver(Elasticsearch(settings), 5) == 1
    first, second = server.requests
    assert second.lines == first.lines[2:4] + first.lines[8:10]
    assert first.headers["Authorization"] == "Basic dXNlcjpwYXNz"
    assert warnings[0] == f"elasticsearch refused alert 0000000000000002, which is dropped: 400 {bad}: why"


def stored(status, failure_store, kind=None):
    error = {"error": {"type": kind, "reason": "why"}} if kind else {}
    return {"create": {"status": status, "failure_store": failure_store, **error}}


def test_a_document_in_the_failure_store_is_neither_delivered_nor_sent_again(warnings):
    with http_server((200, {"errors": False, "items": [stored(201, "used")]})) as server:
        assert deliver(Elasticsearch(Settings(elasticsearch=server.url)), 1) == 1
    assert len(server.requests) == 1
    assert "logs-nidplug.alerts-default::failures" in warnings[0]


def test_a_document_that_missed_the_failure_store_goes_by_its_error():
    items = [
        stored(400, "not_enabled", "illegal_argument_exception"),
        stored(400, "failed", "document_parsing_exception"),
        stored(429, "failed", "cluster_block_exception"),
        stored(409, "not_enabled", "version_conflict_engine_exception"),
    ]
    with http_server((200, {"errors": True, "items": items})) as server:
        receipt = Elasticsearch(Settings(elasticsearch=server.url)).send(list(map(alert, range(4))))
    assert (list(receipt.refused), list(receipt.retry), list(receipt.kept)) == ([0, 1], [2], [])
    assert "the failure store failed too" in receipt.refused[1]


def test_each_state_has_its_own_document_and_a_repeat_has_the_same():
    states = [alert(), alert(severity="critical"), new_server(), new_server(host=3), new_server(new_peers=())]
    repeats = [alert(), alert(is_new=False, is_milestone=True)]
    with http_server(bulk(*[201] * 7)) as server:
        Elasticsearch(Settings(elasticsearch=server.url)).send([*states, *repeats])
    ids = [action["create"]["_id"] for action in server.requests[0].lines[::2]]
    assert (len(set(ids[:5])), ids[5:]) == (5, [ids[0], ids[0]])


@pytest.mark.parametrize(
    ("url", "start"),
    [
        ("http://127.0.0.1:{}", b"HTTP/1.1 200 OK\r\nX-Slow: "),
        ("http://127.0.0.1:{}", b"HTTP/1.1 200 OK\r\nContent-Length: 99999\r\n\r\n"),
        ("http://127.0.0.1:{}", b"HTTP/1.0 200 OK\r\n\r\n"),
        ("https://127.0.0.1:{}", b"\x16\x03\x03\x3f\xff"),
        ("https://siem.invalid", b"HTTP/1.1 200 OK\r\nX-Slow: "),
    ],
    ids=["headers", "body", "body of no length", "handshake", "proxy"],
)
def test_an_answer_that_drips_is_given_up(url, start, monkeypatch):
    monkeypatch.setattr(http_client, "REQUEST_SECONDS", 0.2)
    with endless_server(start, b"a") as port, pytest.raises(TooSlow, match=r"no whole answer in 0\.2 s"):
        webhook(url.format(port), proxy=f"127.0.0.1:{port}").send([alert()])


def test_a_batch_that_runs_out_of_time_goes_again_in_halves():
    def send(alerts):
        sizes.append(len(alerts))
        if len(sizes) == 1:
            raise TooSlow("slow")
        return Receipt()

    sizes = []
    assert deliver(SimpleNamespace(name="slow", batch=8, send=send), 8) == 0
    assert sizes == [8, 4, 4]


def test_an_endless_answer_is_read_only_so_far():
    with endless_server(b"HTTP/1.0 200 OK\r\n\r\n", bytes(1 << 16), pause=0) as port:
        assert webhook(f"http://127.0.0.1:{port}").send([alert()]) == Receipt()


def test_neither_an_answer_that_is_not_http_nor_a_library_tells_a_secret(caplog):
    caplog.set_level(logging.INFO)
    with endless_server(b"hidden\r\n\r\n", b"a") as port, pytest.raises(Unavailable) as caught:
        webhook(f"http://127.0.0.1:{port}/hidden").send([alert()])
    assert str(caught.value) == f"127.0.0.1 port {port}: no HTTP answer (RemoteProtocolError)"
    with http_server() as server:
        webhook(f"{server.url}/hidden/a%2Fb?c=%20").send([alert()])
    assert server.requests[0].path == "/hidden/a%2Fb?c=%20"
    assert "hidden" not in caplog.text


def test_a_server_that_demands_a_client_certificate_is_shown_it(log, tmp_path):
    cert, client = certificate(tmp_path), certificate(tmp_path, "DNS:sensor.example")
    shown = ["--client-cert", client, "--client-key", client.with_suffix(".key")]
    with http_server(cert=cert, client=client) as server:
        with pytest.raises(Unavailable, match="wants a client certificate"):
            webhook(server.url, ca_file=cert).client.probe()
        assert cli("score", log, "--webhook", server.url, "--ca-file", cert, *shown).exit_code == 0
    assert len(server.requests) == 1


def test_splunk_loses_only_the_event_that_it_names(token):
    def collector(request):
        batch = numbers(line["event"] for line in request.lines)
        if 1 in batch:
            return 400, {"text": "Invalid data format", "code": 6, "invalid-event-number": batch.index(1)}
        taken.extend(batch)
        return HEC_SUCCESS

    taken = []
    with http_server((503, {"text": "Server is busy", "code": 9}), collector) as server:
        assert deliver(Splunk(Settings(splunk=server.url, splunk_token_file=token)), 3) == 1
    assert taken == [0, 2]


def test_a_server_that_refuses_every_alert_is_down_and_they_all_wait():
    with (
        http_server((400, {})) as server,
        closing(Outbox([webhook(server.url)], Spool(None, 99), False, 20)) as outbox,
    ):
        outbox.write(list(map(alert, range(30))))
        wait_until(lambda: outbox.couriers[0].down, "the warning")
        server.script[:] = [(200, {})]
    assert (outbox.couriers[0].delivered, outbox.undelivered) == (30, 0)


def test_batches_grow_again_after_a_bad_alert():
    with http_server(lambda sent: (400 if 0 in numbers(json.loads(sent.body)) else 200, {})) as server:
        assert deliver(webhook(server.url), 500) == 1
    assert len(server.requests) < 40


@pytest.mark.parametrize(
    ("name", "answer", "words"),
    [
        (
            "splunk",
            (400, {"text": "Incorrect index", "code": 7, "invalid-event-number": 0}),
            "Incorrect index",
        ),
        ("splunk", (403, {"text": f"Invalid token {TOKEN}", "code": 4}), "Invalid token ***"),
        ("splunk", (200, "a login page"), "not an HTTP Event Collector's"),
        (
            "elasticsearch",
            (401, {"error": {"type": "security_exception", "reason": TOKEN}}),
            "security_exception",
        ),
        ("elasticsearch", (400, {"error": "no handler found for uri [/hidden/a/_bulk]"}), "no handler found"),
        ("elasticsearch", bulk((400, "mapper_parsing_exception")), "mapper_parsing_exception"),
        ("webhook", (400, {}), "HTTP 400"),
        ("elasticsearch", (200, {"items": [7]}), "not the bulk API's"),
        ("webhook", (404, {}), "HTTP 404"),
        ("webhook", (302, {}, ("Location", "/elsewhere")), "redirects are not followed"),
    ],
)
def test_a_fault_of_set_up_keeps_the_alerts_and_tells_no_secret(name, answer, words, log, token, tmp_path):
    with http_server(answer) as server:
        options = [f"--{name}", f"{server.url}/hidden", f"--{name}-token-file", token]
        result = cli("score", log, "--out", tmp_path, *options)
    assert result.exit_code == 1
    assert words in result.stderr
    assert f"1 alert not sent to {name}: kept in {tmp_path}" in result.stderr
    assert all(sent.path.startswith("/hidden") for sent in server.requests)
    for secret in (TOKEN, "hidden"):
        assert secret not in result.output
        assert secret.encode() not in (tmp_path / "nidplug.spool").read_bytes()


@pytest.mark.parametrize(("name", "trusted"), [("IP:127.0.0.1", False), ("DNS:other.example", True)])
def test_a_certificate_that_does_not_verify_gets_nothing(name, trusted, token, tmp_path):
    cert = certificate(tmp_path, name)
    with http_server(cert=cert) as server, pytest.raises(Unavailable, match="verify failed"):
        webhook(server.url, webhook_token_file=token, ca_file=cert if trusted else None).send([alert()])
    assert server.requests == []


def test_a_new_token_is_taken_up_and_loopback_is_not_proxied(token, monkeypatch):
    with http_server() as server, http_server() as proxy:
        monkeypatch.setenv("http_proxy", proxy.url)
        monkeypatch.setenv("no_proxy", "")
        hook = webhook(server.url, webhook_token_file=token)
        save(token, "new")
        hook.send([alert()])
    assert ([sent.headers["Authorization"] for sent in server.requests], proxy.requests) == (
        ["Bearer new"],
        [],
    )


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--webhook http://siem.invalid --webhook-token-file token", "in the clear"),
        ("--splunk http://127.0.0.1.invalid --splunk-token-file token", "in the clear"),
        ("--splunk https://siem.invalid", "needs a token"),
        (f"--splunk https://siem.invalid --splunk-token-file {TOKEN}", "can't read the token file"),
        ("--splunk https://siem.invalid --splunk-token-file lines", "one line"),
        (f"--elasticsearch https://user:{TOKEN}@siem.invalid", "no user or password"),
        ("--elasticsearch https://siem.invalid --elasticsearch-index A/b", "lower-case"),
        (f"--webhook https://siem.invalid:{TOKEN}", "https://HOST[:PORT]"),
        ("--webhook https://siem.invalid --ca-file token", "can't read certificates"),
        ("--webhook https://siem.invalid --client-key token", "needs --client-cert"),
        ("--syslog tls://siem.invalid --client-cert token", "must be a pair"),
        (f"--webhook https://siem.invalid --proxy socks5://user:{TOKEN}@proxy.invalid", "--proxy must be"),
        (f"--webhook https://siem.invalid --proxy http://proxy.invalid:{TOKEN}", "--proxy must be"),
        ("--webhook http://siem.invalid --webhook-token-file token --proxy proxy.invalid", "in the clear"),
        ("--syslog siem.invalid:514", "tls://HOST[:PORT]"),
        ("--sink pager", "there is no sink pager"),
    ],
)
def test_unsafe_or_mistaken_settings_are_refused(options, words, token, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save(tmp_path / "lines", f"{TOKEN}\nX-Other: header")
    # With no flows there is no alert, so nothing would be sent even if a guard failed.
    result = cli("score", save(tmp_path / "empty.log", tsv([])), *options.split())
    assert result.exit_code == 2
    assert words in result.stderr
    assert TOKEN not in result.output
