"""Times and durations from text."""

from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from nidplug.base.arrays import codes_of
from nidplug.errors import InputError
from nidplug.sources.logs.cells import Numbers, Spelling, is_set, matching, only, plain_numbers
from nidplug.sources.logs.columns import ISO_TIME, seconds_of

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_DATE = (
    r"(?i)^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    r"(?P<a>\d+|[a-z]{3,9})(?P<mark>[-/. ]) ?(?P<b>\d\d?|[a-z]{3,9})(?:st|nd|rd|th)?[-/., ]+(?P<c>\d{1,4})"
    r"(?:[T:-]|,? +(?:@ )?)(?P<hour>\d\d?):(?P<minute>\d\d):(?P<second>\d\d(?:[.,]\d+)?)"
    r"[ \x{a0}\x{202f}]?(?P<half>[ap]m)? ?"
    r"(?:z|utc|gmt)?(?:(?P<east>[-+]\d\d):?(?P<east_minutes>\d\d)?)?(?: utc)?$"
)
_AMOUNT = r"\d+(?:\.\d+)?"
_SPANS = (
    rf"^(?:(?P<d>\d+) days?,? )?(?P<h>\d+):(?P<m>\d\d):(?P<s>{_AMOUNT})$",  # pandas
    rf"^P(?:(?P<d>\d+)D)?T(?:(?P<h>\d+)H)?(?:(?P<m>\d+)M)?(?:(?P<s>{_AMOUNT})S)?$",  # ISO 8601
    "^"
    + "".join(rf"(?:(?P<{unit}>{_AMOUNT}){unit})?" for unit in ("d", "h", "m", "s", "ms", "us", "ns"))
    + "$",
)
_SECONDS = {"d": 86400, "h": 3600, "m": 60, "s": 1, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}


def _parts(texts: pa.Array, pattern: str) -> dict[str, pa.Array]:
    found = pc.extract_regex(texts, pattern)
    return {part.name: column for part, column in zip(found.type, found.flatten(), strict=True)}


def _month(text: str) -> int:
    return _MONTHS.index(text[:3].lower()) + 1 if text[:3].lower() in _MONTHS else 0


def _day_first(a: Numbers, b: Numbers, texts: pa.Array, spelling: Spelling) -> bool:
    """Of dates such as 03/04/2026. `a` and `b` are NaN in the other rows."""
    if spelling.day_first is None and (a > 12).any() != (b > 12).any():
        spelling.day_first = bool((a > 12).any())
    if spelling.day_first is None and (differ := np.abs(a - b) > 0).any():
        example = texts[int(differ.argmax())].as_py()[:40]
        raise InputError(
            f"{spelling.file}: the day and the month can't be told apart in {example!r}. "
            "Export the times as year-month-day, or as seconds since 1970"
        )
    return bool(spelling.day_first)


def _days(part: dict[str, pa.Array], texts: pa.Array, spelling: Spelling) -> Numbers:
    """Since 1970."""
    a, b, c = (plain_numbers(part[name]) for name in "abc")
    named_a, named_b = (codes_of(part[name], _month) for name in "ab")
    year_first = a > 31
    day_first: NDArray[np.bool_] = (named_b > 0) | ((named_a == 0) & matching(part["mark"], r"\."))
    unsure = ~year_first & ~day_first & (named_a == 0)
    day_first |= unsure & _day_first(
        np.where(unsure, a, np.nan), np.where(unsure, b, np.nan), texts, spelling
    )
    a, b = np.where(named_a, named_a, a), np.where(named_b, named_b, b)
    year, month = np.where(year_first, a, c), np.where(year_first | day_first, b, a)
    day, year = np.where(year_first, c, np.where(day_first, a, b)), np.where(year < 100, year + 2000, year)
    sound = (year < 10000) & (month >= 1) & (month <= 12) & (day >= 1)
    months = np.where(sound, (year - 1970) * 12 + month - 1, 0).astype(np.int64).astype("M8[M]")
    first, following = (start.astype("M8[D]").astype(np.int64) for start in (months, months + 1))
    return np.where(sound & (day <= following - first), first + day - 1, np.nan)


def dates(texts: pa.Array, spelling: Spelling) -> Numbers:
    """As seconds since 1970. One with no zone is in UTC."""
    for kind in (ISO_TIME, pa.timestamp("ns")):
        with suppress(pa.ArrowInvalid):
            return np.where(is_set(texts), seconds_of(texts.cast(kind).cast(ISO_TIME)), np.nan)
    part = _parts(texts, _DATE)
    part["second"] = pc.replace_substring(part["second"], ",", ".")
    hour, minute, second, east, east_minutes = (
        plain_numbers(part[name]) for name in ("hour", "minute", "second", "east", "east_minutes")
    )
    sound = (hour < 24) & (minute < 60) & (second < 61)
    hour = np.where(matching(part["half"], "."), hour % 12 + 12 * matching(part["half"], "^[pP]"), hour)
    east = np.nan_to_num(east * 60 + np.copysign(np.nan_to_num(east_minutes), east))
    minutes = _days(part, texts, spelling) * 1440 + hour * 60 + minute - east
    return np.where(sound, (minutes * 60e6 + np.round(second * 1e6)) / 1e6, np.nan)


def spans(texts: pa.Array) -> Numbers:
    """As seconds, of `0 days 00:00:01.5`, `P0DT0H0M1.5S` or `1s500ms`."""
    seconds = np.full(len(texts), np.nan)
    for pattern in _SPANS:
        if (rows := matching(texts, pattern)).any():
            parts = _parts(only(texts, rows), pattern).items()
            total = sum(np.nan_to_num(plain_numbers(part)) * _SECONDS[unit] for unit, part in parts)
            seconds = np.where(rows, np.round(total, 9), seconds)
    return seconds
