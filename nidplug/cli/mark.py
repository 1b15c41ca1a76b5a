"""`nidplug mark`."""

import logging
from collections.abc import Iterator, Mapping
from pathlib import Path

import click

from nidplug.base.text import printable, utc
from nidplug.cli.hunting import SETTINGS, opened
from nidplug.cli.options import PATH, with_settings
from nidplug.errors import InputError
from nidplug.hunting.marks import MOST_COMMENT, Mark, changing_marks, read_marks
from nidplug.hunting.search import full_ids, incident_of
from nidplug.report.columns import lines
from nidplug.report.hunt_table import ID_LENGTH
from nidplug.settings import Settings

log = logging.getLogger(__name__)


def _table(marks: Mapping[str, Mark]) -> Iterator[str]:
    rows = (
        (
            name[:ID_LENGTH],
            mark.verdict,
            utc(mark.marked_at)[:10],
            str(mark.alert.get("behaviour") or mark.alert["label"]),
            mark.alert["src"] or "many",
            mark.alert["name"] or mark.alert["dst"] or "many",
            mark.comment,
        )
        for name, mark in marks.items()
    )
    headings = "Id", "Mark", "On", "What", "Source", "Target", "Comment"
    return lines(headings, rows, headings[3:])


@click.command()
@click.argument("prefix", required=False, metavar="ID")
@click.argument("verdict", required=False, type=click.Choice(["true", "false", "none"], case_sensitive=False))
@click.argument("inputs", nargs=-1, type=PATH, metavar="[LOGS]...")
@click.option("--comment", default="", metavar="TEXT", help="Why.")
@click.option("--list", "lists", is_flag=True, help="Show the marks instead.")
@with_settings(*SETTINGS)
def command(
    settings: Settings,
    prefix: str | None,
    verdict: str | None,
    inputs: tuple[Path, ...],
    comment: str,
    lists: bool,
) -> None:
    """Mark an alert or lead as true or false; none takes the mark back.

    Marks are kept under --state. `hunt` leaves out the false ones, and `retrain --state` learns from all.
    A mark silences nothing: `allow` does that. The ID, or its start, is looked for in LOGS, or else in --state.
    """
    if prefix if lists else not verdict:
        raise click.UsageError("give an ID and true, false or none; or --list alone")
    if len(comment) > MOST_COMMENT:
        raise InputError(f"--comment is longer than {MOST_COMMENT:,} characters")
    if not (folder := settings.state_folder):
        raise InputError("give the --state in which marks are kept")
    if not (inputs or folder.is_dir()):
        raise InputError(f"there is no folder {folder}")
    if prefix is None:
        marks = read_marks(folder)
        print(*(_table(marks) if marks else ["No marks."]), sep="\n")
    elif verdict == "none":
        with changing_marks(folder) as marks:
            [name] = full_ids([prefix], marks, f"the marks in {folder} are of")
            del marks[name]
        log.info("%s is no longer marked", name)
    else:
        with opened(settings, inputs, changes_state=True) as history:
            incident = incident_of(history, prefix)
            with changing_marks(folder) as marks:
                before = marks.pop(incident.id, None)
                kept = before.comment if before and before.verdict == verdict else ""
                marks[incident.id] = Mark.of(incident, verdict == "true", printable(comment) or kept)
            log.info("%s is marked %s: %s", incident.id, verdict, incident.summary)
            if verdict == "false":
                log.info("hunt leaves it out. To stop its alerts too: nidplug allow %s", prefix)
