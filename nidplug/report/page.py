"""Self-contained HTML pages, from the templates beside this file. They load nothing."""

import re
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from nidplug.base.files import replacing, require_replaceable
from nidplug.base.text import counted, printable, utc

_START = b'<!doctype html>\n<html lang="en"><meta charset="utf-8"><meta name="generator" content="nidplug">\n'


def _printable(value: object) -> object:
    """Markup is left as it is: it comes from a template, where its values have been through here."""
    return value if hasattr(value, "__html__") else printable(str(value))


_TEMPLATES = Environment(
    loader=PackageLoader("nidplug.report"),
    autoescape=True,
    finalize=_printable,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters |= {"counted": counted, "utc": utc, "percent": "{:.2%}".format, "thousands": "{:,}".format}


def write_page(path: Path, template: str, **values: object) -> None:
    """Written as it is rendered, and put in the place of an earlier page only when whole."""
    require_replaceable(path, re.escape(_START), "a report")
    with replacing(path) as scratch, scratch.open("w", encoding="utf-8") as file:
        file.writelines(_TEMPLATES.get_template(template).generate(values))
