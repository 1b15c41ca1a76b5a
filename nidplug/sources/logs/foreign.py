"""Names what can't be read, with the cure."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from nidplug.base.arrays import to_numpy
from nidplug.errors import InputError
from nidplug.sources.logs.columns import key_of

_FROM_PACKETS = "Make a conn log from the packets: zeek -C -r FILE"
_TABLES = {
    "Argus's flow records": ({"srcaddr", "dstaddr", "totpkts"}, {"saddr", "daddr", "sport"}),
    "nfdump's NetFlow records": ({"sa", "da", "ipkt"},),
    "NetFlow records": ({"ipv4srcaddr", "inpkts"},),
    "a cloud's flow log": ({"srcaddr", "dstaddr", "logstatus"},),
    "CICFlowMeter's features": ({"flowduration", "flowiatmean"},),
    "UNSW-NB15's features": ({"dur", "sbytes", "dbytes"},),
    "Wireshark's list of packets": ({"source", "destination", "length", "info"},),
}
_TSV_ROW = re.compile(rb"\d{9}\.\d+(\\t|#011)\w+(\\t|#011)")
_PRETTY = re.compile(rb'\s*\{\s*\n\s*"')
_FRAME = re.compile(rb'\{"(columns":\[|\d[^"]*":\{"[^{}]*\},"\d|[^"]+":\{"\d[^"]*":)')
_HIDDEN = re.compile(rb'\\"(conn_state|pkts_toserver)\\+"\s*:')
_QUOTING_KEY = re.compile(rb'\s*\{[^{]*?"([\w@. -]{1,80})"\s*:\s*"\{\\"')
_EVE_FLOW = re.compile(rb'"event_type"\s*:\s*"flow"')
_COUNTED = re.compile(rb'pkts_to|packets"')
HEADERLESS = (
    "there is no header that names the columns. "
    "Give the log with its #fields line (zeek-cut keeps it with -c), or a CSV with a header row"
)
_WRAPPED_ROWS = (
    "these are Zeek's TSV rows inside another log, with no header that names the columns. "
    "Ship Zeek's logs as JSON (LogAscii::use_json=T), or export their fields"
)
SHEET_DAYS = (
    "its times seem to be a spreadsheet's count of days. Format them as dates with seconds, and save again"
)
NO_SERVICE = "has no service column (network.protocol in ECS), so every flow's protocol counts as unknown"
SPACED = (
    "its tabs were turned to spaces, as a copy from a terminal does. "
    "Copy the file itself, or: tr -s ' ' '\\t' <FILE"
)


def table_named(names: Sequence[str]) -> str | None:
    """What a table of another program is, and the cure."""
    keys = set(map(key_of, names))
    kind = next((kind for kind, marks in _TABLES.items() if any(keys >= some for some in marks)), None)
    return (
        kind
        and f"this seems to be {kind}; nidplug reads Zeek's conn logs and Suricata's EVE. {_FROM_PACKETS}"
    )


def are_sheet_days(times: pa.ChunkedArray) -> bool:
    """Whether all lie in this century as a spreadsheet's days. As seconds they would be a few hours of 1970."""
    if times.type != pa.float64():
        return False
    values = to_numpy(pa.concat_arrays(times.chunks), np.float64)
    return bool(((values > 36526) & (values < 73051)).all())


def in_wrapper(text: bytes) -> str | None:
    """Why the flows in these lines could not be taken out of them, and the cure. None if they have none."""
    if _TSV_ROW.search(text):
        return _WRAPPED_ROWS
    if not _HIDDEN.search(text):
        return None
    key = _QUOTING_KEY.match(text)
    pick = f"'.[\"{key[1].decode()}\"]'" if key else "." if text.startswith(b'"') else "PATH"
    return f"its records lie in a wrapper that nidplug doesn't know. Write one a line: jq -cr {pick} FILE"


def refuse_json(lines: Sequence[bytes], records: Sequence[bytes], name: str) -> None:
    """Raises InputError if a file that starts with these lines, which hold these records, can't be read."""
    if _PRETTY.match(text := b"\n".join(records)):
        pick = "'.hits.hits[]'" if b'"hits"' in text else "."
        raise InputError(f"{name} is pretty-printed JSON. Write one record a line: jq -c {pick} FILE")
    if len(lines) == 1 and _FRAME.match(lines[0]):
        raise InputError(
            f'{name} is a whole table in one JSON object. Save it with to_json(orient="records", lines=True)'
        )
    flows = [record for record in records if _EVE_FLOW.search(record)]
    if flows and not any(_COUNTED.search(record) or b'"src_ip"' in record for record in flows):
        raise InputError(
            f"{name}: these are Suricata's flow records as Filebeat names them, but without their counts. "
            "Export source.packets, source.bytes, destination.packets, destination.bytes, event.start, "
            "event.end, network.transport and suricata.eve.tcp too, or event.original"
        )
