"""Alerts in a SIEM's schema, one to a line, for a shipper to follow."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from nidplug.alerts.alert import Alert
from nidplug.sinks.files.own_file import OwnFile
from nidplug.sinks.schemas import ecs, ocsf

Schema = Callable[[Alert], dict[str, Any]]
SCHEMAS: dict[str, Schema] = {"nidplug": Alert.to_json, "ecs": ecs.to_ecs, "ocsf": ocsf.to_ocsf}
_MARKS = {"ecs": ecs.MARK, "ocsf": ocsf.MARK}


class SchemaFile:
    """The file is only added to, since a shipper follows it."""

    def __init__(self, path: Path, schema: str, updates: bool) -> None:
        self._file, self._schema, self._updates = OwnFile(path, _MARKS[schema]), SCHEMAS[schema], updates
        self._file.write("")

    def write(self, alerts: Sequence[Alert]) -> None:
        wanted = [alert for alert in alerts if alert.is_new or self._updates]
        self._file.write("".join(json.dumps(self._schema(alert)) + "\n" for alert in wanted))
