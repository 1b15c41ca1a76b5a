"""Receivers of alerts on loopback: a scripted HTTP server, a proxy, and real rsyslog."""

import json
import select
import shutil
import socket
import ssl
import subprocess
import threading
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from nidplug.alerts.alert import Alert, Peer, Sample
from nidplug.settings import Settings
from nidplug.sinks.remote.webhook import Webhook
from tests.support.program import free_ports, wait_until, zeek_rows

RSYSLOGD = shutil.which("rsyslogd") or shutil.which("rsyslogd", path="/usr/sbin")
_ALERT = Alert(
    id="0" * 16,
    first_ts=1700000000.25,
    last_ts=1700000060.5,
    label="Brute_Force",
    score=0.987,
    severity="high",
    src="10.0.0.1",
    dst="192.0.2.1",
    dst_port=22,
    proto="tcp",
    flows=5,
    uids=("C0", "C1"),
    community_id="1:5MMy7QWeLq6lRcPipLyS7JUHpic=",
    reasons=("5 flows in 60 s", "all short"),
    technique="T1110",
    model="glt-test",
    sample=Sample("C0", "10.0.0.1", 40000, "192.0.2.1", 22, "tcp"),
    subject="from 10.0.0.1",
    is_new=True,
)
PING6 = {
    "proto": "icmp",
    "dst_port": None,
    "sample": Sample("C0", "2001:db8::1", 128, "2001:db8::2", 129, "icmp"),
}
MANY = {"src": None, "dst": None, "dst_port": None, "proto": None, "label": "Mine", "technique": None}


def alert(number=0, **changes):
    return replace(_ALERT, id=f"{number:016x}", **changes)


def peers(count):
    """Busiest first."""
    return tuple(Peer(f"2001:db8::{n + 1:x}", f"host-{n}.example", 443, count - n) for n in range(count))


def detailed(number=0, count=2, **changes):
    """An alert with every key filled."""
    listed = peers(count)
    keys = {"sensor": "dmz", "behaviour": "beacon", "evidence": {"peers": count, "median_gap": 10.6}}
    leader = {"dst": listed[0].dst, "name": listed[0].name, "dst_port": 443, "peers": listed}
    return alert(number, **keys | leader | changes)


def new_server(number=0, host=2, **changes):
    """A later state that tells of one more server."""
    peer = Peer(f"198.51.100.{host}", f"c{host}.example", 8443, 1)
    first = Peer("192.0.2.1", None, 22, 5)
    return alert(number, **{"is_new": False, "peers": (first, peer), "new_peers": (peer,)} | changes)


def notices_in(path):
    """The cells that are set, as text, from either form."""
    text = path.read_text()
    rows = map(json.loads, text.splitlines()) if text.startswith("{") else zeek_rows(path)
    return [{name: str(cell) for name, cell in row.items() if cell != "-"} for row in rows]


def webhook(url, **settings):
    return Webhook(Settings(webhook=url, **settings))


def certificate(folder, name="IP:127.0.0.1", issuer=None):
    """Without an issuer it is its own CA file. The key is beside it. `CN:NAME` has that common name alone.

    None has a key usage, like the authority that Elasticsearch generates.
    """
    if not shutil.which("openssl"):
        pytest.skip("openssl is not installed")
    path = folder / f"{name.replace(':', '-')}.pem"
    options = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
    kind, _, common_name = name.partition(":")
    options += (
        f" -subj /CN={common_name}" if kind == "CN" else f" -subj /CN=test -addext subjectAltName={name}"
    )
    files = ["-out", path, "-keyout", path.with_suffix(".key")]
    files += ["-CA", issuer, "-CAkey", issuer.with_suffix(".key")] if issuer else []
    subprocess.run(["openssl", *options.split(), *files], check=True, capture_output=True)
    return path


