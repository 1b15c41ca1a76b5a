"""Alerts in a SIEM's schema, one to a line, for a shipper to follow."""

from collections.abc import Sequence
from pathlib import Path

from nidplug.alerts.alert import Alert
from nidplug.base.json_out import to_text
from nidplug.sinks.files.own_file import OwnFile
from nidplug.sinks.news import news_in
from nidplug.sinks.schemas import ecs, ocsf
from nidplug.sinks.schemas.formats import SCHEMAS

_MARKS = {"ecs": ecs.MARK, "ocsf": ocsf.MARK}


class SchemaFile:
    """The file is only added to, since a shipper follows it."""

    def __init__(self, path: Path, schema: str, updates: bool) -> None:
        self._file, self._schema, self._updates = OwnFile(path, _MARKS[schema]), SCHEMAS[schema], updates
        self._file.write("")

    def write(self, alerts: Sequence[Alert]) -> None:
        wanted = news_in(alerts, self._updates)
        self._file.write("".join(to_text(self._schema(alert)) + "\n" for alert in wanted))
