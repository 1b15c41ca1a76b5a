"""Receivers of alerts on loopback: a scripted HTTP server, and real rsyslog."""

import json
import shutil
import socket
import ssl
import subprocess
import threading
from contextlib import contextmanager
from dataclasses import dataclass, replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from nidplug.alerts.alert import Alert, Sample
from tests.support.program import free_ports, wait_until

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


def certificate(folder, name="IP:127.0.0.1"):
    """Self-signed, so it is its own CA file. The key is beside it."""
    if not shutil.which("openssl"):
        pytest.skip("openssl is not installed")
    path = folder / f"{name.replace(':', '-')}.pem"
    options = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN=test"
    files = ["-out", path, "-keyout", path.with_suffix(".key")]
    subprocess.run(
        ["openssl", *options.split(), "-addext", f"subjectAltName={name}", *files],
        check=True,
        capture_output=True,
    )
    return path


def server_tls(path):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(path, path.with_suffix(".key"))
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

    def log_message(self, *_):
        pass


@contextmanager
def http_server(*script, cert=None):
    """Each answer is (status, JSON, *headers), or a function of the request that gives one. The last repeats."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.script, server.requests = list(script or [(200, {})]), []
        server.url = f"{'https' if cert else 'http'}://127.0.0.1:{server.server_port}"
        if cert:
            server.socket = server_tls(cert).wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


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
