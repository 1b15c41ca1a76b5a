"""`nidplug doctor`."""

import logging
import sys
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain

import click

from nidplug.alerts.allowlist import allowlist_paths
from nidplug.base.text import printable
from nidplug.cli.options import SERVICE, with_settings
from nidplug.cli.zeek_path import scripts_folder
from nidplug.doctor.destinations import check_destinations
from nidplug.doctor.diagnosis import Diagnosis
from nidplug.doctor.distortions import check_distortions
from nidplug.doctor.link import check_link
from nidplug.doctor.permissions import check_output, check_secret, check_trusted, check_watched
from nidplug.doctor.scoring import check_scoring
from nidplug.doctor.zeek import check_zeek
from nidplug.errors import LinkError
from nidplug.link.endpoints import find_zeekctl
from nidplug.link.finders import zeek_finders
from nidplug.settings import Settings

FAILED = 1
_COLOURS = {"ok": "green", "warn": "yellow", "FAIL": "red"}
_TOKENS = ("webhook_token_file", "splunk_token_file", "elasticsearch_token_file")


def _sensor(settings: Settings) -> Iterator[Diagnosis]:
    for path in settings.watch:
        yield from check_watched(path)
    yield from check_distortions(settings)
    prefix = settings.zeek_prefix
    if not settings.joins_zeek:
        return
    if not (prefix or settings.subscribe or settings.curve_dir):
        with suppress(PermissionError):
            prefix = find_zeekctl()
    yield from check_zeek(prefix, scripts_folder())
    try:
        yield from check_link(list(zeek_finders(settings).values()))
    except (LinkError, OSError) as error:
        yield Diagnosis(
            "FAIL", "link", str(error), "correct --subscribe, --publish, --curve-dir or --zeek-prefix"
        )


def _files(settings: Settings) -> Iterator[Diagnosis]:
    for folder in dict.fromkeys(filter(None, (settings.out, settings.state))):
        yield from check_output(folder, is_folder=True)
    if not settings.state_folder:
        yield Diagnosis("warn", "output", "no folder, so nothing survives a restart", "give --out")
    scores = None if settings.prints_scores else settings.scores
    for path in filter(None, (scores, settings.eve, settings.ecs, settings.ocsf, settings.eve_socket)):
        yield from check_output(path, is_folder=False)
    secrets = {name: getattr(settings, name) for name in _TOKENS}
    secrets["curve_dir"] = settings.curve_dir and settings.curve_dir / "client_secretkey"
    for name, path in secrets.items():
        if path:
            yield from check_secret(name, path)
    for path in filter(None, (settings.model, *allowlist_paths(settings))):
        yield from check_trusted(path)


@click.command()
@with_settings(*SERVICE)
def command(settings: Settings) -> None:
    """Check the sensor, the link, the model, the GPU, permissions and the SIEM, and say how to fix each.

    Run it as the service's user, with the service's settings. It is safe beside a running engine.
    """
    logging.getLogger("nidplug").setLevel(logging.WARNING)
    scoring = check_scoring(settings)
    failed = False
    for diagnosis in chain(_sensor(settings), scoring, _files(settings), check_destinations(settings)):
        level = click.style(f"{diagnosis.level:4}", _COLOURS[diagnosis.level])
        click.echo(f"{level}  {diagnosis.subject:7}  {printable(diagnosis.seen)}")
        if diagnosis.fix:
            click.echo(f"{'':15}fix: {printable(diagnosis.fix)}")
        failed |= diagnosis.level == "FAIL"
    if failed:
        sys.exit(FAILED)
