"""Plain tables that fit a terminal."""

from collections.abc import Container, Iterable, Iterator, Sequence

from nidplug.base.text import printable

WIDTH = 100
_LEAST_WIDTH = 8


def plain(text: str) -> str:
    """A wide or combining character would shift the columns, and a look-alike would pass for another name."""
    text = printable(text)
    return (
        text if text.isascii() else "".join(c if c in "±…" or c.isascii() else ascii(c)[1:-1] for c in text)
    )


def _cut(text: str, width: int) -> str:
    """A name's end is what tells whose it is."""
    return text if len(text) <= width else "…" + text[len(text) - width + 1 :]


def lines(
    headings: Sequence[str],
    rows: Iterable[Sequence[str]],
    elastic: Sequence[str] = (),
    right: Container[str] = (),
) -> Iterator[str]:
    """The `elastic` columns are cut until the table fits, the widest first. Empty columns are left out."""
    cells = [list(map(plain, row)) for row in rows]
    kept = [at for at in range(len(headings)) if any(row[at] for row in cells)]
    widths = {at: max(len(headings[at]), *(len(row[at]) for row in cells)) for at in kept}
    may_cut = [at for at in kept if headings[at] in elastic]
    while may_cut and sum(widths.values()) + len(kept) - 1 > WIDTH:
        widest = max(may_cut, key=widths.__getitem__)
        if widths[widest] <= _LEAST_WIDTH:
            break
        widths[widest] -= 1
    gap = "  " if sum(widths.values()) + 2 * (len(kept) - 1) <= WIDTH else " "
    for row in (headings, *cells):
        pad = (str.rjust if headings[at] in right else str.ljust for at in kept)
        yield gap.join(
            fit(_cut(row[at], widths[at]), widths[at]) for at, fit in zip(kept, pad, strict=True)
        ).rstrip()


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
