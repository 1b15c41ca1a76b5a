"""From the user's settings to an outbox."""

from nidplug.errors import OutputError
from nidplug.settings import Settings
from nidplug.sinks.files.folder import make_folder
from nidplug.sinks.files.schema_file import SCHEMAS
from nidplug.sinks.remote import Destination
from nidplug.sinks.remote.elasticsearch import Elasticsearch
from nidplug.sinks.remote.outbox import Outbox
from nidplug.sinks.remote.plugins import Plugin
from nidplug.sinks.remote.splunk import Splunk
from nidplug.sinks.remote.spool import Spool
from nidplug.sinks.remote.syslog import Syslog
from nidplug.sinks.remote.webhook import Webhook


def servers_in(settings: Settings) -> list[str]:
    """The names of those that are set."""
    return [name for name in ("syslog", "webhook", "splunk", "elasticsearch") if getattr(settings, name)]


def server(name: str, settings: Settings) -> Syslog | Webhook | Splunk | Elasticsearch:
    url, schema, ca_file = getattr(settings, name), SCHEMAS[settings.send_format], settings.ca_file
    if name == "syslog":
        return Syslog(url, ca_file, schema)
    if name == "webhook":
        return Webhook(url, settings.webhook_token_file, ca_file, schema)
    if name == "splunk":
        return Splunk(url, settings.splunk_token_file, ca_file, schema, settings.splunk_index)
    return Elasticsearch(url, settings.elasticsearch_token_file, ca_file, settings.elasticsearch_index)


def outbox_for(settings: Settings, patience: float) -> Outbox:
    destinations: list[Destination] = [server(name, settings) for name in servers_in(settings)]
    destinations += map(Plugin, settings.sink)
    if len({destination.name for destination in destinations}) < len(destinations):
        raise OutputError("each --sink may be named only once")
    if folder := settings.state_folder:
        make_folder(folder)
    return Outbox(destinations, Spool(folder, settings.spool_alerts), settings.send_updates, patience)
