"""How the alerts on the site's own logs change from the current model to the new one."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from nidplug.alerts.alert import Alert
from nidplug.alerts.classes import class_named
from nidplug.alerts.narrowest import as_toml, narrowest
from nidplug.base.text import printable
from nidplug_training.judging.review import FEW_FLOWS, Raised, Review, Scored

GONE, KEPT, NEW = "gone", "kept", "new"


def summary(alert: Alert) -> str:
    return printable(f"{alert.label} from {alert.src or 'many'} to {alert.target}")


@dataclass(frozen=True)
class Change:
    alert: Alert
    state: str
    flows: tuple[int, int]
    """In the alert, by the current model and the new; like the next."""
    flagged: tuple[int, int]
    """By the flow model, which finds an attack sooner than the other judges."""
    is_false: bool = False
    loss: str | None = None
    """What makes it a setback."""

    @property
    def summary(self) -> str:
        return summary(self.alert)

    @property
    def note(self) -> str:
        return "marked false" if self.is_false else "SETBACK" if self.loss else ""

    @property
    def is_unlearnt(self) -> bool:
        return self.is_false and self.state == KEPT


def _is_same(old: Raised, new: Raised) -> bool:
    """By its flows too, since a site may have its own names for the classes."""
    a, b = old.alert, new.alert
    if a.first_ts > b.last_ts or b.first_ts > a.last_ts:
        return False
    if (a.label, a.subject) == (b.label, b.subject) and not (len(old.rows) and len(new.rows)):
        return True
    return bool(np.isin(old.rows, new.rows).any())


def _loss(old: Alert, heirs: Sequence[Alert], flagged: tuple[int, int], is_whole: bool) -> str | None:
    """Unless it `is_whole`, some of its flows were called benign, so it should shrink."""
    if not heirs:
        return "is gone"
    if flagged[0] >= FEW_FLOWS and flagged[1] * 2 < flagged[0]:
        return f"falls from {flagged[0]:,} flagged flows to {flagged[1]:,}"
    if not is_whole:
        return None
    if (flows := sum(heir.flows for heir in heirs)) * 2 < old.flows:
        return f"falls from {old.flows:,} flows to {flows:,}"
    known = {(peer.dst, peer.dst_port) for heir in heirs for peer in heir.peers}
    servers = (peer for peer in old.peers if peer.flows >= FEW_FLOWS and class_named(old.label).lasts)
    lost = next((peer for peer in servers if (peer.dst, peer.dst_port) not in known), None)
    return printable(f"no longer names {lost}") if lost else None


def changes_of(review: Review, new: Scored) -> Iterator[Change]:
    inherited = set()

    def flagged_of(rows: NDArray[np.intp]) -> tuple[int, int]:
        return int(review.scored.flagged[rows].sum()), int(new.flagged[rows].sum())

    for old in review.scored.raised:
        heirs = [raised.alert for raised in new.raised if _is_same(old, raised)]
        inherited |= {heir.id for heir in heirs}
        is_false, rest = old.alert.id in review.false_ids, old.rows[~review.corrected[old.rows]]
        loss = None if is_false else _loss(old.alert, heirs, flagged_of(rest), len(rest) == len(old.rows))
        flows = old.alert.flows, sum(heir.flows for heir in heirs)
        yield Change(old.alert, KEPT if heirs else GONE, flows, flagged_of(old.rows), is_false, loss)
    for raised in new.raised:
        if raised.alert.id not in inherited:
            yield Change(raised.alert, NEW, (0, raised.alert.flows), flagged_of(raised.rows))


def allowlist_entries(alert: Alert) -> str:
    """The narrowest that cover it, as TOML."""
    return "\n".join(map(as_toml, narrowest(alert)))
