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
_EVE_FLOW = re.compile(rb'"event_type"\s*:\s*"flow"')
_COUNTED = re.compile(rb'pkts_to|packets"')
HEADERLESS = (
    "there is no header that names the columns. "
    "Give the log with its #fields line (zeek-cut keeps it with -c), or a CSV with a header row"
)
WRAPPED_ROWS = (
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


def holds_tsv_rows(text: bytes) -> bool:
    return bool(_TSV_ROW.search(text))


def refuse_json(records: Sequence[bytes], name: str) -> None:
    """Raises InputError if a file that starts with these can give no flow."""
    if _PRETTY.match(text := b"\n".join(records)):
        pick = "'.hits.hits[]'" if b'"hits"' in text else "."
        raise InputError(f"{name} is pretty-printed JSON. Write one record a line: jq -c {pick} FILE")
    flows = [record for record in records if _EVE_FLOW.search(record)]
    if flows and not any(_COUNTED.search(record) or b'"src_ip"' in record for record in flows):
        raise InputError(
            f"{name}: these are Suricata's flow records as Filebeat names them, but without their counts. "
            "Export source.packets, source.bytes, destination.packets, destination.bytes, event.start, "
            "event.end, network.transport and suricata.eve.tcp too, or event.original"
        )
