"""`--report`: alerts and leads as JSON in one page, with the script that draws them."""

import base64
import hashlib
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass
from importlib.resources import files
from itertools import islice
from pathlib import Path
from typing import Any

from nidplug.alerts.alert import ALERT, Alert
from nidplug.base.json_out import to_text
from nidplug.hunting.filters import filters_of
from nidplug.hunting.ranking import Clue, Host, rank_hosts
from nidplug.hunting.search import Row
from nidplug.report.page import write_page

MOST_DETAILED = 10_000
"""Only the best have plots and filters, which are most of the page's size and of the time to write it."""
_MOST_PEERS = 20
_BLOCK = 500  # incidents; the page parses a block of details only when one of them is opened
_SCRIPTS = ("text.js", "list.js", "plots.js", "data.js", "incident.js", "report.js")


@dataclass(frozen=True)
class Origin:
    """Where the incidents came from."""

    arguments: str
    """What follows the id in `nidplug show` and `nidplug allow`, quoted for a shell."""
    has_history: bool
    """Without one, a row's `first_seen` is only the incident's start."""
    note: str = ""


def _summary(row: Row) -> tuple[Any, ...]:
    """In the order that data.js reads."""
    one, seen = row.incident, row.incident.evidence
    return (
        *(one.id, one.status == ALERT, one.score, one.severity, one.label, one.behaviour or one.label),
        *(one.technique, one.host, one.sensor, one.src, one.dst, one.name, one.dst_port, one.proto),
        *(one.flows, one.first_ts, one.last_ts, int(row.first_seen), row.sharing_hosts),
        *(seen.get("period_seconds"), seen.get("jitter"), seen.get("sent_bytes")),
        *(one.reasons, one.doubt, one.examples, len(one.peers)),
        [(peer.dst, peer.name, peer.dst_port, peer.flows) for peer in one.peers[:_MOST_PEERS]],
    )


def _details(incident: Alert) -> dict[str, Any]:
    """A point's time counts from the incident's start. It and the gap are in milliseconds."""
    start = incident.first_ts
    points = [
        (round((ts - start) * 1000), gap and round(gap * 1000), size and round(size))
        if port is None
        else (round((ts - start) * 1000), None, None, port, host)
        for ts, gap, size, port, host in incident.points
    ]
    about = {"model": incident.model, "uids": incident.uids[:3], "evidence": incident.evidence}
    return about | {"points": points, "filters": filters_of(incident)}


def _json(value: object) -> str:
    """With no "<", nothing in it can end its element."""
    return to_text(value, compact=True).replace("<", r"\u003c")


def _blocks(rows: Iterator[Row], origin: Origin, hosts: list[Host] | None) -> Iterator[tuple[str, str]]:
    clues: list[Clue] = []
    written = 0
    while block := list(islice(rows, _BLOCK)):
        yield "incidents", _json(list(map(_summary, block)))
        if written < MOST_DETAILED:
            yield "details", _json([_details(row.incident) for row in block])
        written += len(block)
        if not hosts:
            clues += (Clue.of(row.incident) for row in block)
    yield "hosts", _json([(host.host, host.sensor, host.score) for host in hosts or rank_hosts(clues)])
    yield "about", _json(asdict(origin) | {"block": _BLOCK, "most_detailed": MOST_DETAILED})


def _inline(*names: str) -> tuple[str, str]:
    """These files as one text, and the hash by which the page's policy admits it."""
    text = "\n".join((files("nidplug.report") / "templates" / name).read_text("utf-8") for name in names)
    return text, base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()


def write_report(path: Path, rows: Iterable[Row], origin: Origin, hosts: list[Host] | None = None) -> None:
    """`rows` come best first, and are written as they come. Give their `hosts` if those are ranked already."""
    (script, script_hash), (style, style_hash) = _inline(*_SCRIPTS), _inline("report.css")
    inline = {"script": script, "script_hash": script_hash, "style": style, "style_hash": style_hash}
    write_page(path, "report.html", blocks=_blocks(iter(rows), origin, hosts), **inline)
