"""Brings columns of any name, type, unit and spelling to those that the sensor wrote."""

import re
from collections.abc import Callable, Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nidplug.base.arrays import from_numpy, strings, to_numpy
from nidplug.errors import InputError
from nidplug.sources.logs import cells, columns, segments, times
from nidplug.sources.logs.cells import Numbers, Spelling, is_set, matching, only
from nidplug.sources.logs.column_names import Layout
from nidplug.sources.logs.columns import FAULT, ISO_TIME
from nidplug.sources.logs.durations import Durations
from nidplug.sources.logs.payloads import estimated_payloads
from nidplug.sources.reading import MOST_NAMED, Reading

_UNSET = ("-", "", "(empty)", "'-")  # the last is Kibana's guard against formulas
_TICKS = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}
_ROUNDED = r"^\d([.,]\d{1,8})?E\+\d+$"  # too few digits for a time's seconds
_HINTS = {
    _ROUNDED: "a spreadsheet rounded it, so export the log again",
    r"^[\d.,]+ ?[KMGT]?B$": "Kibana rounds sizes in this format, so export the raw values",
    r"^\d{1,3}[.,]\d{3}$": "nothing shows whether that is a decimal or a thousands mark, so export plain numbers",
    r"^[^:]*\d:\d\d( ?[AP]M)?$": "it has lost its seconds or its date, so export the log again",
    r":\d\d[.\d]* [A-Z]{3,4}$": "a zone's name can mean several, so export the times in UTC or with an offset",
}
_UTF8 = (
    r"^([\x00-\x7f]|([\xc2-\xdf]|\xe0[\xa0-\xbf]|\xed[\x80-\x9f]|([\xe1-\xec\xee\xef]|\xf0[\x90-\xbf]"
    r"|[\xf1-\xf3][\x80-\xbf]|\xf4[\x80-\x8f])[\x80-\xbf])[\x80-\xbf])*$"
)
_KIBANA = "its times are in the zone of the browser that exported them, and are read as UTC"


def as_text(column: pa.Array) -> pa.Array:
    """As bytes. A list's items are joined with commas."""
    column = column.dictionary_decode() if pa.types.is_dictionary(column.type) else column
    if pa.types.is_nested(getattr(column.type, "value_type", pa.null())) or pa.types.is_map(column.type):
        return pa.nulls(len(column), pa.binary())
    if pa.types.is_duration(column.type):
        return as_text(
            pc.binary_join_element_wise(column.cast(pa.int64()).cast(pa.string()), column.type.unit, "")
        )
    if pa.types.is_list(column.type) or pa.types.is_large_list(column.type):
        column = pc.binary_join(column.cast(pa.list_(pa.string())), strings([","])[0])
    if pa.types.is_floating(column.type):
        column = only(column, ~np.isnan(to_numpy(column.cast(pa.float64()), np.float64)))
    is_bytes = pa.types.is_binary(column.type) or pa.types.is_large_binary(column.type)
    text = (column if is_bytes else column.cast(pa.string())).cast(pa.binary())
    return only(text, ~cells.among(text, _UNSET))


def _words(text: pa.Array, faults: dict[int, str]) -> pa.Array:
    try:
        text = text.cast(pa.string())
    except pa.ArrowInvalid:
        sound = matching(text, _UTF8)
        faults |= dict.fromkeys(np.flatnonzero(is_set(text) & ~sound).tolist(), "the row is not UTF-8 text")
        text = only(text, sound).cast(pa.string())
    words = pc.ascii_trim_whitespace(text)
    return only(words, ~cells.among(words, (*_UNSET, *columns.NO_VALUE)))


def _answers(text: pa.Array) -> pa.Array:
    """pandas saves a list as Python prints it, and Kibana with a space after each comma."""
    printed = from_numpy(matching(text, r"^\[.*\]$"))
    text = pc.if_else(printed, pc.replace_substring_regex(text, r"""[\[\]'"]""", ""), text)
    return pc.replace_substring_regex(text, r"(^|,) ", r"\1")


def _flow_ids(texts: pa.Array) -> pa.Array:
    """A double would round the largest. But pandas makes doubles of them all, if any record has none."""
    whole = only(texts, matching(texts, r"^(\d{1,19}|1[0-7]\d{18})$")).cast(pa.uint64())
    if whole.null_count == texts.null_count:
        return whole
    numbers = cells.plain_numbers(texts)
    sound = (numbers >= 0) & (numbers < 2.0**64)
    return pc.coalesce(whole, only(from_numpy(np.where(sound, numbers, 0).astype(np.uint64)), sound))


def _fault(name: str, value: str, expected: str) -> str:
    hint = next((f": {hint}" for pattern, hint in _HINTS.items() if re.search(pattern, value)), "")
    return f"{name} is {value!r}{hint or f', not {expected}'}"


def _filled(found: dict[str, pa.Array], types: Mapping[str, pa.DataType], rows: int) -> dict[str, pa.Array]:
    return {name: pa.nulls(rows, kind) for name, kind in types.items()} | found


