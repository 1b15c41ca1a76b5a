"""Numbers and flags from text, as programs and spreadsheets spell them."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from nidplug.base.arrays import from_numpy, strings, to_numpy

Numbers = NDArray[np.float64]
"""NaN where the text is unset, or is no number."""
_NUMBER = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"
_OTHER_MARK = {".": ",", ",": "."}
_BLANK_GROUPS = r"^\d{1,3}([ '\x{a0}\x{202f}\x{2019}]\d{3})+([.,]\d+)?$"


def matching(texts: pa.Array, pattern: str) -> NDArray[np.bool_]:
    """Unset text matches nothing."""
    return to_numpy(pc.match_substring_regex(texts, pattern), np.bool_) > 0


def only(texts: pa.Array, kept: NDArray[np.bool_]) -> pa.Array:
    """Unset in the other rows."""
    return texts if kept.all() else pc.if_else(from_numpy(kept), texts, pa.nulls(len(texts), texts.type))


def is_set(column: pa.Array) -> NDArray[np.bool_]:
    return to_numpy(column.is_valid(), np.bool_) > 0


def among(texts: pa.Array, words: Iterable[str]) -> NDArray[np.bool_]:
    return to_numpy(pc.is_in(texts, strings(list(words)).cast(texts.type)), np.bool_) > 0


def trimmed(texts: pa.Array) -> pa.Array:
    """Of bytes, which need not be UTF-8."""
    return pc.ascii_trim(texts.view(pa.string()), " ").view(texts.type)


def plain_numbers(texts: pa.Array) -> Numbers:
    digits = pc.ascii_is_decimal(texts)
    sound = only(texts, matching(texts, _NUMBER)) if digits.false_count else texts
    return to_numpy(sound.cast(pa.float64()), np.float64, np.nan)


def flags_of(texts: pa.Array) -> pa.Array:
    true = matching(texts, r"(?i)^(t|true|1|1\.0|yes|y|wahr|vrai|verdadero)$")
    return only(from_numpy(true), true | matching(texts, r"(?i)^(f|false|0|0\.0|no|n|falsch|faux|falso)$"))


def _without_groups(texts: pa.Array, pattern: str, marks: str) -> pa.Array:
    grouped = matching(texts, pattern)
    if not grouped.any():
        return texts
    return pc.if_else(from_numpy(grouped), pc.replace_substring_regex(texts, marks, ""), texts)


def _read(texts: pa.Array, decimal: str) -> Numbers:
    group = f"[{_OTHER_MARK[decimal]}]"
    texts = _without_groups(texts, _BLANK_GROUPS, r"[^\d.,]")
    texts = _without_groups(
        texts, rf"^[1-9]\d{{0,2}}({group}\d{{2,3}})*{group}\d{{3}}([{decimal}]\d+)?$", group
    )
    if decimal == ",":
        texts = pc.replace_substring(only(texts, ~matching(texts, r"\.")), ",", ".")
    return plain_numbers(texts)


def _decimal_mark(texts: pa.Array, whole: bool) -> str | None:
    """The one that most of the column's own values prove, if any do."""
    votes = {}
    for mark, other in _OTHER_MARK.items():
        proofs = [
            rf"(^0?|\d{{4}}|[^\d{mark}-]\d+)[{mark}]\d+$",
            rf"[{mark}](\d\d?|\d{{4,}})$",
            rf"[{other}]\d+[{other}]",
            rf"[{mark}]\d+e[-+]?\d+$",  # as programs print it. A spreadsheet's E has lost digits
        ]
        if whole:  # which has no fraction
            proofs.append(rf"^[1-9]\d{{0,2}}[{other}]([1-9]\d\d|\d[1-9]\d|\d\d[1-9])$")
        votes[mark] = np.count_nonzero(matching(texts, "|".join(proofs)))
    if any(votes.values()):
        return "," if votes[","] > votes["."] else "."
    # A format with three decimals would have given them to every value.
    if whole and matching(texts, r"^\d{1,3}$").any():
        return next(
            (other for mark, other in _OTHER_MARK.items() if matching(texts, f"[{mark}]000$").any()), None
        )
    return None


@dataclass
class Spelling:
    """What a file's values have shown so far, which settles those that could mean two things."""

    file: str
    decimal_marks: dict[str, str] = field(default_factory=dict)
    """By column."""
    pads_whole_numbers: bool = False
    """As 40000.000 shows."""
    day_first: bool | None = None

    def learn(self, name: str, texts: pa.Array, whole: bool) -> None:
        if pc.ascii_is_decimal(texts).false_count and (mark := _decimal_mark(texts, whole)):
            self.decimal_marks[name] = mark
            self.pads_whole_numbers |= whole and bool(matching(texts, rf"(^0|\d{{4}})[{mark}]000$").any())

    def numbers(self, name: str, texts: pa.Array, whole: bool) -> Numbers:
        """A value that could mean two things, such as a port of 40.000 with nothing to settle it, is none."""
        if not pc.ascii_is_decimal(texts).false_count:
            return plain_numbers(texts)
        if name in self.decimal_marks:
            return _read(texts, self.decimal_marks[name])
        marks = set(self.decimal_marks.values())
        if len(marks) == 1:
            mark = marks.pop()
            doubtful = whole and not self.pads_whole_numbers
            return _read(only(texts, ~matching(texts, f"[{mark}]000$")) if doubtful else texts, mark)
        return _read(only(texts, ~matching(texts, "[.,]" if whole else ",")), ".")
