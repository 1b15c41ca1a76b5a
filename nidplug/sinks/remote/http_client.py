"""Posts to one server. http.client follows no redirect and asks no proxy, so a token goes nowhere else."""

import http.client
import json
import time
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from pathlib import Path
from typing import Any

from nidplug.base.loopback import is_loopback
from nidplug.errors import OutputError
from nidplug.sinks.remote import TIMEOUT_SECONDS, BadBatch, Unavailable
from nidplug.sinks.remote.address import Address
from nidplug.sinks.remote.tokens import Token

_MOST_BYTES = 4 << 20
_LONGEST_WAIT = 900.0
_SHORTEST_SECRET = 3  # hiding a path like /es would garble the server's words


def _seconds(retry_after: str) -> float:
    """Retry-After is a number of seconds or a date."""
    with suppress(ValueError, OverflowError):
        if retry_after.isdecimal():
            return min(float(retry_after), _LONGEST_WAIT)
        return min(max(parsedate_to_datetime(retry_after).timestamp() - time.time(), 0), _LONGEST_WAIT)
    return 0.0


@dataclass(frozen=True)
class Answer:
    status: int
    wait: float
    body: dict[str, Any]
    """Empty unless it was a JSON object."""
    secrets: tuple[str, ...]

    def __repr__(self) -> str:
        return f"Answer({self.status})"

    def quote(self, words: object) -> str:
        """The server's words, fit for a log: a server may repeat what it was sent."""
        text = str(words)
        for secret in self.secrets:
            text = text.replace(secret, "***")
        return text[:300]

    def describe(self, words: object = None) -> str:
        text = f"HTTP {self.status} {http.client.responses.get(self.status, '')}".strip()
        if 300 <= self.status < 400:
            return f"{text}; redirects are not followed, so give the final URL"
        return f"{text}: {self.quote(words)}" if words else text

    def require_success(self, words: object = None) -> None:
        if self.status == http.client.REQUEST_ENTITY_TOO_LARGE:
            raise BadBatch(self.describe(words))
        if not 200 <= self.status < 300:
            raise Unavailable(self.describe(words), self.wait)


class HttpClient:
    def __init__(
        self, name: str, url: str, token: Token, authorization: Callable[[str], str], ca_file: Path | None
    ) -> None:
        """`authorization` makes that header's value from the token."""
        self.address = Address.parse(name, url, {"https": 443, "http": 80}, ca_file)
        self._token, self._authorization = token, authorization
        if token.read() and not self.address.tls and not is_loopback(self.address.host):
            raise OutputError(f"--{name} would send its token in the clear: use https://")

    def post(self, path: str, content_type: str, body: str) -> Answer:
        """Alerts are rare, so each batch has a connection of its own, and none can go stale."""
        address = self.address
        headers = {"Content-Type": content_type, "User-Agent": "nidplug"}
        secrets = [address.path.strip("/"), address.query]
        if token := self._token.read():
            headers["Authorization"] = self._authorization(token)
            secrets += [headers["Authorization"].partition(" ")[2], token, token.partition(":")[2]]
        connection = (
            http.client.HTTPSConnection(
                address.host, address.port, timeout=TIMEOUT_SECONDS, context=address.tls
            )
            if address.tls
            else http.client.HTTPConnection(address.host, address.port, timeout=TIMEOUT_SECONDS)
        )
        try:
            with closing(connection):
                target = f"{path}?{address.query}" if address.query else path
                connection.request("POST", target, body.encode(), headers)
                with connection.getresponse() as response:
                    content = response.read(_MOST_BYTES)
        except OSError as error:
            raise Unavailable(address.explain(error)) from error
        except http.client.HTTPException as error:  # its text is the server's, so it is left out
            raise Unavailable(f"{address} gave no HTTP answer ({type(error).__name__})") from None
        try:
            parsed = json.loads(content)
        except (ValueError, RecursionError):
            parsed = None
        return Answer(
            response.status,
            _seconds(response.getheader("Retry-After", "").strip()),
            parsed if isinstance(parsed, dict) else {},
            tuple(
                sorted(
                    (secret for secret in secrets if len(secret) >= _SHORTEST_SECRET), key=len, reverse=True
                )
            ),
        )
