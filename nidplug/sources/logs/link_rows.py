"""The events that nidplug's Zeek package sends: TSV rows in the normal form."""

from collections.abc import Iterator

from nidplug.flows import Flows
from nidplug.sources.logs.blocks import Block
from nidplug.sources.logs.delimited import DelimitedParser
from nidplug.sources.logs.events import NORMAL
from nidplug.sources.logs.side_logs import SideLog
from nidplug.sources.reading import Reading

_ROWS = SideLog("event", (), NORMAL)


class _EventRows(DelimitedParser):
    def _side_log(self, names: list[str]) -> SideLog | None:
        return _ROWS if "log" in names else None


def parse_events(header: bytes, rows: bytes, name: str, reading: Reading) -> Iterator[Flows]:
    """`header` names the columns, with or without "#fields". Raises InputError if they aren't those of events."""
    parser = _EventRows(name, reading)
    parser.beside = True
    for line in header.decode(errors="replace").splitlines():
        parser.read_header(line if line.startswith("#") else f"#fields\t{line}", 1)
    if parser.log is None:
        yield from parser.finish()
    elif rows:
        yield from parser.feed(Block.of(rows if rows.endswith(b"\n") else rows + b"\n", 1))
