"""Self-contained HTML pages. They run no script and load nothing."""

from collections.abc import Iterable
from html import escape
from pathlib import Path

from nidplug.base.files import require_replaceable
from nidplug.base.text import printable

_START = '<!doctype html>\n<html lang="en"><meta charset="utf-8"><meta name="generator" content="nidplug">\n'
_HEAD = """<meta http-equiv="Content-Security-Policy"
 content="default-src 'none'; style-src 'unsafe-inline'; img-src data:">
<meta name="viewport" content="width=device-width, initial-scale=1">
<style>
body { font: 15px/1.5 system-ui, sans-serif; color: #1c2330; max-width: 72rem; margin: 2rem auto; padding: 0 1rem }
h2 { margin-top: 2.2rem } img { max-width: 100% } small { color: #5b6472 }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .35rem .8rem; border-bottom: 1px solid #dde1e7; text-align: left; vertical-align: top }
.track { position: relative; width: 18rem; height: 1.2rem; background: #f0f2f5 }
.track div { position: absolute; height: 100%; min-width: 3px; background: currentColor }
.low { color: #5b6472 } .medium { color: #9a6700 } .high { color: #cf4a0c } .critical { color: #b4102a }
</style>
"""


class Html(str):
    """Markup. Every other value is escaped on its way into a page."""


def tag(name: str, *content: object, **attributes: str) -> Html:
    opening = "".join(f' {key.rstrip("_")}="{escape(value)}"' for key, value in attributes.items())
    inner = "".join(part if isinstance(part, Html) else escape(printable(str(part))) for part in content)
    return Html(f"<{name}{opening}>" + ("" if name in ("img", "br") else f"{inner}</{name}>"))


def table(headings: Iterable[object], rows: Iterable[Iterable[object]]) -> Html:
    head = tag("tr", *(tag("th", heading) for heading in headings))
    return tag("table", head, *(tag("tr", *(tag("td", cell) for cell in row)) for row in rows))


def write_page(path: Path, title: str, *parts: Html) -> None:
    require_replaceable(path, _START.encode(), "a report")
    path.write_text(
        "\n".join([_START + _HEAD, tag("title", title), tag("h1", title), *parts, ""]), encoding="utf-8"
    )
