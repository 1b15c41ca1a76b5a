"""A destination's URL."""

import ssl
from dataclasses import dataclass, field
from typing import Self
from urllib.parse import urlsplit

from nidplug.errors import OutputError
from nidplug.settings import Settings
from nidplug.sinks.remote.tls import explain_tls

_SYSLOG_PORTS = {"tls": 6514, "tcp": 514, "udp": 514}
HTTP_PORTS = {"https": 443, "http": 80}


@dataclass(frozen=True)
class Address:
    scheme: str
    host: str
    port: int
    path: str = field(repr=False)
    query: str = field(repr=False)

    @classmethod
    def parse(cls, name: str, settings: Settings) -> Self:
        """`name` is the destination's setting. No refusal repeats the URL: it may hold a secret."""
        url: str = getattr(settings, name)
        ports = _SYSLOG_PORTS if name == "syslog" else HTTP_PORTS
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
        return cls(parts.scheme, host, port or ports[parts.scheme], parts.path, parts.query)

    @property
    def is_encrypted(self) -> bool:
        return self.scheme in ("https", "tls")

    def __str__(self) -> str:
        return f"{self.host} port {self.port}"


def explain(error: OSError, destination: str | None) -> str:
    """Why a connection failed: to this destination, or else to its proxy."""
    return (
        explain_tls(error, destination) if isinstance(error, ssl.SSLError) else error.strerror or str(error)
    )
