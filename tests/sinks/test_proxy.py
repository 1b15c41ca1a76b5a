"""siem.invalid exists only behind the tests' proxy."""

import pytest

from nidplug.doctor.destinations import check_destinations
from nidplug.settings import Settings
from nidplug.sinks.remote import Unavailable
from tests.support.logs import save, scan, tsv
from tests.support.program import cli
from tests.support.siem import alert, certificate, http_server, webhook


@pytest.fixture
def cert(tmp_path):
    return certificate(tmp_path, "DNS:siem.invalid")


def test_a_proxy_from_the_environment_sees_neither_token_nor_path(cert, tmp_path):
    log = save(tmp_path / "conn.log", tsv(scan()))
    with http_server(cert=cert) as server, http_server(upstream=server) as proxy:
        env = {"HTTPS_PROXY": proxy.url.replace("//", "//user:pass@"), "NIDPLUG_WEBHOOK_TOKEN": "s3cret"}
        result = cli("score", log, "--webhook", "https://siem.invalid/hook", "--ca-file", cert, env=env)
    [tunnel], [sent] = proxy.requests, server.requests
    assert (tunnel.path, tunnel.headers["Proxy-Authorization"]) == ("siem.invalid:443", "Basic dXNlcjpwYXNz")
    assert "s3cret" not in str(tunnel)
    assert (sent.path, sent.headers["Authorization"]) == ("/hook", "Bearer s3cret")
    assert "Proxy-Authorization" not in sent.headers
    assert f"siem.invalid port 443 through the proxy 127.0.0.1:{proxy.server_port}" in result.stderr
    assert "pass" not in result.output


def test_a_proxy_may_speak_tls_itself(cert, tmp_path):
    own = certificate(tmp_path)
    both = save(tmp_path / "both.pem", cert.read_text() + own.read_text())
    with http_server(cert=cert) as server, http_server(cert=own, upstream=server) as proxy:
        webhook("https://siem.invalid", proxy=proxy.url, ca_file=both).send([alert()])
        with pytest.raises(Unavailable, match="verify failed"):
            webhook("https://siem.invalid", proxy=proxy.url, ca_file=cert).send([alert()])
    assert (len(proxy.requests), len(server.requests)) == (1, 1)


def test_the_certificate_behind_a_proxy_is_verified(cert):
    with (
        http_server(cert=cert) as server,
        http_server(upstream=server) as proxy,
        pytest.raises(Unavailable, match="verify failed"),
    ):
        webhook("https://other.invalid", proxy=proxy.url, ca_file=cert).send([alert()])
    assert server.requests == []


def test_plain_http_is_forwarded_and_a_refused_tunnel_is_explained():
    with http_server((200, {}), (407, {})) as proxy:
        webhook("http://siem.invalid/hook", proxy=proxy.url).send([alert()])
        with pytest.raises(Unavailable, match="the proxy answered HTTP 407"):
            webhook("https://siem.invalid", proxy=proxy.url).send([alert()])
    assert proxy.requests[0].path == "http://siem.invalid/hook"


@pytest.mark.parametrize(
    ("url", "setting", "expected"),
    [
        ("https://siem.invalid", None, "secure.invalid"),
        ("http://siem.invalid", None, "plain.invalid"),
        ("https://siem.invalid", "http://own.invalid", "own.invalid"),
        ("https://siem.invalid", "none", None),
        ("https://siem.inside.invalid", "http://own.invalid", None),
        ("https://192.0.2.7", None, None),
        ("https://198.51.100.7", None, "secure.invalid"),
        ("http://localhost", "http://own.invalid", None),
        ("https://[::1]", None, None),
    ],
)
def test_which_proxy_is_chosen(url, setting, expected, monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", "secure.invalid:3128")
    monkeypatch.setenv("http_proxy", "http://plain.invalid")
    monkeypatch.setenv("NO_PROXY", ".inside.invalid, 192.0.2.0/24")
    proxy = webhook(url, proxy=setting).client.proxy
    assert (proxy and proxy.url.host) == expected


def test_doctor_goes_through_the_proxy_with_the_client_certificate(cert, tmp_path):
    client = certificate(tmp_path, "DNS:sensor.example")
    with http_server(cert=cert, client=client) as server, http_server(upstream=server) as proxy:
        way = {"webhook": "https://siem.invalid", "proxy": proxy.url, "ca_file": cert}
        [bare] = check_destinations(Settings(**way))
        [shown] = check_destinations(
            Settings(**way, client_cert=client, client_key=client.with_suffix(".key"))
        )
        [plain] = check_destinations(Settings(webhook="http://siem.invalid", proxy=proxy.url))
    assert (bare.level, shown.level, plain.level) == ("warn", "ok", "warn")
    assert "wants a client certificate" in bare.seen
    assert "through the proxy" in shown.seen
    assert ([sent.path for sent in proxy.requests], server.requests) == (["siem.invalid:443"] * 2, [])
