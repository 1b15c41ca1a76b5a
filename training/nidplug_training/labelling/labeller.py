"""Gives each flow the label of the first source that speaks of it."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa

from nidplug.alerts.classes import QUIET_SECONDS
from nidplug.alerts.policy import Policy
from nidplug.alerts.rules import Rule
from nidplug.base.padded import unpadded
from nidplug.detector import Detector
from nidplug.flows import Flows
from nidplug.judges.site import Site
from nidplug.model import BENIGN
from nidplug.names.table import Names
from nidplug.sources.logs.columns import LABELS, REQUIRED
from nidplug_training.data.captures import label_codes
from nidplug_training.data.labels import class_of
from nidplug_training.labelling.marks import SuricataAlerts

UNKNOWN = "Unknown"


def with_names(batches: Iterable[Flows]) -> Iterator[Flows]:
    """The flows among these, joined to the events."""
    site = Site(Names(), Policy().inside)
    for flows in batches:
        if flows.events is None:
            yield site.see(flows).flows.flows
        else:
            site.hold(flows)


@dataclass
class Labeller:
    """In order: marked alerts, rules, Suricata's alerts, the label that a flow had, and `rest`."""

    false_alerts: Sequence[Rule]
    true_alerts: Sequence[Rule]
    detector: Detector | None
    """Says which of the flows between a marked alert's hosts were the alert's."""
    rules: Sequence[Rule]
    suricata: SuricataAlerts
    rest: str
    counts: Counter[str] = field(default_factory=Counter)
    used: set[Rule] = field(default_factory=set)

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
        picks = [(rule, rule.matches(records, names), class_of(rule.label)) for rule in self.rules]
        if self.detector:
            called = np.array(self.detector.scorer.model.classes)[self.detector.judge([flows])[0].classes]
            marks = [(rule, rule.label) for rule in self.true_alerts] + [
                (r, BENIGN) for r in self.false_alerts
            ]
            for rule, verdict in marks:
                if (
                    rule.src and rule.dst and rule.ports
                ):  # one conversation: all of it, and its lead-up if false
                    start = rule.start - QUIET_SECONDS if verdict == BENIGN else rule.start
                    picked = replace(rule, start=start).matches(records, names)
                else:
                    picked = rule.matches(records, names) & (called == rule.label)
                picks.insert(0, (rule, picked, verdict))
        for rule, picked, verdict in reversed(picks):
            codes[picked] = code(verdict)
            if picked.any():
                self.used.add(rule)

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
