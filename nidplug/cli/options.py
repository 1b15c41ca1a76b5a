"""Settings as options. One comes from its flag, else NIDPLUG_NAME, else the TOML file."""

import functools
from collections.abc import Callable
from dataclasses import Field, fields
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

import click

from nidplug.base.toml_file import read_toml, require_known
from nidplug.cli.help import JobOption
from nidplug.settings import JOBS, SERVERS, Settings

PATH = click.Path(path_type=Path, readable=False)

MODEL = JOBS["The model"]
SITE = ("local_nets", "allowlist", "known_names")
INCIDENTS = ("sensor_name", "memory", "history_days", "history_disk")
INTAKES = JOBS["Ways in"]
LINK = JOBS["The link to Zeek"]
FILES = ("out", "state", "scores", "notice_format", "eve", "ecs", "ocsf")
SENDING = JOBS["Destinations"]
ROUTES = (*SERVERS, *(f"{name}_cert_name" for name in SERVERS), "proxy")
"""Enough to know nidplug's own traffic by."""
SERVICE = tuple(name for names in JOBS.values() for name in names)


def _option(setting: Field[Any]) -> dict[str, Any]:
    about, kinds = setting.metadata, get_args(setting.type) or (setting.type,)
    option = {"help": about["help"], "metavar": about["metavar"], "default": setting.default}
    if get_origin(setting.type) is Literal:
        option["type"] = click.Choice(kinds, case_sensitive=False)
    elif about["between"]:
        option["type"] = (click.IntRange if int in kinds else click.FloatRange)(*about["between"])
    elif Path in kinds:
        option["type"] = PATH
    elif bool in kinds:
        option["is_flag"] = True
    option["job"] = next(job for job, names in JOBS.items() if setting.name in names)
    return option | {"cls": JobOption, "multiple": get_origin(setting.type) is tuple}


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
        for name in sorted(names, key=SERVICE.index, reverse=True):
            flag, variable = f"--{name.replace('_', '-')}", f"NIDPLUG_{name.upper()}"
            decorated = click.option(flag, envvar=variable, show_default=True, **_OPTIONS[name])(decorated)
        return decorated

    return decorate
