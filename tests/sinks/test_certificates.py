import hashlib
import ssl
from contextlib import ExitStack

import pytest

from nidplug.doctor.destinations import check_destinations
from nidplug.errors import OutputError
from nidplug.settings import Settings
from nidplug.sinks.remote import Unavailable
from nidplug.sinks.remote.syslog import Syslog
from tests.support.logs import save
from tests.support.program import wait_until
from tests.support.siem import alert, certificate, http_server, rsyslog, webhook

STOCK = "SplunkServerDefaultCert"


@pytest.fixture(scope="module")
def authority(tmp_path_factory):
    return certificate(tmp_path_factory.mktemp("certificates"), "CN:authority")


@pytest.fixture(scope="module")
def stock(authority):
    return certificate(authority.parent, f"CN:{STOCK}", authority)


@pytest.fixture(scope="module")
def loopback(authority):
    return certificate(authority.parent, issuer=authority)


def fingerprint(path):
    return hashlib.sha256(ssl.PEM_cert_to_DER_cert(path.read_text())).digest().hex(":").upper()


def test_an_authority_with_no_key_usage_is_trusted_on_every_python(authority, loopback):
    with http_server(cert=loopback) as server:
        webhook(server.url, ca_file=authority).send([alert()])
        with pytest.raises(Unavailable, match="verify failed"):
            webhook(server.url).send([alert()])
    assert len(server.requests) == 1


@pytest.mark.parametrize("proxy_scheme", [None, "http", "https"])
def test_a_name_or_a_pin_admits_only_that_certificate(proxy_scheme, authority, stock, loopback):
    with http_server(cert=stock) as server, ExitStack() as stack:
        url, route = server.url, {}
        if proxy_scheme:
            proxy = http_server(cert=loopback if proxy_scheme == "https" else None, upstream=server)
            url, route = "https://siem.invalid", {"proxy": stack.enter_context(proxy).url}

        def send(ca_file=authority, **settings):
            webhook(url, ca_file=ca_file, **route, **settings).send([alert()])

        for wrong, words in [
            ({}, "--webhook-cert-name, or pin it with --webhook-cert-pin"),
            ({"webhook_cert_name": "other"}, "not valid for 'other'"),
            ({"webhook_cert_name": STOCK, "ca_file": loopback}, "--ca-file"),
            ({"webhook_cert_pin": fingerprint(authority)}, f"its fingerprint is {fingerprint(stock)}"),
            ({"splunk_cert_pin": fingerprint(stock)}, "verify failed"),
        ]:
            with pytest.raises(Unavailable, match=words):
                send(**wrong)
        assert server.requests == []
        send(webhook_cert_name=STOCK)
        send(ca_file=loopback, webhook_cert_pin=f"sha256 Fingerprint={fingerprint(stock)}")
    assert len(server.requests) == 2


def test_a_pin_does_not_vouch_for_the_proxy(stock):
    with http_server(cert=stock) as proxy, pytest.raises(Unavailable, match="the proxy's must name"):
        webhook("https://siem.invalid", proxy=proxy.url, webhook_cert_pin=fingerprint(stock)).send([alert()])


def test_syslog_takes_a_pin(tmp_path, stock):
    cert = certificate(tmp_path, "DNS:other.example")
    with rsyslog(tmp_path, "tls", cert) as (url, messages):
        with pytest.raises(Unavailable, match="--syslog-cert-pin has another"):
            Syslog(Settings(syslog=url, syslog_cert_pin=fingerprint(stock))).send([alert()])
        Syslog(Settings(syslog=url, syslog_cert_pin=fingerprint(cert), syslog_framing="newline")).send(
            [alert(1)]
        )
        [message] = wait_until(messages, "the message", 20)
    assert alert(1).id in message[-1]


def test_doctor_says_how_to_reach_a_stock_splunk(authority, stock, tmp_path):
    with http_server(cert=stock) as server:
        given = {"splunk": server.url, "splunk_token_file": save(tmp_path / "token", "token")}
        [refused] = check_destinations(Settings(**given, ca_file=authority))
        [pinned] = check_destinations(Settings(**given, splunk_cert_pin=fingerprint(stock)))
    assert all(words in refused.seen for words in (STOCK, "--splunk-cert-name", "--splunk-cert-pin"))
    assert (refused.level, pinned.level) == ("warn", "ok")


@pytest.mark.parametrize(
    ("scheme", "settings", "words"),
    [
        ("https", {"webhook_cert_pin": "AB:CD"}, "must be a SHA-256 fingerprint"),
        ("https", {"webhook_cert_name": ".example.org"}, "must be one name"),
        ("https", {"webhook_cert_name": "a", "webhook_cert_pin": "0" * 64}, "not both"),
        ("http", {"webhook_cert_pin": "0" * 64}, "has no TLS"),
    ],
)
def test_a_name_or_pin_that_could_not_hold_is_refused(scheme, settings, words):
    with pytest.raises(OutputError, match=words):
        webhook(f"{scheme}://127.0.0.1", **settings)
