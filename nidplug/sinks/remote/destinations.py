"""From the user's settings to an outbox."""

import logging
from typing import TYPE_CHECKING

from nidplug.errors import OutputError
from nidplug.settings import Settings
from nidplug.sinks.files.folder import make_folder
from nidplug.sinks.remote import Destination
from nidplug.sinks.remote.outbox import Outbox
from nidplug.sinks.remote.plugins import Plugin
from nidplug.sinks.remote.spool import Spool
from nidplug.sinks.remote.syslog import Syslog

if TYPE_CHECKING:
    from nidplug.sinks.remote.elasticsearch import Elasticsearch
    from nidplug.sinks.remote.splunk import Splunk
    from nidplug.sinks.remote.webhook import Webhook

log = logging.getLogger(__name__)


def server(name: str, settings: Settings) -> "Syslog | Webhook | Splunk | Elasticsearch":
    if name == "syslog":
        return Syslog(settings)
    # These bring httpx, which is slow to import.
    from nidplug.sinks.remote.elasticsearch import Elasticsearch
    from nidplug.sinks.remote.splunk import Splunk
    from nidplug.sinks.remote.webhook import Webhook

    if name == "webhook":
        return Webhook(settings)
    return Splunk(settings) if name == "splunk" else Elasticsearch(settings)


def outbox_for(settings: Settings, patience: float) -> Outbox:
    servers = [server(name, settings) for name in settings.servers]
    for each in servers:
        if not isinstance(each, Syslog) and each.client.proxy:  # it may come from a forgotten variable
            log.info("%s is %s", each.name, each.client)
    destinations: list[Destination] = [*servers, *map(Plugin, settings.sink)]
    if len({destination.name for destination in destinations}) < len(destinations):
        raise OutputError("each --sink may be named only once")
    if folder := settings.state_folder:
        make_folder(folder)
    return Outbox(destinations, Spool(folder, settings.spool_alerts), settings.send_updates, patience)
