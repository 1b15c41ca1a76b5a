"""Captures: unbroken streams of flows, with a class for each flow that has one."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from nidplug.base.arrays import from_numpy
from nidplug.base.prefetch import prefetched
from nidplug.errors import InputError
from nidplug.flows import DETAIL, FLOW, Flows, Records
from nidplug.model import BENIGN
from nidplug.sources.logs.columns import LABELS
from nidplug.sources.logs.read import find_logs, read_logs
from nidplug.sources.reading import Reading
from nidplug_training.data.labels import class_of
from nidplug_training.data.spool import Spool, steps

UNLABELLED = -1
MOST_CLASSES = 64
_STEP = 1 << 16


@dataclass(frozen=True)
class Capture:
    name: str
    records: Records
    """Like the details, perhaps in a file: read them by `steps`."""
    labels: NDArray[np.int16]
    """Indices into `classes`, or UNLABELLED: such flows give context and no loss."""
    classes: tuple[str, ...]
    simulated: bool = False
    details: Records | None = None

    def steps(self, size: int = _STEP, start: int = 0, stop: int | None = None) -> Iterator[slice]:
        return steps(
            range(start, len(self.records) if stop is None else stop, size), self.records, self.details
        )

    def select(self, wanted: NDArray[np.bool_]) -> Self:
        records, details = Spool(FLOW), Spool(DETAIL)
        for rows in self.steps():
            records.add(self.records[rows].compress(wanted[rows]))
            if self.details is not None:
                details.add(self.details[rows].compress(wanted[rows]))
        kept = None if self.details is None else details.finish()
        return replace(self, records=records.finish(), labels=self.labels[wanted], details=kept)

    def codes(self, classes: tuple[str, ...]) -> NDArray[np.int16]:
        """The labels as indices into other classes, whatever their case."""
        place = {name.casefold(): code for code, name in enumerate(classes)}
        codes = [place.get(name.casefold(), UNLABELLED) for name in self.classes]
        return np.array([*codes, UNLABELLED], np.int16)[self.labels]

    def flows(self, step: int = _STEP) -> Iterator[Flows]:
        """With row numbers for uids."""
        for rows in self.steps(step):
            uids = from_numpy(np.arange(rows.start, rows.stop)).cast(pa.string())
            yield Flows(self.records[rows], uids, None, None if self.details is None else self.details[rows])


def count_classes(captures: Iterable[Capture]) -> dict[str, int]:
    """Benign first, then by name. Spellings that differ only in case are one class."""
    counts: Counter[str] = Counter()
    spelt: dict[str, str] = {}
    for capture in captures:
        for code, name in enumerate(capture.classes):
            counts[spelt.setdefault(name.casefold(), name)] += int(np.count_nonzero(capture.labels == code))
    return {name: counts[name] for name in sorted(+counts, key=lambda name: (name != BENIGN, name))}


def merge_classes(first: Iterable[str], more: Iterable[str]) -> tuple[str, ...]:
    spelt: dict[str, str] = {}
    for name in (*first, *more):
        spelt.setdefault(name.casefold(), name)
    return tuple(spelt.values())


def label_codes(flows: Flows, classes: dict[str, int], name: str) -> NDArray[np.int16]:
    """Each flow's code in `classes`, which grows as new ones turn up."""
    assert flows.table is not None
    codes, texts = np.zeros(len(flows), np.int64), []
    for column in LABELS:
        present = column in flows.table.column_names
        text = (
            flows.table[column].cast(pa.string()).combine_chunks()
            if present
            else pa.nulls(len(flows), "string")
        )
        encoded = text.dictionary_encode(null_encoding="encode")
        texts.append(encoded.dictionary.to_pylist())
        codes = codes * len(encoded.dictionary) + encoded.indices.to_numpy()
    pairs, inverse = np.unique(codes, return_inverse=True)
    found = []
    for pair in pairs.tolist():
        label, detail = texts[0][pair // len(texts[1])], texts[1][pair % len(texts[1])]
        known = class_of(label, detail) if label is not None else class_of(detail)
        found.append(UNLABELLED if known is None else classes.setdefault(known, len(classes)))
        if len(classes) > MOST_CLASSES:
            raise InputError(f"{name}: over {MOST_CLASSES} classes, such as {known!r}. Group them into fewer")
    return np.array(found, np.int16)[inverse]


def _read(path: Path, reading: Reading, all_benign: bool, keep_details: bool) -> Capture:
    classes, labels = {BENIGN: 0}, [np.empty(0, np.int16)]
    records, details = Spool(FLOW), Spool(DETAIL)
    for flows in prefetched(read_logs(find_logs([path]), reading)):
        assert flows.details is not None
        records.add(flows.records)
        if keep_details:
            details.add(flows.details)
        labels.append(label_codes(flows, classes, str(path)))
    codes = np.concatenate(labels)
    return Capture(
        path.absolute().name,
        records.finish(),
        np.maximum(codes, 0) if all_benign else codes,
        tuple(classes),
        details=details.finish() if keep_details else None,
    )


def read_captures(
    inputs: Iterable[Path], reading: Reading, all_benign: bool = False, keep_details: bool = False
) -> list[Capture]:
    """Each file is a capture, and so is each folder. With `all_benign`, flows with no label count as benign."""
    return [_read(path, reading, all_benign, keep_details) for path in inputs]
