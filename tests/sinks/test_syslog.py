import json
import socket
import ssl
import threading
from contextlib import suppress

import pytest

from nidplug.settings import Settings
from nidplug.sinks.remote import Unavailable
from nidplug.sinks.remote.syslog import Syslog
from tests.support.logs import save, scan, tsv
from tests.support.program import alerts_in, cli, wait_until
from tests.support.siem import alert, certificate, detailed, peers, rsyslog, server_tls


def syslog_to(url, **settings):
    return Syslog(Settings(syslog=url, **settings))


def test_a_server_that_demands_a_client_certificate_is_shown_it(tmp_path):
    cert, client = certificate(tmp_path), certificate(tmp_path, "DNS:sensor.example")
    both = save(tmp_path / "both.pem", client.read_text() + client.with_suffix(".key").read_text())

    def serve():
        connection = server_tls(cert, client).wrap_socket(listener.accept()[0], server_side=True)
        with connection, connection.makefile("rb") as stream:
            received.append(stream.read())
            connection.unwrap()

    received = []
    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, daemon=True).start()
        syslog_to(f"tls://127.0.0.1:{listener.getsockname()[1]}", ca_file=cert, client_cert=both).send(
            [alert(1)]
        )
    assert alert(1).id.encode() in wait_until(lambda: received, "the message")[0]


@pytest.mark.parametrize(("scheme", "most"), [("udp", 2048), ("tcp", 8000)])
@pytest.mark.parametrize(("schema", "place"), [("nidplug", None), ("ecs", "nidplug"), ("ocsf", "unmapped")])
def test_many_peers_are_cut_to_the_busiest_and_the_new(scheme, most, schema, place, tmp_path):
    everyone = [peer.dst for peer in peers(256)]
    states = [detailed(0, 256, is_new=False, new_peers=peers(256)[-count:]) for count in (1, 100)]
    with rsyslog(tmp_path, scheme) as (url, messages):
        syslog_to(url, send_format=schema).send([*states, alert(label="Last")])
        wait_until(lambda: any(parts[5] == "Last" for parts in messages()), "the messages", 20)
    bodies = [parts[-1] for parts in messages()[:-1]]
    assert max(map(len, bodies)) < most
    assert all('"peers":256' in body for body in bodies)
    records = [json.loads(body) for body in bodies]
    one, *many = [[peer["dst"] for peer in record.get(place, record)["peers"]] for record in records]
    assert len(one) >= 2
    assert one == [*everyone[: len(one) - 1], everyone[-1]]
    assert {dst for listed in many for dst in listed} >= set(everyone[-100:])


@pytest.mark.parametrize(
    ("scheme", "framing", "by_lines"),
    [("tcp", "auto", True), ("tcp", "length", False), ("tls", "auto", False), ("tls", "newline", True)],
)
def test_no_text_breaks_a_frame(scheme, framing, by_lines, tmp_path):
    text, cert = "a\r\n9 <13>1 \0\x0b\x85\u2028é", certificate(tmp_path)
    awkward = detailed(label=text, name=text, sensor=text, reasons=(text,), uids=(text,))

    def serve():
        client = listener.accept()[0]
        client = server_tls(cert).wrap_socket(client, server_side=True) if scheme == "tls" else client
        with client, client.makefile("rb") as stream:
            while by_lines and (line := stream.readline()):
                received.append(line.removesuffix(b"\n"))
            while length := b"".join(iter(lambda: stream.read(1).strip(), b"")):
                received.append(stream.read(int(length)))
            if scheme == "tls":
                client.unwrap()

    received = []
    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, daemon=True).start()
        url = f"{scheme}://127.0.0.1:{listener.getsockname()[1]}"
        syslog_to(url, ca_file=cert, syslog_framing=framing).send([awkward, awkward])
    assert [json.loads(message.split(b" ", 7)[-1])["name"] for message in received] == [text, text]
    assert all(message.startswith(b"<") and message.decode("ascii").isprintable() for message in received)


@pytest.mark.parametrize("scheme", ["udp", "tcp", "tls"])
def test_rsyslog_parses_each_message(scheme, tmp_path):
    cert = certificate(tmp_path) if scheme == "tls" else None
    awkward = alert(100, label="Né w\nclass", severity="low", uids=('C"\n<13>1 - forged\0',))
    with rsyslog(tmp_path, scheme, cert) as (url, messages):
        log, trust = save(tmp_path / "conn.log", tsv(scan())), ["--ca-file", cert] if cert else []
        assert cli("score", log, "--out", tmp_path, "--syslog", url, *trust).exit_code == 0
        syslog_to(url, ca_file=cert).send([*map(alert, range(100)), awkward])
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
        syslog_to(url, ca_file=cert if trusted else None).send([alert()])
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
            syslog_to(f"{scheme}://127.0.0.1:{listener.getsockname()[1]}", ca_file=cert).send([alert()])


@pytest.mark.parametrize(("answer", "words"), [(None, "hung up"), (b"HTTP/1.1 400 Bad Request", "answered")])
def test_a_dead_relay_or_another_service_has_not_taken_them(answer, words, monkeypatch):
    def serve():
        with listener.accept()[0] as client, client.makefile("rb") as stream:
            if answer:
                stream.read()
                client.sendall(answer)

    if not answer:
        monkeypatch.setattr("nidplug.sinks.remote.syslog.REFUSAL_SECONDS", 20)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, daemon=True).start()
        with pytest.raises(Unavailable, match=words):
            syslog_to(f"tcp://127.0.0.1:{listener.getsockname()[1]}").send([alert()])


def test_a_long_datagram_sheds_uids_and_a_closed_port_is_noticed():
    with socket.socket(type=socket.SOCK_DGRAM) as receiver:
        receiver.bind(("127.0.0.1", 0))
        syslog = syslog_to(f"udp://127.0.0.1:{receiver.getsockname()[1]}", send_format="ocsf")
        syslog.send([alert(uids=("C" * 60,) * 20)])
        message = receiver.recv(1 << 16)
        assert len(message) <= 2048
        assert json.loads(message.split(b" ", 7)[-1])["unmapped"]["uids"] == ["C" * 60]
        receiver.connect(receiver.getsockname())  # still ours, but closed to everyone else
        with pytest.raises(Unavailable, match="refused"):
            syslog.send([alert()])
