"""A command's --help, with its options under the job that each does."""

from typing import Any

import click

_FLAG_WIDTH = 32


class JobOption(click.Option):
    """Listed under the heading `job`."""

    def __init__(self, *names: Any, job: str, **more: Any) -> None:
        super().__init__(*names, **more)
        self.job = job


def write_sections(formatter: click.HelpFormatter, sections: dict[str, list[tuple[str, str]]]) -> None:
    """The descriptions of all of them start in one column."""
    terms = (term for rows in sections.values() for term, _ in rows)
    width = max((len(term) for term in terms if len(term) <= _FLAG_WIDTH), default=0)
    for heading, rows in sections.items():
        if rows:
            with formatter.section(heading):
                formatter.write_dl([(term.ljust(width), text) for term, text in rows], col_max=width)


def write_options(ctx: click.Context, formatter: click.HelpFormatter) -> None:
    """The command's own come first."""
    sections: dict[str, list[tuple[str, str]]] = {"Options": []}
    for option in ctx.command.get_params(ctx):
        if isinstance(option, click.Option) and (row := option.get_help_record(ctx)):
            sections.setdefault(option.job if isinstance(option, JobOption) else "Options", []).append(row)
    write_sections(formatter, sections)
