"""A destination's URL."""

import ssl
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self
from urllib.parse import urlsplit

from nidplug.errors import OutputError
from nidplug.settings import Settings
from nidplug.sinks.remote.tls import destination_tls, explain_tls


@dataclass(frozen=True)
class Address:
    scheme: str
    host: str
    port: int
    path: str = field(repr=False)
    query: str = field(repr=False)
    tls: ssl.SSLContext | None

    @classmethod
    def parse(cls, name: str, settings: Settings, ports: Mapping[str, int]) -> Self:
        """`ports` has the default port of each scheme allowed. No refusal repeats the URL: it may hold a secret."""
        url: str = getattr(settings, name)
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
        tls = destination_tls(settings) if parts.scheme in ("https", "tls") else None
        return cls(parts.scheme, host, port or ports[parts.scheme], parts.path, parts.query, tls)

    def __str__(self) -> str:
        return f"{self.host} port {self.port}"


def explain(error: OSError) -> str:
    """Why a connection failed."""
    return explain_tls(error) if isinstance(error, ssl.SSLError) else error.strerror or str(error)
