"""Plain tables that fit a terminal."""

from collections.abc import Container, Iterable, Iterator, Sequence
from itertools import repeat

from nidplug.base.text import printable

WIDTH = 100
_LEAST_WIDTH = 8


def plain(text: str) -> str:
    """A wide or combining character would shift the columns, and a look-alike would pass for another name."""
    if text.isascii() and text.isprintable():
        return text
    return "".join(c if c in "±…" or c.isascii() else ascii(c)[1:-1] for c in printable(text))


def _cut(text: str, width: int) -> str:
    """A name's end is what tells whose it is."""
    return text if len(text) <= width else "…" + text[len(text) - width + 1 :]


def _plain_column(cells: Sequence[str]) -> Sequence[str]:
    whole = "".join(cells)
    return cells if plain(whole) == whole else list(map(plain, cells))


def _fitted(cells: Sequence[str], width: int, is_right: bool) -> Iterator[str]:
    cut = cells if max(map(len, cells)) <= width else map(_cut, cells, repeat(width))
    return map(str.rjust if is_right else str.ljust, cut, repeat(width))


def lines(
    headings: Sequence[str],
    rows: Iterable[Sequence[str]],
    elastic: Sequence[str] = (),
    right: Container[str] = (),
) -> Iterator[str]:
    """The `elastic` columns are cut until the table fits, the widest first. Empty columns are left out."""
    columns = [_plain_column(column) for column in zip(*rows, strict=True)]
    kept = [at for at, column in enumerate(columns) if any(column)]
    if not kept:
        return iter([""])
    widths = {at: max(len(headings[at]), *map(len, columns[at])) for at in kept}
    may_cut = [at for at in kept if headings[at] in elastic]
    while may_cut and sum(widths.values()) + len(kept) - 1 > WIDTH:
        widest = max(may_cut, key=widths.__getitem__)
        if widths[widest] <= _LEAST_WIDTH:
            break
        widths[widest] -= 1
    gap = "  " if sum(widths.values()) + 2 * (len(kept) - 1) <= WIDTH else " "
    fitted = [_fitted((headings[at], *columns[at]), widths[at], headings[at] in right) for at in kept]
    return map(str.rstrip, map(gap.join, zip(*fitted, strict=True)))


def brief_count(count: float) -> str:
    for unit, scale in (("T", 1e12), ("G", 1e9), ("M", 1e6), ("k", 1e3)):
        if count >= 0.9995 * scale * (10 if unit == "k" else 1):
            return f"{count / scale:.0f}{unit}" if count >= 9.95 * scale else f"{count / scale:.1f}{unit}"
    return f"{count:.0f}"


def brief_time(seconds: float) -> str:
    for unit, scale in (("d", 86400), ("h", 3600), ("m", 60)):
        if seconds >= 1.995 * scale:
            return f"{seconds / scale:.0f}{unit}"
    return f"{seconds:.0f}s" if seconds >= 1 else f"{seconds * 1000:.0f}ms"
