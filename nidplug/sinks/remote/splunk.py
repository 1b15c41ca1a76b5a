"""Alerts as events for Splunk's HTTP Event Collector."""

import json
import socket
from collections.abc import Sequence
from http import HTTPStatus
from pathlib import Path

from nidplug.alerts.alert import Alert
from nidplug.errors import OutputError
from nidplug.sinks.files.schema_file import Schema
from nidplug.sinks.remote import BadBatch, Receipt, Unavailable
from nidplug.sinks.remote.http_client import HttpClient
from nidplug.sinks.remote.tokens import Token

# Bad format, no event, a blank one, bad fields. HEC's other 400s, such as a wrong index, are faults of set-up.
_EVENT_FAULTS = (6, 12, 13, 15)


class Splunk:
    name, batch = "splunk", 500

    def __init__(
        self, url: str, token_file: Path | None, ca_file: Path | None, schema: Schema, index: str | None
    ) -> None:
        token = Token(self.name, token_file)
        self._client = HttpClient(self.name, url, token, "Splunk {}".format, ca_file)
        if not token.read():
            raise OutputError(f"--splunk needs a token: {token.hint}")
        self.address = self._client.address
        path = self.address.path.rstrip("/")
        self._path = path if "/services/collector" in path else f"{path}/services/collector/event"
        self._schema = schema
        self._about = {"host": socket.gethostname(), "source": "nidplug", "sourcetype": "nidplug:alert"}
        if index:
            self._about["index"] = index

    def send(self, alerts: Sequence[Alert]) -> Receipt:
        events = (
            {"time": round(alert.last_ts, 3), **self._about, "event": self._schema(alert)} for alert in alerts
        )
        answer = self._client.post(self._path, "application/json", "\n".join(map(json.dumps, events)))
        words = answer.body.get("text")
        if answer.status == HTTPStatus.BAD_REQUEST and answer.body.get("code") in _EVENT_FAULTS:
            bad, why = answer.body.get("invalid-event-number"), answer.describe(words)
            if not isinstance(bad, int) or not 0 <= bad < len(alerts):
                raise BadBatch(why)
            # The reference doesn't promise that the events before it were kept, and a repeat beats a loss.
            return Receipt(set(range(len(alerts))) - {bad}, why, refused={bad: why})
        answer.require_success(words)
        if "code" not in answer.body:
            raise Unavailable("the answer is not an HTTP Event Collector's: check the URL and its port")
        return Receipt()
