"""Gives each flow the label of the first source that speaks of it."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from nidplug.alerts.rules import Rule
from nidplug.base.padded import unpadded
from nidplug.flows import Flows
from nidplug.hunting.coverage import Coverage
from nidplug.model import BENIGN
from nidplug.sources.logs.columns import LABELS, REQUIRED
from nidplug_training.data.captures import label_codes
from nidplug_training.data.labels import class_of
from nidplug_training.labelling.marks import SuricataAlerts

UNKNOWN = "Unknown"


@dataclass
class Labeller:
    """In order: marked alerts, rules, Suricata's alerts, the label that a flow had, and `rest`."""

    marked: Mapping[Coverage, str]
    """Where two cover a flow, the later stands."""
    rules: Sequence[Rule]
    suricata: SuricataAlerts
    rest: str
    counts: Counter[str] = field(default_factory=Counter)
    matched: Counter[Rule | Coverage] = field(default_factory=Counter)
    """The flows of each rule and marked alert."""

    def label(self, flows: Flows, name: str) -> pa.Table:
        """The flows' columns, with one `label`."""
        assert flows.table is not None
        records, classes = flows.records, {BENIGN: 0}
        names = None if flows.named is None else unpadded(flows.named["name"])
        codes = label_codes(flows, classes, name)

        def code(label: str | None) -> int:
            return classes.setdefault(label or UNKNOWN, len(classes))

        codes[codes < 0] = code(self.rest)
        for row, label in self.suricata.labels(records):
            codes[row] = code(label)
        for rule in reversed(self.rules):
            picked = rule.matches(records, names)
            codes[picked] = code(class_of(rule.label))
            self.matched[rule] += int(picked.sum())
        for coverage, label in self.marked.items():
            rows = coverage.rows(flows)
            codes[rows] = code(label)
            self.matched[coverage] += len(rows)

        self.counts.update(
            dict(zip(classes, np.bincount(codes, minlength=len(classes)).tolist(), strict=True))
        )
        present = [name for name in flows.table.column_names if name not in (*LABELS, "ts")]
        table = flows.table.select(
            [n for n in present if n in REQUIRED or flows.table[n].null_count < len(flows)]
        )
        return table.append_column("ts", pa.array(records["ts"].copy())).append_column(
            "label", pa.array(list(classes)).take(codes)
        )
