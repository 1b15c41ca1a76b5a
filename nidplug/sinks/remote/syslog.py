"""Alerts as syslog messages (RFC 5424), over UDP (RFC 5426), TCP (RFC 6587) or TLS (RFC 5425)."""

import errno
import json
import re
import socket
import ssl
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from nidplug.alerts.alert import Alert
from nidplug.errors import OutputError
from nidplug.sinks.files.schema_file import Schema
from nidplug.sinks.remote import TIMEOUT_SECONDS, BadBatch, Receipt, Unavailable
from nidplug.sinks.remote.address import Address
from nidplug.sinks.schemas.fields import iso_time

_LOCAL0 = 16
_SEVERITIES = {"critical": 2, "high": 3, "medium": 4, "low": 5}  # crit, err, warning, notice
_DATAGRAM_BYTES = 2048  # what a receiver should accept
_BURST, _BURST_GAP_SECONDS = 4, 0.001
_REFUSAL_SECONDS, _GOODBYE_SECONDS = 0.1, 2.0


def _header_field(text: str, longest: int) -> str:
    return re.sub(r"[^!-~]", "_", text)[:longest] or "-"


def _hear(connection: socket.socket, seconds: float) -> bytes | None:
    """None for silence, and no bytes for a close."""
    connection.settimeout(seconds)
    try:
        return connection.recv(1)
    except TimeoutError:
        return None
    finally:
        connection.settimeout(TIMEOUT_SECONDS)


class Syslog:
    name, batch = "syslog", 1000

    def __init__(self, url: str, ca_file: Path | None, schema: Schema) -> None:
        self.address = Address.parse(self.name, url, {"tls": 6514, "tcp": 514, "udp": 514}, ca_file)
        if self.address.path.strip("/") or self.address.query:
            raise OutputError("--syslog takes nothing after the port")
        self._schema, self._hostname = schema, _header_field(socket.gethostname(), 255)

    def _message(self, alert: Alert) -> bytes:
        """The body is JSON in ASCII, so no text from a log can end a message or forge the next."""
        priority, kind = _LOCAL0 * 8 + _SEVERITIES[alert.severity], _header_field(alert.label, 32)
        header = f"<{priority}>1 {iso_time(alert.last_ts)} {self._hostname} nidplug - {kind} -"
        return f"{header} {json.dumps(self._schema(alert), separators=(',', ':'))}".encode()

    def send(self, alerts: Sequence[Alert]) -> Receipt:
        try:
            (self._datagrams if self.address.scheme == "udp" else self._stream)(alerts)
        except OSError as error:
            kind = BadBatch if error.errno == errno.EMSGSIZE else Unavailable
            raise kind(self.address.explain(error)) from error
        return Receipt()

    def _datagrams(self, alerts: Sequence[Alert]) -> None:
        found = socket.getaddrinfo(self.address.host, self.address.port, type=socket.SOCK_DGRAM)
        for family, kind, _, _, address in found:
            try:
                with socket.socket(family, kind) as sender:
                    sender.connect(address)
                    self._send_datagrams(sender, alerts)
            except OSError:
                if address == found[-1][4]:
                    raise
            else:
                return

    def _send_datagrams(self, sender: socket.socket, alerts: Sequence[Alert]) -> None:
        for number, alert in enumerate(alerts, 1):
            message = self._message(alert)
            if len(message) > _DATAGRAM_BYTES:
                message = self._message(replace(alert, uids=alert.uids[:1]))
            sender.send(message)
            if number % _BURST == 0:  # or the receiver is overrun
                _hear(sender, _BURST_GAP_SECONDS)
        _hear(sender, _REFUSAL_SECONDS)  # raises if the port is reported closed

    def _stream(self, alerts: Sequence[Alert]) -> None:
        """Syslog has no receipts. The nearest is a clean close: a server that left data unread resets instead."""
        with self.address.connect() as connection:
            # A relay with nothing behind it closes cleanly too, but without waiting for us.
            if _hear(connection, _REFUSAL_SECONDS) is not None:
                raise Unavailable(f"{self.address} hung up or spoke first, which a syslog receiver doesn't")
            connection.sendall(b"".join(b"%d %b" % (len(text), text) for text in map(self._message, alerts)))
            connection.settimeout(_GOODBYE_SECONDS)
            with suppress(TimeoutError, ssl.SSLEOFError):  # not every server returns a goodbye
                if isinstance(connection, ssl.SSLSocket):
                    connection.unwrap()
                else:
                    connection.shutdown(socket.SHUT_WR)
                if _hear(connection, _GOODBYE_SECONDS):
                    raise Unavailable(f"{self.address} answered, which a syslog receiver doesn't")