class Mapper:
    """For one file."""

    def __init__(self, name: str, reading: Reading, durations: Durations) -> None:
        self._name, self._reading, self._durations = name, reading, durations
        self.spelling = Spelling(name)

    def table(
        self,
        column: Callable[[int], pa.Array],
        layout: Layout,
        types: Mapping[str, pa.DataType],
        rows: int,
        complete: bool = False,
    ) -> pa.Table:
        """Those of `types` that the layout has, or all if `complete`. FAULT names each value that can't be read."""
        faults: dict[int, str] = {}
        given = {
            name: self._merged([column(place) for place in layout.places[name]], name, kind, faults)
            for name, kind in types.items()
            if name in layout.places
        }
        for name, values in given.items():
            if values.type == pa.string() and types[name] == pa.float64() and name != "ts":
                self.spelling.learn(name, values, name not in columns.FRACTIONAL)
        self._durations.are_seconds |= layout.ticks is not None
        found: dict[str, pa.Array] = {}
        for name, values in given.items():
            found[name] = self._typed(values, name, types[name], layout.ticks or 1)
            if values.type == pa.string() and found[name].null_count > values.null_count:
                expected = "a time" if name == "ts" or types[name] == ISO_TIME else "a number"
                expected = "true or false" if types[name] == pa.bool_() else expected
                unread = np.flatnonzero(is_set(values) & ~is_set(found[name])).tolist()
                named = unread[:MOST_NAMED] if self._reading.skipped < MOST_NAMED else []
                reasons = {row: _fault(name, values[row].as_py()[:80], expected) for row in named}
                faults = dict.fromkeys(unread, f"{name} is not {expected}") | reasons | faults
        if layout.none_is_benign and "label" in found:
            found["label"] = pc.replace_substring_regex(found["label"], "^none$", "Benign")
        if layout.lacks_payload and "orig_bytes" in types:
            whole = _filled(found, columns.TYPES, rows)
            self._reading.warn(
                "payloads", f"{self._name} has no payload sizes: they are estimated from IP bytes"
            )
            found |= estimated_payloads(whole)
        found = _filled(found, types if complete else {}, rows)
        return with_faults(pa.Table.from_arrays(list(found.values()), list(found)), faults)

    def _merged(
        self, sources: list[pa.Array], name: str, kind: pa.DataType, faults: dict[int, str]
    ) -> pa.Array:
        """The first that is set in each row."""
        sources = [source for source in sources if source.null_count < len(source)] or sources
        first = sources[0].dictionary_decode() if pa.types.is_dictionary(sources[0].type) else sources[0]
        if name in segments.COLUMNS:
            return segments.as_text(first)
        is_typed = pa.types.is_primitive(first.type) and kind not in (pa.string(), pa.binary())
        if is_typed and (len(sources) == 1 or not first.null_count or pa.types.is_temporal(first.type)):
            return first
        text = pc.coalesce(*map(as_text, (first, *sources[1:])))
        return text if kind == pa.binary() else _words(text, faults)

    def _typed(self, values: pa.Array, name: str, kind: pa.DataType, ticks: float) -> pa.Array:
        given = values.type
        if kind in (pa.string(), pa.binary()):
            return _answers(values) if name == "answers" else values
        if pa.types.is_timestamp(given) and (name == "ts" or kind == ISO_TIME):
            return values.cast(ISO_TIME)
        if name == "ts" and given == pa.float32():
            raise InputError(
                f"{self._name}: its times are 32-bit floats, which round them to two minutes. "
                "Load the log again, and keep ts in 64 bits"
            )
        if kind == pa.bool_():
            return values if given == kind else cells.flags_of(as_text(values))
        if kind == pa.uint64():
            return _flow_ids(values)
        if pa.types.is_duration(given):
            numbers = to_numpy(values, np.int64, np.nan) / _TICKS[given.unit]
            self._durations.are_seconds = True
        elif given != pa.string():
            numbers = to_numpy(values.cast(pa.float64(), safe=False), np.float64, np.nan)
            numbers = self._seconds(numbers, ticks) if name == "duration" else numbers
        elif name == "ts" or kind == ISO_TIME:
            numbers = self._times(values, name)
        else:
            numbers = self.spelling.numbers(name, values, name not in columns.FRACTIONAL)
            if name == "duration":
                numbers = self._seconds(numbers, ticks)
                if (unread := np.isnan(numbers) & is_set(values)).any():
                    numbers = np.where(unread, times.spans(only(values, unread)), numbers)
                    self._durations.are_seconds |= not np.isnan(numbers[unread]).all()
        if kind == ISO_TIME:
            sound = np.abs(numbers := numbers / columns.ticks_of(numbers)) < 9e9
            return only(
                from_numpy(np.round(np.where(sound, numbers, 0) * 1e6).astype(np.int64) * 1000), sound
            ).cast(kind)
        return only(from_numpy(numbers), ~np.isnan(numbers))

    def _times(self, texts: pa.Array, name: str) -> Numbers:
        dated = matching(texts, ":")
        numbers: Numbers = np.full(len(texts), np.nan)
        if not dated.all():
            plain = only(texts, ~dated & ~matching(texts, _ROUNDED))
            self.spelling.learn(name, plain, whole=False)
            numbers = self.spelling.numbers(name, plain, whole=False)
        if dated.any():
            if matching(texts[:1], " @ ").any():
                self._reading.warn("zone", f"{self._name}: {_KIBANA}")
            numbers = np.where(dated, times.dates(only(texts, dated), self.spelling), numbers)
        return numbers

    def _seconds(self, numbers: Numbers, ticks: float) -> Numbers:
        if ticks == _TICKS["ns"] and (np.nan_to_num(numbers, posinf=0, neginf=0) % 1).any():
            raise InputError(
                f"{self._name}: its durations have fractions, so they are not the nanoseconds "
                "that their name stands for. Export the raw values, or name the column duration_s or duration_ms"
            )
        return numbers / ticks


def with_faults(table: pa.Table, faults: Mapping[int, str]) -> pa.Table:
    """With a FAULT column, if there are any. A row keeps the fault that it had."""
    if not faults:
        return table
    places = np.full(len(table), -1)
    places[list(faults)] = np.arange(len(faults))
    texts = strings(list(faults.values())).take(only(from_numpy(places), places >= 0))
    if FAULT in table.column_names:
        texts, table = pc.coalesce(table[FAULT], texts), table.drop_columns(FAULT)
    return table.append_column(FAULT, texts)
