"""alerts.jsonl: every state of every alert. leads.jsonl has the same form."""

from collections.abc import Sequence
from pathlib import Path

from nidplug.alerts.alert import Alert
from nidplug.base.json_out import to_text
from nidplug.sinks.files.own_file import OwnFile


class JsonLines:
    def __init__(self, folder: Path, replace: bool, name: str = "alerts.jsonl") -> None:
        self._file = OwnFile(folder / name, rb'\A\{"id": "[0-9a-f]{16}", "first_ts": ')
        self._file.write("", replace)
        self.path = self._file.path

    def write(self, alerts: Sequence[Alert]) -> None:
        self._file.write("".join(to_text(alert.to_json()) + "\n" for alert in alerts if not alert.is_repeat))
