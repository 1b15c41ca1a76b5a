"""Alerts for other machines. They wait in a spool, and a courier for each destination carries them off."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from nidplug.alerts.alert import Alert

TIMEOUT_SECONDS = 15.0
REFUSAL_SECONDS = 0.1
"""How long to listen for a refusal that comes after connecting, as TLS 1.3's of a client certificate does."""


@dataclass(frozen=True)
class Receipt:
    """What became of a batch, by position in it. An alert that is not named here was delivered."""

    retry: Collection[int] = ()
    problem: str = ""
    """Why those are to be sent again."""
    wait: float = 0.0
    """The pause that the server asked for, in seconds."""
    refused: Mapping[int, str] = field(default_factory=dict)
    """Alerts that the server finds fault with, and why."""
    kept: Collection[int] = ()
    """Those of the refused that the server has put aside, so that another try would only leave a copy there."""


class Unavailable(Exception):
    """Nothing was taken, through no fault of the alerts. A wrong token or URL counts, since it can be mended."""

    def __init__(self, problem: str, wait: float = 0.0) -> None:
        super().__init__(problem)
        self.wait = wait


class TooSlow(Unavailable):
    """The batch ran out of time. A smaller one may not."""


class BadBatch(Exception):
    """The batch is too large, or one of its alerts is at fault and the server doesn't say which."""


class Destination(Protocol):
    name: str
    """Its queue in the spool, and its name in messages. Not a URL, which may hold a secret."""
    batch: int
    """The most alerts that it is given at once."""

    def send(self, alerts: Sequence[Alert]) -> Receipt:
        """May raise Unavailable, BadBatch or OSError."""
