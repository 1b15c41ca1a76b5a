"""Small plots in plain text."""

import math
from collections.abc import Callable, Iterator, Sequence

from nidplug.base.text import utc

_COLUMNS, _ROWS = 72, 6
_BARS = " .:-=+*#"


def _axis(first: float, last: float, indent: int) -> str:
    return " " * indent + utc(first) + utc(last).rjust(_COLUMNS - len(utc(first)))


def scatter(points: Sequence[tuple[float, float]], label: Callable[[float], str]) -> Iterator[str]:
    """Values against time, from zero up. One far above the rest is drawn as ^ in the top row."""
    times, values = [time for time, _ in points], sorted(value for _, value in points)
    first, span = min(times), max(max(times) - min(times), 1e-6)
    top = min(values[-1], 3 * values[len(values) * 3 // 4]) or 1.0
    grid = [[" "] * _COLUMNS for _ in range(_ROWS)]
    for time, value in points:
        row = _ROWS - 1 - min(round(value / top * (_ROWS - 1)), _ROWS - 1)
        grid[row][round((time - first) / span * (_COLUMNS - 1))] = "^" if value > top else "*"
    for row, marks in enumerate(grid):
        tick = label(top) if row == 0 else "0" if row == _ROWS - 1 else ""
        yield f"{tick:>8} |{''.join(marks)}".rstrip()
    yield _axis(first, first + span, 10)


def strip(counts: Sequence[tuple[float, float]], first: float, last: float, title: str) -> Iterator[str]:
    """How much in each stretch of time, as a darker or lighter mark. `counts` are of the hours that start then."""
    hours, bins = max(math.ceil((last - first) / 3600), 1), [0.0] * _COLUMNS
    for start, count in counts:
        hour = min(max(int((start - first) // 3600), 0), hours - 1)
        left = hour * _COLUMNS // hours
        for column in range(left, max((hour + 1) * _COLUMNS // hours, left + 1)):
            bins[column] += count
    most = max(bins) or 1.0
    yield f"{title:>8} |{''.join(_BARS[math.ceil(count / most * (len(_BARS) - 1))] for count in bins)}|"
    yield _axis(first, last, 10)
