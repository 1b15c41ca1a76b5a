"""Sinks from other packages."""

from collections.abc import Sequence
from importlib.metadata import entry_points

from nidplug.alerts.alert import Alert
from nidplug.errors import OutputError
from nidplug.sinks import Sink
from nidplug.sinks.remote import Receipt

ENTRY_POINTS = "nidplug.sinks"


class Plugin:
    """Behind the spool like any destination, so that it can neither stall nor crash detection."""

    batch = 100

    def __init__(self, setting: str) -> None:
        """`setting` is NAME or NAME=ARGUMENT. Only a sink that is asked for is imported."""
        name, _, argument = setting.partition("=")
        added = entry_points(group=ENTRY_POINTS)
        if name not in added.names:
            raise OutputError(
                f"there is no sink {name}; installed: {', '.join(sorted(added.names)) or 'none'}"
            )
        self.name = f"sink {name}"
        try:
            self._sink: Sink = added[name].load()(argument)
        except Exception as error:
            raise OutputError(f"the sink {name} can't start: {type(error).__name__}: {error}") from error

    def send(self, alerts: Sequence[Alert]) -> Receipt:
        self._sink.write(alerts)
        return Receipt()
