"""`nidplug show`."""

from dataclasses import replace
from pathlib import Path

import click

from nidplug.alerts.allowlist import allowlist_of
from nidplug.cli.hunting import SETTINGS, opened
from nidplug.cli.options import PATH, with_settings
from nidplug.errors import InputError
from nidplug.history.incidents import ids_like
from nidplug.history.queries import History, usual_form
from nidplug.hunting.marks import read_marks, remarks
from nidplug.hunting.search import incident_of, is_id
from nidplug.names.table import Names, read_known
from nidplug.report.dossier import Dossier
from nidplug.settings import Settings
from nidplug.sinks.outputs import with_own_traffic


@click.command()
@click.argument("what")
@click.argument("inputs", nargs=-1, type=PATH, metavar="[LOGS]...")
@click.option("--to", metavar="PLACE", help="One conversation: WHAT's with this name or address.")
@with_settings(*SETTINGS)
def command(settings: Settings, what: str, inputs: tuple[Path, ...], to: str | None) -> None:
    """Show all that is known of an alert or lead, an address or a name.

    WHAT is an id or its start, an address or a name. With --to, it says why a conversation raised no alert.
    LOGS are as for `score`; without them it reads --state. Destinations are as for `hunt`.
    """
    if Path(what).is_dir() and not inputs and not settings.state_folder:
        raise InputError(f"say what to show before the logs: nidplug show ID {what}")
    with opened(settings, inputs) as history:
        names = Names(read_known(settings.known_names) if settings.known_names else ())
        marks = remarks(history, read_marks(settings.state_folder))
        allowlist = with_own_traffic(allowlist_of(settings), settings)
        dossier, what = Dossier(history, names, allowlist, marks), usual_form(what)
        if is_id(what) and (ids_like(history, what, 1) or not history.destination(what)):
            incident = incident_of(history, what)
            dossier = replace(dossier, history=History(history.path.parent, incident.sensor))
            text = (
                dossier.conversation(incident.src or incident.host, usual_form(to))
                if to
                else dossier.incident(incident)
            )
        else:
            text = dossier.conversation(what, usual_form(to)) if to else dossier.place(what)
        print(*text, sep="\n")
