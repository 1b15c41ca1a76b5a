"""Alerts as ECS documents, through Elasticsearch's bulk API."""

import base64
import hashlib
import json
import re
from collections.abc import Sequence
from http import HTTPStatus
from typing import Any, NamedTuple, Self

from nidplug.alerts.alert import Alert
from nidplug.errors import OutputError
from nidplug.settings import Settings
from nidplug.sinks.remote import Receipt, Unavailable
from nidplug.sinks.remote.http_client import HttpClient
from nidplug.sinks.schemas.ecs import to_ecs

# Other errors, even a 400 for a closed index, are the cluster's, and pass once it is mended.
_DOCUMENT_FAULTS = ("document_parsing_exception", "mapper_parsing_exception")


def _authorization(token: str) -> str:
    """An encoded API key has no colon, so one with a colon is a user and a password."""
    return f"Basic {base64.b64encode(token.encode()).decode()}" if ":" in token else f"ApiKey {token}"


def _document_id(alert: Alert) -> str:
    """One for each state, so a repeat is a harmless conflict, even if it comes as an opening this time."""
    state = json.dumps([alert.to_json(), list(map(str, alert.new_peers))], sort_keys=True)
    return f"{alert.id}-{hashlib.sha256(state.encode()).hexdigest()[:16]}"


def _operation(alert: Alert) -> str:
    """Data streams take only `create`."""
    action = {"create": {"_id": _document_id(alert)}}
    return f"{json.dumps(action)}\n{json.dumps(to_ecs(alert))}\n"


def _explain(error: object) -> object:
    return f"{error.get('type')}: {error.get('reason')}" if isinstance(error, dict) else error


class _Result(NamedTuple):
    """Of one document."""

    status: object
    error: object
    failure_store: object
    """Only if a data stream rejected it: "used" if it was put there, else "failed" or "not_enabled"."""

    @classmethod
    def of(cls, item: dict[str, Any]) -> Self:
        return cls(item["status"], item.get("error"), item.get("failure_store"))

    @property
    def blames_document(self) -> bool:
        if self.status == HTTPStatus.BAD_REQUEST and self.failure_store in ("failed", "not_enabled"):
            return True  # an ingest pipeline's error too, which may be of any type
        return isinstance(self.error, dict) and self.error.get("type") in _DOCUMENT_FAULTS

    def __str__(self) -> str:
        note = " (the failure store failed too)" if self.failure_store == "failed" else ""
        return f"{self.status}{note} {_explain(self.error)}"


class Elasticsearch:
    name, batch = "elasticsearch", 500

    def __init__(self, settings: Settings) -> None:
        self.client, index = HttpClient(self.name, settings, _authorization), settings.elasticsearch_index
        if not re.fullmatch(r"[a-z0-9][a-z0-9._-]{0,254}", index):
            raise OutputError(
                "--elasticsearch-index must be lower-case letters and digits, with . _ or - inside"
            )
        self._index = index
        self._path = f"{self.client.address.path.rstrip('/').removesuffix('/_bulk')}/{index}/_bulk"

    def send(self, alerts: Sequence[Alert]) -> Receipt:
        answer = self.client.post(self._path, "application/x-ndjson", "".join(map(_operation, alerts)))
        answer.require_success(_explain(answer.body.get("error")))
        # The status is 200 even if every document failed. Each has a result of its own, in order.
        try:
            results = [_Result.of(item["create"]) for item in answer.body["items"]]
        except (KeyError, TypeError):
            results = []
        if len(results) != len(alerts):
            raise Unavailable("the answer is not the bulk API's: check the URL and its port")
        retry, refused, kept = {}, {}, []
        for index, result in enumerate(results):
            if result.failure_store == "used":  # its status is 201 all the same, and it has no error
                refused[index] = (
                    f"it went to the failure store; search {self._index}::failures for the reason"
                )
                kept.append(index)
            elif result.blames_document:
                refused[index] = answer.quote(result)
            elif result.status not in (HTTPStatus.OK, HTTPStatus.CREATED, HTTPStatus.CONFLICT):
                retry[index] = answer.quote(result)
        return Receipt(retry.keys(), next(iter(retry.values()), ""), answer.wait, refused, kept)
