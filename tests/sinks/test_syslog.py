import json
import socket
import ssl
import threading
from contextlib import suppress

import pytest

from nidplug.alerts.alert import Alert
from nidplug.sinks.remote import Unavailable
from nidplug.sinks.remote.syslog import Syslog
from nidplug.sinks.schemas.ocsf import to_ocsf
from tests.support.logs import save, scan, tsv
from tests.support.program import alerts_in, cli, wait_until
from tests.support.siem import alert, certificate, rsyslog, server_tls


@pytest.mark.parametrize("scheme", ["udp", "tcp", "tls"])
def test_rsyslog_parses_each_message(scheme, tmp_path):
    cert = certificate(tmp_path) if scheme == "tls" else None
    awkward = alert(100, label="Né w\nclass", severity="low", uids=('C"\n<13>1 - forged\0',))
    with rsyslog(tmp_path, scheme, cert) as (url, messages):
        log, trust = save(tmp_path / "conn.log", tsv(scan())), ["--ca-file", cert] if cert else []
        assert cli("score", log, "--out", tmp_path, "--syslog", url, *trust).exit_code == 0
        Syslog(url, cert, Alert.to_json).send([*map(alert, range(100)), awkward])
        wait_until(lambda: len(messages()) == 102, "the messages", 20)
    scanned, first, *_, last = messages()
    assert (scanned[1], json.loads(scanned[-1])) == ("local0.warning", alerts_in(tmp_path)[0])
    header = [
        "1",
        "local0.err",
        "2023-11-14T22:14:20.500000Z",
        socket.gethostname(),
        "nidplug",
        "Brute_Force",
    ]
    assert first[:-1] == header
    assert (last[1], last[5]) == ("local0.notice", "N__w_class")
    assert json.loads(last[-1])["uids"] == list(awkward.uids)


@pytest.mark.parametrize(("name", "trusted"), [("IP:127.0.0.1", False), ("DNS:other.example", True)])
def test_a_certificate_that_does_not_verify_gets_nothing(name, trusted, tmp_path):
    cert = certificate(tmp_path, name)
    with rsyslog(tmp_path, "tls", cert) as (url, messages), pytest.raises(Unavailable, match="verify failed"):
        Syslog(url, cert if trusted else None, Alert.to_json).send([alert()])
    assert messages() == []


@pytest.mark.parametrize("scheme", ["tcp", "tls"])
def test_a_server_that_hangs_up_without_reading_has_not_taken_them(scheme, tmp_path):
    """With TLS 1.3, a server that wants a client's certificate says so only after the handshake."""
    context = server_tls(cert := certificate(tmp_path))
    context.verify_mode = ssl.CERT_REQUIRED

    def hang_up():
        with listener.accept()[0] as client, suppress(OSError):
            context.wrap_socket(client, server_side=True) if scheme == "tls" else client.recv(1)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=hang_up, daemon=True).start()
        with pytest.raises(Unavailable):
            Syslog(f"{scheme}://127.0.0.1:{listener.getsockname()[1]}", cert, Alert.to_json).send([alert()])


@pytest.mark.parametrize(("answer", "words"), [(None, "hung up"), (b"HTTP/1.1 400 Bad Request", "answered")])
def test_a_dead_relay_or_another_service_has_not_taken_them(answer, words, monkeypatch):
    def serve():
        with listener.accept()[0] as client, client.makefile("rb") as stream:
            if answer:
                stream.read()
                client.sendall(answer)

    if not answer:
        monkeypatch.setattr("nidplug.sinks.remote.syslog._REFUSAL_SECONDS", 20)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, daemon=True).start()
        with pytest.raises(Unavailable, match=words):
            Syslog(f"tcp://127.0.0.1:{listener.getsockname()[1]}", None, Alert.to_json).send([alert()])


def test_a_long_datagram_sheds_uids_and_a_closed_port_is_noticed():
    with socket.socket(type=socket.SOCK_DGRAM) as receiver:
        receiver.bind(("127.0.0.1", 0))
        syslog = Syslog(f"udp://127.0.0.1:{receiver.getsockname()[1]}", None, to_ocsf)
        syslog.send([alert(uids=("C" * 60,) * 20)])
        message = receiver.recv(1 << 16)
        assert len(message) <= 2048
        assert json.loads(message.split(b" ", 7)[-1])["unmapped"]["uids"] == ["C" * 60]
        receiver.connect(receiver.getsockname())  # still ours, but closed to everyone else
        with pytest.raises(Unavailable, match="refused"):
            syslog.send([alert()])
