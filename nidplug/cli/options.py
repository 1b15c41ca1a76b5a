"""Settings as options. One comes from its flag, else NIDPLUG_NAME, else the TOML file."""

import functools
from collections.abc import Callable
from dataclasses import Field, fields
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

import click

from nidplug.base.toml_file import read_toml, require_known
from nidplug.settings import SERVERS, Settings

PATH = click.Path(path_type=Path, readable=False)

MODEL = ("model", "engine", "no_screen")
SITE = ("local_nets", "allowlist", "known_names")
INCIDENTS = ("sensor_name", "incident_memory", "history_days", "history_disk")
INTAKES = ("watch", "eve_socket")
LINK = ("subscribe", "publish", "curve_dir", "zeek_prefix", "socket_dir", "live_port", "offline_port")
FILES = ("out", "state", "scores", "notice_format", "eve", "ecs", "ocsf")
DESTINATIONS = (*SERVERS, "sink")
SENDING = (
    *DESTINATIONS,
    *("webhook_token_file", "splunk_token_file", "elasticsearch_token_file"),
    *("splunk_index", "elasticsearch_index", "send_format", "send_updates", "ca_file", "spool_alerts"),
    *("client_cert", "client_key", "proxy"),
)
SERVICE = (*FILES, *INTAKES, *SITE, *INCIDENTS, *MODEL, *LINK, "metrics_port", "checkpoint_seconds", *SENDING)


def _option(setting: Field[Any]) -> dict[str, Any]:
    about, kinds = setting.metadata, get_args(setting.type) or (setting.type,)
    option = {"help": about["help"], "metavar": about["metavar"], "default": setting.default}
    if get_origin(setting.type) is Literal:
        option["type"] = click.Choice(kinds)
    elif about["between"]:
        option["type"] = (click.IntRange if int in kinds else click.FloatRange)(*about["between"])
    elif Path in kinds:
        option["type"] = PATH
    elif bool in kinds:
        option["is_flag"] = True
    return option | {"multiple": get_origin(setting.type) is tuple}


_OPTIONS = {setting.name: _option(setting) for setting in fields(Settings)}


def _read_config(ctx: click.Context, _: click.Parameter, path: Path | None) -> None:
    if path is None:
        return
    ctx.default_map = {}
    for key, value in read_toml(path).items():
        name = key.replace("-", "_")
        require_known(name, _OPTIONS, path)
        items = list(map(str, value if isinstance(value, list) else [value]))
        if _OPTIONS[name].get("type") is PATH:  # a service's working folder is anywhere
            items = [item if item == "-" else str(path.parent / Path(item).expanduser()) for item in items]
        ctx.default_map[name] = items if _OPTIONS[name]["multiple"] else ",".join(items)


def with_settings(*names: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Gives a command these options, and passes it one `settings`. The others keep their defaults."""

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @functools.wraps(command)
        def gathered(**given: Any) -> None:
            settings = Settings(**{name: given.pop(name) for name in names})
            command(settings=settings, **given)

        decorated = click.option(
            "--config",
            type=PATH,
            metavar="FILE",
            envvar="NIDPLUG_CONFIG",
            is_eager=True,
            expose_value=False,
            callback=_read_config,
            help="A TOML file of settings.",
        )(gathered)
        for name in reversed(names):
            flag, variable = f"--{name.replace('_', '-')}", f"NIDPLUG_{name.upper()}"
            decorated = click.option(flag, envvar=variable, show_default=True, **_OPTIONS[name])(decorated)
        return decorated

    return decorate
