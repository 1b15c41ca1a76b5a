"""Alerts as events for Splunk's HTTP Event Collector."""

import json
import socket
from collections.abc import Sequence
from http import HTTPStatus

from nidplug.alerts.alert import Alert
from nidplug.errors import OutputError
from nidplug.settings import Settings
from nidplug.sinks.remote import BadBatch, Receipt, Unavailable
from nidplug.sinks.remote.http_client import HttpClient
from nidplug.sinks.schemas.formats import SCHEMAS

# Bad format, no event, a blank one, bad fields. HEC's other 400s, such as a wrong index, are faults of set-up.
_EVENT_FAULTS = (6, 12, 13, 15)


class Splunk:
    name, batch = "splunk", 500

    def __init__(self, settings: Settings) -> None:
        self.client = HttpClient(self.name, settings, "Splunk {}".format)
        if not self.client.token.read():
            raise OutputError(f"--splunk needs a token: {self.client.token.hint}")
        path = self.client.address.path.rstrip("/")
        self._path = path if "/services/collector" in path else f"{path}/services/collector/event"
        self._schema = SCHEMAS[settings.send_format]
        self._metadata = {"host": socket.gethostname(), "source": "nidplug", "sourcetype": "nidplug:alert"}
        if settings.splunk_index:
            self._metadata["index"] = settings.splunk_index

    def send(self, alerts: Sequence[Alert]) -> Receipt:
        events = (
            {"time": round(alert.last_ts, 3), **self._metadata, "event": self._schema(alert)}
            for alert in alerts
        )
        answer = self.client.post(self._path, "application/json", "\n".join(map(json.dumps, events)))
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
