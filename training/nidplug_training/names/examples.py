"""The labels that the model of generated names learns from, and those kept to validate it."""

import gzip
from dataclasses import dataclass
from pathlib import Path
from zlib import crc32

from nidplug.base.padded import padded
from nidplug.flows import NAME_BYTES
from nidplug.names.table import UNKNOWN, Names
from nidplug_training.names.generators import simulate
from nidplug_training.names.lists import english_words, listed_names
from nidplug_training.names.table import MILLION, TOP_LISTS

LABELLED, UNPOPULAR = "generated-and-ordinary.csv.gz", "opendns-random-domains.txt.gz"
_RUNS = 50_000
_BLOCK = 200  # the file keeps a generator's labels together, and neighbours are alike


@dataclass(frozen=True)
class Examples:
    """Labels, by their source."""

    generated: dict[str, list[str]]
    ordinary: dict[str, list[str]]


def lines_of(path: Path) -> list[str]:
    return gzip.decompress(path.read_bytes()).decode().lower().split()


def _labels(table: Names, names: list[str]) -> list[str]:
    """Those under shared suffixes are left out, since providers generate many of them."""
    found = table.describe(padded(names, NAME_BYTES))
    kept = (~found["is_shared"] & (found["standing"] >= UNKNOWN)).tolist()
    spans = zip(names, found["domain_at"].tolist(), found["label_end"].tolist(), kept, strict=True)
    return sorted({name[start:end] for name, start, end, is_kept in spans if is_kept and start < end})


def gather(folder: Path, table: Names) -> tuple[Examples, Examples]:
    """For training, and a tenth as many for validation."""
    rows = [line.split(",") for line in lines_of(folder / LABELLED)]
    real = [label for label, kind in rows if kind == "dga"]
    ordinary = {
        "listed": _labels(table, listed_names(MILLION, *TOP_LISTS)),
        "labelled": [label for label, kind in rows if kind == "legit"],
        "unpopular": _labels(table, lines_of(folder / UNPOPULAR)),
    }
    words = english_words()

    def part(is_held: bool) -> Examples:
        return Examples(
            {
                "real": [label for at, label in enumerate(real) if (at // _BLOCK % 10 == 0) == is_held],
                **simulate(_RUNS // 10 if is_held else _RUNS, words, seed=is_held),
            },
            {
                source: [label for label in labels if (crc32(label.encode()) % 10 == 0) == is_held]
                for source, labels in ordinary.items()
            },
        )

    return part(False), part(True)
