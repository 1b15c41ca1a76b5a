"""Takes Zeek's and Suricata's records out of whatever a shipper or a SIEM put round them.

A record may follow a syslog prefix, lie in an object of any name, or be quoted as text. One that has lost its own
names is tagged with its log, so that it is picked like any other.
"""

import json
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from nidplug.base.arrays import codes_of, from_numpy, strings
from nidplug.sources.logs.blocks import Block
from nidplug.sources.logs.cells import matching, only
from nidplug.sources.logs.column_names import CONN, EVE, RAW, layout_of, log_named
from nidplug.sources.logs.json_members import JsonMembers
from nidplug.sources.logs.json_text import PREFIX, are_wrapped, joined, lines_of
from nidplug.sources.logs.mapping import as_text
from nidplug.sources.logs.side_logs import SIDE_LOGS
from nidplug.sources.looks import LOOK_LOGS

_MOST_WRAPPERS = 5
_MOST_SHAPES = 16  # of wrapper in one block
_RECORD = r'^[^{]*\{\s*"(?s:.*)(orig_h|"event_type|"source|"src_ip)(?s:.*)\}\s*$'
_LISTS = ("hits.hits", "results")  # the answers of Elasticsearch and Splunk to a search
_TAGS = ("", CONN, *LOOK_LOGS, *SIDE_LOGS)


def _join(*parts: pa.Array | str) -> pa.Array:
    words = (strings([part]).cast(pa.binary())[0] if isinstance(part, str) else part for part in (*parts, ""))
    return pc.binary_join_element_wise(*words)


def _as_line(texts: pa.Array) -> pa.Array:
    return _join(pc.replace_substring(texts, "\n", " "), "\n")


def _bare(lines: pa.Array) -> pa.Array:
    prefixed = matching(lines, PREFIX)
    if not prefixed.any():
        return lines
    return pc.coalesce(pc.replace_substring_regex(only(lines, prefixed), r"^[^{]+", ""), lines)


def _addressed(names: tuple[str, ...], log: str = CONN) -> tuple[int, ...]:
    return layout_of(names, log).places.get("id.orig_h", ())


def _quoted(members: JsonMembers) -> pa.Array:
    """The record that each line quotes, if any."""
    names, found = members.names, pa.nulls(len(members.sound), pa.binary())
    # In a record of the sensor's own, a `message` came from the network, and may be forged.
    is_own = members.has(tuple(at for at, name in enumerate(names) if name in ("id.orig_h", "event_type")))
    places = {name.lower(): place for place, name in enumerate(names)}
    for name in (name for name in RAW if name in places):
        texts = members.column(places[name])
        found = pc.coalesce(found, only(texts, matching(texts, _RECORD) & ((name == "_raw") | ~is_own)))
    return found


def _wraps(members: JsonMembers, path: str) -> bool:
    inside = tuple(name[len(path) + 1 :] for name in members.names if name.startswith(f"{path}."))
    tails = tuple(name.rpartition(".")[2] for name in inside)
    return bool(_addressed(inside) or {"_raw", "message", "orig_h"} & {*tails} or "event.original" in inside)


def _nested(members: JsonMembers) -> pa.Array:
    """The object in each line that holds its record, unless the line has an address itself."""
    names, found = members.names, pa.nulls(len(members.sound), pa.binary())
    wrappers = [path for path in members.objects if "." not in path and path != "id"][: _MOST_SHAPES * 4]
    wrappers = [path for path in wrappers if _wraps(members, path)][:_MOST_SHAPES]
    outer = tuple(place for place in _addressed(names) if names[place].partition(".")[0] not in wrappers)
    free = ~members.has(outer)
    for path in sorted(wrappers, key=lambda path: path != "_source"):
        rows, texts = members.each_object(path)
        places = np.full(len(free), -1)
        places[rows] = np.arange(len(rows))
        inner = texts.take(only(from_numpy(places), free & (places >= 0)))
        if log_named(path) == path:  # Kafka's plugin names the log so
            inner = _tagged(inner, _join(f'"_path":"{path}",'))
        found = pc.coalesce(found, inner)
    return found


def _tagged(lines: pa.Array, tags: pa.Array) -> pa.Array:
    """Unset where either is."""
    return _join("{", tags, pc.replace_substring_regex(lines, r"^\s*\{", ""))


