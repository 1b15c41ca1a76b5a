"""From the user's settings to an outbox."""

from dataclasses import dataclass
from pathlib import Path

from nidplug.errors import OutputError
from nidplug.sinks.folder import make_folder
from nidplug.sinks.remote import Destination
from nidplug.sinks.remote.elasticsearch import Elasticsearch
from nidplug.sinks.remote.outbox import Outbox
from nidplug.sinks.remote.plugins import Plugin
from nidplug.sinks.remote.splunk import Splunk
from nidplug.sinks.remote.spool import Spool
from nidplug.sinks.remote.syslog import Syslog
from nidplug.sinks.remote.webhook import Webhook
from nidplug.sinks.schema_file import SCHEMAS


@dataclass(frozen=True, repr=False)
class Sending:
    syslog: str | None
    webhook: str | None
    webhook_token_file: Path | None
    splunk: str | None
    splunk_token_file: Path | None
    splunk_index: str | None
    elasticsearch: str | None
    elasticsearch_token_file: Path | None
    elasticsearch_index: str
    sink: tuple[str, ...]
    send_format: str
    ca_file: Path | None
    spool_alerts: int

    @property
    def servers(self) -> list[str]:
        """The names of those that are set."""
        return [name for name in ("syslog", "webhook", "splunk", "elasticsearch") if getattr(self, name)]

    def server(self, name: str) -> Syslog | Webhook | Splunk | Elasticsearch:
        url, schema = getattr(self, name), SCHEMAS[self.send_format]
        if name == "syslog":
            return Syslog(url, self.ca_file, schema)
        if name == "webhook":
            return Webhook(url, self.webhook_token_file, self.ca_file, schema)
        if name == "splunk":
            return Splunk(url, self.splunk_token_file, self.ca_file, schema, self.splunk_index)
        return Elasticsearch(url, self.elasticsearch_token_file, self.ca_file, self.elasticsearch_index)

    def open(self, folder: Path | None, updates: bool, patience: float) -> Outbox:
        destinations: list[Destination] = [*map(self.server, self.servers), *map(Plugin, self.sink or ())]
        if len({destination.name for destination in destinations}) < len(destinations):
            raise OutputError("each --sink may be named only once")
        if folder:
            make_folder(folder)
        return Outbox(destinations, Spool(folder, self.spool_alerts), updates, patience)
