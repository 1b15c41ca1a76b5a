"""A destination's URL, and the TLS that guards the way there."""

import socket
import ssl
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self
from urllib.parse import urlsplit

from nidplug.errors import OutputError
from nidplug.sinks.remote import TIMEOUT_SECONDS


@dataclass(frozen=True)
class Address:
    scheme: str
    host: str
    port: int
    path: str = field(repr=False)
    query: str = field(repr=False)
    tls: ssl.SSLContext | None

    @classmethod
    def parse(cls, name: str, url: str, ports: Mapping[str, int], ca_file: Path | None) -> Self:
        """`ports` has the default port of each scheme allowed. No refusal repeats the URL: it may hold a secret."""
        forms = " or ".join(f"{scheme}://HOST[:PORT]" for scheme in ports)
        try:
            parts = urlsplit(url)
            host, port = parts.hostname or "", parts.port
            host.encode("idna")
        except ValueError:
            raise OutputError(f"--{name} must be {forms}") from None
        if parts.scheme not in ports or not host or port == 0:
            raise OutputError(f"--{name} must be {forms}")
        if not (url.isascii() and url.isprintable()) or " " in url:
            raise OutputError(f"--{name} has a space or a character that a URL must escape")
        if parts.username is not None:
            raise OutputError(f"--{name} must hold no user or password, since others can read a command line")
        tls = _verifying_tls(ca_file) if parts.scheme in ("https", "tls") else None
        return cls(parts.scheme, host, port or ports[parts.scheme], parts.path, parts.query, tls)

    def __str__(self) -> str:
        return f"{self.host} port {self.port}"

    def connect(self) -> socket.socket:
        plain = socket.create_connection((self.host, self.port), TIMEOUT_SECONDS)
        return self.tls.wrap_socket(plain, server_hostname=self.host) if self.tls else plain

    def explain(self, error: OSError) -> str:
        if isinstance(error, ssl.SSLCertVerificationError):
            fix = "it must name this host, and come from the system's authorities or those in --ca-file"
            return f"{self}: certificate verify failed ({error.verify_message}): {fix}"
        if isinstance(error, ssl.SSLError) and "WRONG_VERSION_NUMBER" in str(error):
            return f"{self} does not speak TLS"
        return f"{self}: {error.strerror or error}"


def _verifying_tls(ca_file: Path | None) -> ssl.SSLContext:
    """Checks the chain and the name. A CA file takes the place of the system's authorities."""
    try:
        context = ssl.create_default_context(cafile=ca_file)
    except OSError as error:
        raise OutputError(f"can't read certificates in PEM from {ca_file}: {error.strerror}") from error
    context.minimum_version = ssl.TLSVersion.TLSv1_2
    return context