def server_tls(path, client=None):
    """With `client`, it demands that certificate."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(path, path.with_suffix(".key"))
    if client:
        context.load_verify_locations(client)
        context.verify_mode = ssl.CERT_REQUIRED
    return context


@contextmanager
def closed_port():
    """Held without listening, so it refuses, and nothing else can take it."""
    with socket.socket() as holder:
        holder.bind(("127.0.0.1", 0))
        yield holder.getsockname()[1]


@dataclass
class Request:
    path: str
    headers: dict
    body: str

    @property
    def lines(self):
        return list(map(json.loads, self.body.splitlines()))


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        self.server.requests.append(request := Request(self.path, dict(self.headers), body))
        script = self.server.script
        answer = script.pop(0) if len(script) > 1 else script[0]
        status, content, *headers = answer(request) if callable(answer) else answer
        self.send_response(status)
        for header in headers:
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(json.dumps(content).encode())

    do_GET = do_POST

    def do_CONNECT(self):
        """As a proxy. Whatever host is asked for, the tunnel leads to `upstream` on loopback."""
        if not self.server.upstream:
            return self.do_POST()
        self.server.requests.append(Request(self.path, dict(self.headers), ""))
        with socket.create_connection(self.server.upstream.server_address) as far, suppress(OSError):
            self.send_response(200)
            self.end_headers()
            other = {self.connection: far, far: self.connection}
            while data := (ready := select.select(other, [], [])[0][0]).recv(1 << 16):
                other[ready].sendall(data)
        return None

    def log_message(self, *_):
        pass


@contextmanager
def http_server(*script, cert=None, client=None, upstream=None):
    """Each answer is (status, JSON, *headers), or a function of the request that gives one. The last repeats."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.script, server.requests, server.upstream = list(script or [(200, {})]), [], upstream
        server.url = f"{'https' if cert else 'http'}://127.0.0.1:{server.server_port}"
        if cert:
            server.socket = server_tls(cert, client).wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


@contextmanager
def endless_server(start, more, pause=0.01):
    """Gives its port. It answers its first client with `start`, then with `more` for as long as that one listens."""

    def serve():
        with suppress(OSError), listener.accept()[0] as client:
            client.recv(1 << 16)
            client.sendall(start)
            while True:
                client.sendall(more)
                time.sleep(pause)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, daemon=True).start()
        yield listener.getsockname()[1]


_RSYSLOG = """
global(workDirectory="{folder}" {certificates})
module(load="{module}" {driver})
template(name="parts" type="string" string="{parts}\\n")
ruleset(name="alerts") {{ action(type="omfile" file="{folder}/received" template="parts") }}
input(type="{module}" address="127.0.0.1" port="{port}" ruleset="alerts")
*.* action(type="omfile" file="{folder}/own")
"""
_PARTS = (
    "protocol-version",
    "pri-text",
    "timereported:::date-rfc3339",
    "hostname",
    "app-name",
    "msgid",
    "msg",
)


@contextmanager
def rsyslog(folder, scheme, cert=None):
    """Gives its URL, and a function that lists the messages so far, as rsyslog parsed them."""
    if not RSYSLOGD:
        pytest.skip("rsyslog is not installed")
    if cert and not [
        *Path("/usr").glob("lib*/rsyslog/*ossl.so"),
        *Path("/usr/lib").glob("*/rsyslog/*ossl.so"),
    ]:
        pytest.skip("rsyslog's OpenSSL driver is not installed")
    port, received = free_ports(), folder / "received"
    files = {"CA": cert, "Cert": cert, "Key": cert.with_suffix(".key")} if cert else {}
    (folder / "rsyslog.conf").write_text(
        _RSYSLOG.format(
            folder=folder,
            port=port,
            module="imudp" if scheme == "udp" else "imtcp",
            certificates=" ".join(
                f'defaultNetstreamDriver{kind}File="{path}"' for kind, path in files.items()
            ),
            driver='streamDriver.name="ossl" streamDriver.mode="1" streamDriver.authMode="anon"' * bool(cert),
            parts="|".join(f"%{part}%" for part in _PARTS),
        )
    )

    def messages():
        lines = received.read_text().split("\n")[:-1] if received.exists() else []
        return [line.split("|", len(_PARTS) - 1) for line in lines]

    table = Path("/proc/net/udp" if scheme == "udp" else "/proc/net/tcp")
    process = subprocess.Popen([RSYSLOGD, "-n", "-f", folder / "rsyslog.conf", "-i", folder / "pid"])
    try:
        wait_until(lambda: f":{port:04X} 00000000:0000" in table.read_text(), "rsyslog", 20)
        yield f"{scheme}://127.0.0.1:{port}", messages
    finally:
        process.kill()
        process.wait()
