"""Alerts as a JSON array, posted to any URL."""

import json
from collections.abc import Sequence
from http import HTTPStatus
from pathlib import Path

from nidplug.alerts.alert import Alert
from nidplug.sinks.files.schema_file import Schema
from nidplug.sinks.remote import BadBatch, Receipt
from nidplug.sinks.remote.http_client import HttpClient
from nidplug.sinks.remote.tokens import Token


class Webhook:
    name, batch = "webhook", 100

    def __init__(self, url: str, token_file: Path | None, ca_file: Path | None, schema: Schema) -> None:
        self._client = HttpClient(self.name, url, Token(self.name, token_file), "Bearer {}".format, ca_file)
        self.address, self._schema = self._client.address, schema

    def send(self, alerts: Sequence[Alert]) -> Receipt:
        body = json.dumps(list(map(self._schema, alerts)))
        answer = self._client.post(self.address.path or "/", "application/json", body)
        if answer.status in (HTTPStatus.BAD_REQUEST, HTTPStatus.UNPROCESSABLE_ENTITY):
            raise BadBatch(answer.describe())
        answer.require_success()
        return Receipt()
