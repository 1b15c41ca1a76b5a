"""`nidplug demo`."""

import logging

import click

from nidplug.cli import score
from nidplug.cli.options import MODEL, with_settings
from nidplug.settings import Settings
from nidplug.sources.logs.read import SAMPLE

log = logging.getLogger(__name__)


@click.command()
@with_settings("out", "scores", *MODEL)
def command(settings: Settings) -> None:
    """Score a small built-in sample and show its alerts."""
    log.info("scoring a simulated office, with a scan, a brute force, a flood, two beacons and a DNS tunnel")
    click.get_current_context().invoke(
        score.command,
        inputs=(SAMPLE,),
        out=settings.out,
        scores=settings.scores,
        model=settings.model,
        engine=settings.engine,
        no_screen=settings.no_screen,
    )
    log.info("next, try your own logs: nidplug score /path/to/logs")
