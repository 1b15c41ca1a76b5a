"""Alerts as syslog messages (RFC 5424), over UDP (RFC 5426), TCP (RFC 6587) or TLS (RFC 5425)."""

import errno
import json
import re
import socket
import ssl
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from nidplug.alerts.alert import Alert
from nidplug.errors import OutputError
from nidplug.settings import Settings
from nidplug.sinks.remote import REFUSAL_SECONDS, TIMEOUT_SECONDS, BadBatch, Receipt, TooSlow, Unavailable
from nidplug.sinks.remote.address import Address, explain
from nidplug.sinks.remote.shorten import messages_within
from nidplug.sinks.remote.tls import destination_tls
from nidplug.sinks.schemas.fields import iso_time
from nidplug.sinks.schemas.formats import SCHEMAS

_LOCAL0 = 16
_SEVERITIES = {"critical": 2, "high": 3, "medium": 4, "low": 5}  # crit, err, warning, notice
_DATAGRAM_BYTES = 2048  # what a receiver should accept
_STREAM_BYTES = 8000  # rsyslog cuts a message at 8,096, and others at 8 KiB
_BURST, _BURST_GAP_SECONDS = 4, 0.001
_CLOSE_SECONDS = 2.0
# Many TCP receivers know only lines, and drop the rest in silence. RFC 5425 allows TLS only lengths.
_USUAL_FRAMING = {"tcp": "newline", "tls": "length"}


def _header_field(text: str, longest: int) -> str:
    return re.sub(r"[^!-~]", "_", text)[:longest] or "-"


def _receive(connection: socket.socket, seconds: float) -> bytes | None:
    """The next byte: None for silence, and no bytes for a close."""
    connection.settimeout(seconds)
    try:
        return connection.recv(1)
    except TimeoutError:
        return None
    finally:
        connection.settimeout(TIMEOUT_SECONDS)


class Syslog:
    name, batch = "syslog", 1000

    def __init__(self, settings: Settings) -> None:
        self.address = Address.parse(self.name, settings)
        self._tls = destination_tls(self.name, settings, self.address.is_encrypted)
        if self.address.path.strip("/") or self.address.query:
            raise OutputError("--syslog takes nothing after the port")
        self.framing = _USUAL_FRAMING.get(self.address.scheme)
        if settings.syslog_framing != "auto":
            if not self.framing:
                raise OutputError("--syslog-framing is for tcp:// and tls://: a datagram needs none")
            self.framing = settings.syslog_framing
        self._schema, self._hostname = SCHEMAS[settings.send_format], _header_field(socket.gethostname(), 255)

    def __str__(self) -> str:
        return str(self.address)

    def _message(self, alert: Alert) -> bytes:
        """The body is JSON in ASCII, so no text from a log can end a message or forge the next."""
        priority, kind = _LOCAL0 * 8 + _SEVERITIES[alert.severity], _header_field(alert.label, 32)
        header = f"<{priority}>1 {iso_time(alert.last_ts)} {self._hostname} nidplug - {kind} -"
        return f"{header} {json.dumps(self._schema(alert), separators=(',', ':'))}".encode()

    def _messages(self, alerts: Sequence[Alert], most_bytes: int) -> list[bytes]:
        return [message for alert in alerts for message in messages_within(most_bytes, alert, self._message)]

    def _framed(self, message: bytes) -> bytes:
        return message + b"\n" if self.framing == "newline" else b"%d %b" % (len(message), message)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            problem = f"{self.address}: {explain(error, self.name)}"
            if error.errno == errno.EMSGSIZE:
                raise BadBatch(problem) from error
            raise (TooSlow if isinstance(error, TimeoutError) else Unavailable)(problem) from error

    def send(self, alerts: Sequence[Alert]) -> Receipt:
        with self._explained():
            if self.address.scheme == "udp":
                self._send_over_udp(self._messages(alerts, _DATAGRAM_BYTES))
            else:
                self._send_over_tcp(self._messages(alerts, _STREAM_BYTES))
        return Receipt()

    def probe(self) -> None:
        """Connects over TCP or TLS, and sends nothing. Raises Unavailable."""
        with self._explained(), self._connection():
            pass

    def _send_over_udp(self, messages: Sequence[bytes]) -> None:
        found = socket.getaddrinfo(self.address.host, self.address.port, type=socket.SOCK_DGRAM)
        for family, kind, _, _, address in found:
            try:
                with socket.socket(family, kind) as sender:
                    sender.connect(address)
                    self._send_datagrams(sender, messages)
            except OSError:
                if address == found[-1][4]:
                    raise
            else:
                return

    def _send_datagrams(self, sender: socket.socket, messages: Sequence[bytes]) -> None:
        for number, message in enumerate(messages, 1):
            sender.send(message)
            if number % _BURST == 0:  # or the receiver is overrun
                _receive(sender, _BURST_GAP_SECONDS)
        _receive(sender, REFUSAL_SECONDS)  # raises if the port is reported closed

    @contextmanager
    def _connection(self) -> Iterator[socket.socket]:
        host, tls = self.address.host, self._tls
        plain = socket.create_connection((host, self.address.port), TIMEOUT_SECONDS)
        with tls.wrap_socket(plain, server_hostname=host) if tls else plain as connection:
            # A relay with nothing behind it closes cleanly too, but without waiting for us.
            if _receive(connection, REFUSAL_SECONDS) is not None:
                raise Unavailable(f"{self.address} hung up or spoke first, which a syslog receiver doesn't")
            yield connection

    def _send_over_tcp(self, messages: Sequence[bytes]) -> None:
        """Syslog has no receipts. The nearest is a clean close: a server that left data unread resets instead."""
        with self._connection() as connection:
            connection.sendall(b"".join(map(self._framed, messages)))
            connection.settimeout(_CLOSE_SECONDS)
            with suppress(TimeoutError, ssl.SSLEOFError):  # not every server returns a goodbye
                if isinstance(connection, ssl.SSLSocket):
                    connection.unwrap()
                else:
                    connection.shutdown(socket.SHUT_WR)
                if _receive(connection, _CLOSE_SECONDS):
                    raise Unavailable(f"{self.address} answered, which a syslog receiver doesn't")
