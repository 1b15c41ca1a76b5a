"""Opens the outputs that the settings ask for. The others aren't imported."""

from contextlib import AbstractContextManager, closing, nullcontext
from typing import TYPE_CHECKING

from nidplug.alerts.rules import Rule
from nidplug.settings import Settings
from nidplug.sinks import Sink
from nidplug.sinks.files.folder import file_sinks, make_folder

if TYPE_CHECKING:
    from nidplug.sinks.remote.outbox import Outbox


def open_files(settings: Settings) -> list[Sink]:
    sinks = file_sinks(settings.out, settings.eve, settings.notice_format == "json")
    for schema, path in (("ecs", settings.ecs), ("ocsf", settings.ocsf)):
        if path:
            from nidplug.sinks.files.schema_file import SchemaFile

            make_folder(path.parent)
            sinks.append(SchemaFile(path, schema, settings.send_updates))
    return sinks


def with_own_traffic(allowlist: tuple[Rule, ...], settings: Settings) -> tuple[Rule, ...]:
    """These entries, and those for nidplug's own traffic to its destinations."""
    if not settings.servers:
        return allowlist
    from nidplug.sinks.remote.own_traffic import OwnTraffic

    return OwnTraffic(settings).after(allowlist)


def open_outbox(settings: Settings, patience: float) -> AbstractContextManager["Outbox | None"]:
    if not (settings.servers or settings.sink):
        return nullcontext()
    from nidplug.sinks.remote.destinations import outbox_for

    return closing(outbox_for(settings, patience))
