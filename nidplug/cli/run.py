"""`nidplug run`."""

import sys
from contextlib import ExitStack, closing

import click

from nidplug.base.unblocked import Unblocked
from nidplug.cli import REFUSED, logging_to
from nidplug.cli.options import SERVICE, with_settings
from nidplug.service.build import build
from nidplug.service.intakes.pipe import Pipe
from nidplug.settings import Settings

_STDOUT, _STDERR = 1, 2


@click.command()
@with_settings(*SERVICE)
def command(settings: Settings) -> None:
    """Score a running sensor's flows and raise its alerts.

    By itself it joins a plain Zeek, a zeekctl installation and any run of `zeek -r` on this machine,
    and sends the alerts back as notices. With --watch or --eve-socket it reads logs instead.
    Either side may start first. Stop it with Ctrl-C or SIGTERM.
    """
    with ExitStack() as stack:
        # A reader that stops reading must hold up neither the outputs nor the exit.
        terminal = stack.enter_context(closing(Unblocked(_STDOUT))) if sys.stdout else None
        errors = stack.enter_context(closing(Unblocked(_STDERR))) if sys.stderr else None
        if errors:
            stack.enter_context(logging_to(errors))
        service = build(settings, stack, errors if settings.prints_scores else terminal)
        service.run()
    if any(isinstance(intake, Pipe) and intake.refused for intake in service.intakes):
        sys.exit(REFUSED)
