"""What an HTTP server answered, and how to tell of it without a secret."""

import json
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from typing import Any, Self

import httpx

from nidplug.sinks.remote import BadBatch, Unavailable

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

    @classmethod
    def parse(cls, response: httpx.Response, content: bytearray, secrets: Iterable[str]) -> Self:
        try:
            body = json.loads(content)
        except (ValueError, RecursionError):
            body = None
        hidden = (secret for secret in secrets if len(secret) >= _SHORTEST_SECRET)
        return cls(
            response.status_code,
            _seconds(response.headers.get("Retry-After", "").strip()),
            body if isinstance(body, dict) else {},
            tuple(sorted(hidden, key=len, reverse=True)),
        )

    def __repr__(self) -> str:
        return f"Answer({self.status})"

    def quote(self, words: object) -> str:
        """The server's words, fit for a log: a server may repeat what it was sent."""
        text = str(words)
        for secret in self.secrets:
            text = text.replace(secret, "***")
        return text[:300]

    def describe(self, words: object = None) -> str:
        text = f"HTTP {self.status} {httpx.codes.get_reason_phrase(self.status)}".strip()
        if 300 <= self.status < 400:
            return f"{text}; redirects are not followed, so give the final URL"
        return f"{text}: {self.quote(words)}" if words else text

    def require_success(self, words: object = None) -> None:
        if self.status == httpx.codes.REQUEST_ENTITY_TOO_LARGE:
            raise BadBatch(self.describe(words))
        if not 200 <= self.status < 300:
            raise Unavailable(self.describe(words), self.wait)
