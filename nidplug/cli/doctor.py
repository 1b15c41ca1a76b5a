"""`nidplug doctor`."""

import logging
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import chain
from typing import Any

import click

from nidplug.cli.finders import zeek_finders
from nidplug.cli.options import LINK, SENDING, settings
from nidplug.cli.zeek_path import scripts_folder
from nidplug.doctor.destinations import check_destinations
from nidplug.doctor.finding import Finding
from nidplug.doctor.link import check_link
from nidplug.doctor.permissions import check_output, check_secret, check_trusted, check_watched
from nidplug.doctor.scoring import check_scoring
from nidplug.doctor.zeek import check_zeek
from nidplug.errors import LinkError
from nidplug.sinks.remote.settings import Sending
from nidplug.sources.endpoints import find_zeekctl
from nidplug.text import printable

FAILED = 1
_COLOURS = {"ok": "green", "warn": "yellow", "FAIL": "red"}
_FILES = ("scores", "eve", "ecs", "ocsf", "eve_socket")
_TOKENS = ("webhook_token_file", "splunk_token_file", "elasticsearch_token_file")


def _sensor(given: Mapping[str, Any]) -> Iterator[Finding]:
    for path in given["watch"]:
        yield from check_watched(path)
    prefix = given["zeek_prefix"]
    if (given["watch"] or given["eve_socket"]) and not (given["subscribe"] or prefix):
        return  # as `run` does
    if not (prefix or given["subscribe"] or given["curve_dir"]):
        with suppress(PermissionError):
            prefix = find_zeekctl()
    yield from check_zeek(prefix, scripts_folder())
    try:
        yield from check_link(list(zeek_finders(*(given[name] for name in LINK)).values()))
    except (LinkError, OSError) as error:
        yield Finding(
            "FAIL", "link", str(error), "correct --subscribe, --publish, --curve-dir or --zeek-prefix"
        )


def _files(given: Mapping[str, Any]) -> Iterator[Finding]:
    if given["out"]:
        yield from check_output(given["out"], is_folder=True)
    else:
        yield Finding("warn", "output", "no folder, so nothing survives a restart", "give --out")
    for path in filter(None, map(given.get, _FILES)):
        yield from check_output(path, is_folder=False)
    secrets = {name: given[name] for name in _TOKENS}
    secrets["curve_dir"] = given["curve_dir"] and given["curve_dir"] / "client_secretkey"
    for name, path in secrets.items():
        if path:
            yield from check_secret(name, path)
    for path in filter(None, (given["model"], given["allowlist"])):
        yield from check_trusted(path)


@click.command()
@settings("out", "watch", "local_nets", "allowlist", "model", "engine", *LINK, *_FILES, *SENDING)
def command(**given: Any) -> None:
    """Check Zeek, the link, the model, the GPU, permissions and the SIEM, and say how to fix each.

    Run it as the service's user, with the service's settings. It is safe beside a running engine.
    """
    logging.getLogger("nidplug").setLevel(logging.WARNING)
    scoring = check_scoring(given["model"], given["engine"], given["local_nets"], given["allowlist"])
    sending, failed = Sending(**{name: given[name] for name in SENDING}), False
    for finding in chain(_sensor(given), scoring, _files(given), check_destinations(sending)):
        level = click.style(f"{finding.level:4}", _COLOURS[finding.level])
        click.echo(f"{level}  {finding.subject:7}  {printable(finding.seen)}")
        if finding.fix:
            click.echo(f"{'':15}fix: {printable(finding.fix)}")
        failed |= finding.level == "FAIL"
    if failed:
        sys.exit(FAILED)
