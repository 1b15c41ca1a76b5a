"""The looks that the beacon judge takes at real logs, as examples."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from nidplug.alerts.classes import CONTROL
from nidplug.alerts.policy import Policy
from nidplug.base.addresses import Network, within
from nidplug.flows import Flows, Records
from nidplug.judges.activity import Activity
from nidplug.judges.beacons import Beacons
from nidplug.judges.rhythms import LOOK, POOLED
from nidplug.judges.site import Site
from nidplug.model import BENIGN
from nidplug.names.table import Names

ORDINARY, IMPLANT, UNSURE = 0, 1, -1
CORRECTED, UNSAID = 2, -2
"""Ordinary on the user's word; and of a flow with no label, which leaves its conversation to the others."""
_MOST_OF_ONE = 24  # looks at one conversation, so that no chatty program outweighs the rest

Examples = tuple[Records, NDArray[np.int64]]
Truth = Callable[[Flows], NDArray[np.integer]]
"""One of those for each flow."""


@dataclass
class _Recorder:
    """Stands in for the model."""

    name: str = ""
    threshold: float = 1.0
    looks: list[Records] = field(default_factory=lambda: [np.zeros(0, LOOK)])

    def score(self, looks: Records) -> NDArray[np.float32]:
        self.looks.append(looks)
        return np.zeros(len(looks), np.float32)


def truth_of(labels: NDArray[np.integer], classes: Sequence[str]) -> NDArray[np.integer]:
    """From indices into `classes`, or UNLABELLED."""
    meanings = {BENIGN.casefold(): ORDINARY, CONTROL.casefold(): IMPLANT}
    found: NDArray[np.integer] = np.array(
        [*(meanings.get(name.casefold(), UNSURE) for name in classes), UNSURE], np.int8
    )[labels]
    return found


def joined_examples(parts: Sequence[Examples]) -> Examples:
    looks, labels = zip((np.zeros(0, LOOK), np.zeros(0, np.int64)), *parts, strict=True)
    return np.concatenate(looks, dtype=LOOK), np.concatenate(labels)


def _subjects(facts: Records) -> NDArray[np.int64]:
    return np.asarray(facts["source"] * 31 + facts["destination"], np.int64)


def real_looks(
    batches: Iterable[Flows], policy: Policy, truth: Truth, alerted: Sequence[Network] = ()
) -> Examples:
    """Every steady look, in order, with the truth of its host's flows to that destination.

    The `alerted` hosts are suspect whatever their flows, since a lookup may have none.
    """
    site, recorder = Site(Names(policy.known_names), policy.inside), _Recorder()
    beacons = Beacons(recorder)
    found: dict[int, set[int]] = {ORDINARY: set(), IMPLANT: set(), UNSURE: set(), CORRECTED: set()}
    suspects: set[int] = set()

    def judge(activity: Activity | None) -> None:
        list(beacons.find(activity) if activity else ())
        if activity and alerted:
            is_alerted = within(activity.events.flows.records["src"], alerted)
            suspects.update(np.unique(activity.events.facts["source"][is_alerted]).tolist())

    for flows in batches:
        if flows.events is not None:
            judge(site.hold(flows))
            continue
        judge(activity := site.see(flows))
        facts, labels = activity.flows.facts, truth(activity.flows.flows)
        for label, some in found.items():
            some.update(np.unique(_subjects(facts)[(labels == label) & facts["is_tracked"]]).tolist())
        suspects.update(np.unique(facts["source"][~np.isin(labels, (ORDINARY, CORRECTED))]).tolist())
    judge(site.drain())

    looks = np.concatenate(recorder.looks, dtype=LOOK)
    subjects, is_suspect = _subjects(looks["fact"]), np.isin(looks["fact"]["source"], list(suspects))
    is_ordinary, is_implant, is_unsure, is_corrected = (
        np.isin(subjects, list(some)) for some in found.values()
    )
    # A pool or a run of lookups has no flows of its own to go by, so only a clean host's are ordinary.
    is_vague = (looks["of"] == POOLED) | ~(is_ordinary | is_implant | is_corrected)
    return looks, np.select(
        [is_vague & is_suspect, is_implant, is_unsure, is_corrected],
        [UNSURE, IMPLANT, UNSURE, CORRECTED],
        ORDINARY,
    )


def thinned(looks: Records, labels: NDArray[np.int64], seed: int = 0) -> Examples:
    """Those that have a label, and no more than a few of each conversation."""
    rows = np.random.default_rng(seed).permutation(np.flatnonzero(labels != UNSURE))
    keys = looks["fact"]["conversation"][rows] + looks["of"][rows]
    order = np.argsort(keys, kind="stable")
    rank = np.arange(len(rows)) - np.searchsorted(keys[order], keys[order])
    rows = np.sort(rows[order[rank < _MOST_OF_ONE]])
    return looks[rows], labels[rows]
