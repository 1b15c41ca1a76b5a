"""The current model beside the new one, each in a whole sensor, on the site's own logs."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from nidplug.alerts.policy import Policy
from nidplug.flows import Records
from nidplug.judges.scorer import Scorer
from nidplug_training.judging.changes import GONE, KEPT, NEW, Change, allowlist_entries, changes_of
from nidplug_training.judging.planted import Recall, planted_recall
from nidplug_training.judging.review import Review, score

_LEAST_PLANTED_SHARE = 0.75  # of the current model's finds: a correction rightly costs some look-alikes


@dataclass(frozen=True)
class OnSite:
    changes: list[Change]
    planted: list[Recall]
    """The current model's figures come first."""
    learners: tuple[str, ...]
    """The judges that training changes, as alerts name them."""

    @property
    def counts(self) -> str:
        counts = Counter(change.state for change in self.changes)
        return ", ".join(f"{counts[state]:,} {state}" for state in (GONE, KEPT, NEW))

    @property
    def setbacks(self) -> list[str]:
        found = [
            f"alert {change.alert.id}, {change.summary}, was not marked false and {change.loss}"
            for change in self.changes
            if change.loss
        ]
        then, now = (sum(recall.alerted[model] for recall in self.planted) for model in range(2))
        if now < then * _LEAST_PLANTED_SHARE:
            found.append(f"it alerts on {now} planted attacks, against {then}")
        return found

    @property
    def advice(self) -> list[tuple[str, str]]:
        """For each false alert that training can't safely remove: why, and the allowlist's entries for it."""
        found = []
        for change in self.changes:
            if change.is_unlearnt and change.alert.model not in self.learners:
                why = f"comes from a rule ({change.alert.behaviour}), which training doesn't change"
            elif change.is_unlearnt:
                why = "is still raised: it could not be learnt without going blind to attacks like it"
            elif change.is_false and self.setbacks:
                why = "is gone, but learning it may be what cost the setbacks"
            else:
                continue
            found.append(
                (f"Alert {change.alert.id}, {change.summary}, {why}", allowlist_entries(change.alert))
            )
        return found


def compare_on_site(
    reviews: Sequence[Review],
    current: Scorer,
    new: Scorer,
    backgrounds: Sequence[Records],
    policy: Policy,
    seed: int,
) -> OnSite:
    changes = [change for review in reviews for change in changes_of(review, score(review.logs, new, policy))]
    changes.sort(key=lambda change: (not change.loss, change.state == KEPT))
    planted = list(planted_recall((current, new), backgrounds, policy, seed))
    return OnSite(changes, planted, (current.model.name, current.beats.name))
