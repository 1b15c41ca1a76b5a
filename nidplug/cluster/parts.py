"""Cuts one sensor's logs into parts that the flow model can judge apart."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path

DAY = 86400
Starts = Sequence[float | None]


@dataclass(frozen=True)
class Part:
    paths: tuple[Path, ...]
    warm_up: tuple[Path, ...] = ()
    """The logs just before. They only build context: their verdicts are an earlier part's."""


def _cut(
    paths: Sequence[Path], starts: Starts, mornings: Sequence[float], warm_up_seconds: float
) -> list[Part]:
    """Logs of one kind: the part before the first morning, and that of each morning's day."""
    dated = [(at, start) for at, start in enumerate(starts) if start is not None]
    cuts = [(0, 0)]  # where each part's warm-up starts, and where it does
    for morning in mornings:
        on_the_day = (at for at, start in dated if at >= cuts[-1][1] and start // DAY >= morning // DAY)
        first = next(on_the_day, len(paths))
        early = (at for at, start in reversed(dated) if at <= first and start <= morning - warm_up_seconds)
        cuts.append((next(early, 0), first))
    ends = [*(at for _, at in cuts[1:]), len(paths)]
    return [
        Part(tuple(paths[at:end]), tuple(paths[early:at]))
        for (early, at), end in zip(cuts, ends, strict=True)
    ]


def by_day(
    paths: Sequence[Path],
    starts: Starts,
    warm_up_seconds: float,
    sides: Sequence[tuple[Sequence[Path], Starts]] = (),
) -> list[Part]:
    """Cuts between files, where one starts on a later UTC day. A file with no start stays with the one before.

    `sides` are other series, such as logs of open connections. Each file goes with the day that it starts on.
    """
    dated = [start for start in starts if start is not None]
    days = zip(dated[1:], accumulate(dated, max), strict=False)
    mornings = [start for start, latest in days if start // DAY > latest // DAY]
    kinds = [_cut(*kind, mornings, warm_up_seconds) for kind in ((paths, starts), *sides)]
    return [
        Part(
            tuple(path for part in day for path in part.paths),
            tuple(path for part in day for path in part.warm_up if day[0].warm_up),
        )
        for day in zip(*kinds, strict=True)
    ]
