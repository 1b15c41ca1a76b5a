"""Alerts as a JSON array, posted to any URL."""

import json
from collections.abc import Sequence
from http import HTTPStatus

from nidplug.alerts.alert import Alert
from nidplug.settings import Settings
from nidplug.sinks.remote import BadBatch, Receipt
from nidplug.sinks.remote.http_client import HttpClient
from nidplug.sinks.schemas.formats import SCHEMAS


class Webhook:
    name, batch = "webhook", 100

    def __init__(self, settings: Settings) -> None:
        self.client = HttpClient(self.name, settings, "Bearer {}".format)
        self._schema = SCHEMAS[settings.send_format]

    def send(self, alerts: Sequence[Alert]) -> Receipt:
        body = json.dumps(list(map(self._schema, alerts)))
        answer = self.client.post(self.client.address.path or "/", "application/json", body)
        if answer.status in (HTTPStatus.BAD_REQUEST, HTTPStatus.UNPROCESSABLE_ENTITY):
            raise BadBatch(answer.describe())
        answer.require_success()
        return Receipt()