def _logs(members: JsonMembers) -> NDArray[np.int16]:
    """Each line's place in _TAGS: by what it says of itself, or else by its columns."""
    conn, logs = layout_of(members.names).places, np.zeros(len(members.sound), np.int16)
    for place in conn.get("_path", ()):
        tags = pc.replace_substring_regex(members.column(place), r"[^ -~]", "").cast(pa.string())
        logs = np.where(logs, logs, codes_of(tags, lambda tag: _TAGS.index(log_named(tag))))
    logs[(logs == 0) & members.has(conn.get("conn_state", ()))] = _TAGS.index(CONN)
    is_sip = members.has(tuple(at for at, name in enumerate(members.names) if name.endswith("call_id")))
    for log in SIDE_LOGS.values():
        places = layout_of(members.names, log.name).places
        marked = members.has(tuple(place for mark in log.marks for place in places.get(mark, ())))
        logs[(logs == 0) & marked & ~is_sip] = _TAGS.index(log.name)
    return logs


def _named(lines: pa.Array, members: JsonMembers) -> pa.Array:
    """With `_path` or `event_type` in front, where a line gives its log only in another way."""
    names, logs = members.names, _logs(members)
    logs[members.has(tuple(at for at, name in enumerate(names) if name in ("_path", "@stream")))] = 0
    tags = strings([f'"_path":"{tag}",' for tag in _TAGS]).cast(pa.binary())
    tags = only(tags.take(from_numpy(logs)), logs > 0)
    for place in layout_of(names, EVE).places.get("event_type", ()):
        kinds = members.column(place)
        tag = _join(
            '"event_type":"', only(kinds, matching(kinds, r"^\w+$") & (logs != _TAGS.index(CONN))), '",'
        )
        tags = pc.coalesce(tag, tags)
    return pc.coalesce(_tagged(lines, tags), lines)


def _list_in(members: JsonMembers) -> str | None:
    """The path of a search's hits, or of any list of records in lines that have no address outside it."""
    if path := next((path for path in _LISTS if path in members.objects), None):
        return path
    names = members.names
    addresses = {*_addressed(names), *(at for at, name in enumerate(names) if name.endswith("orig_h"))}
    for path in members.repeated_objects()[:_MOST_SHAPES]:
        outer = tuple(at for at in addresses if not names[at].startswith(f"{path}."))
        if _wraps(members, path) and not members.has(outer)[members.each_object(path)[0]].any():
            return path
    return None


def _listed(lines: pa.Array, members: JsonMembers, path: str) -> pa.Array:
    """A line for each hit, in place of the answer that lists them."""
    rows, hits = members.each_object(path)
    others = np.setdiff1d(np.arange(len(lines)), rows)
    order = np.argsort(np.concatenate([rows, others]), kind="stable")
    return pa.concat_arrays([_as_line(hits), lines.take(from_numpy(others))]).take(from_numpy(order))


def _peeled(lines: pa.Array) -> tuple[pa.Array, bool]:
    """With one wrapper less, and whether there may be more."""
    lines = _bare(lines)
    if not (wrapped := are_wrapped(lines)).any():
        return lines, False
    members = JsonMembers(pc.coalesce(only(lines, wrapped), _join("")))
    if path := _list_in(members):
        return _listed(lines, members, path), True
    inner = _quoted(members)
    if inner.null_count:
        inner = pc.coalesce(inner, _nested(members))
    outer = _named(lines, members) if inner.null_count else lines
    return pc.coalesce(_as_line(inner), outer), inner.null_count < len(inner)


def unwrapped(block: Block) -> Block:
    """Line for line, but that a list of records becomes a line for each."""
    lines = lines_of(block)
    for _ in range(_MOST_WRAPPERS):
        lines, has_more = _peeled(lines)
        if not has_more:
            break
    return Block(joined(lines), block.first_line, len(lines))


def as_json(table: pa.Table, numbers: Sequence[int]) -> Block:
    """A table's rows as JSON lines of text values, on the lines that have these numbers."""
    parts = []
    for name, column in zip(table.column_names, table.columns, strict=True):
        text = as_text(pa.concat_arrays(column.chunks))
        if matching(text, r'["\\\n]').any():
            for plain, escaped in (("\\", "\\\\"), ('"', '\\"'), ("\n", "\\n")):
                text = pc.replace_substring(text, plain, escaped)
        parts.append(pc.coalesce(_join(f'{json.dumps(name.strip())}:"', text, '",'), _join("")))
    gaps = np.diff(numbers, prepend=numbers[0] - 1) - 1
    blanks = pc.binary_repeat(_join("\n"), from_numpy(gaps))
    # The first member keeps a row from passing for one that needs no tag.
    return Block.of(joined(_join(blanks, '{"":{},', *parts, '"":null}\n')), numbers[0])
