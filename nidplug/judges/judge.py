"""What a detector asks of a judge."""

from collections.abc import Iterable, Mapping
from typing import Protocol

from nidplug.alerts.finding import Findings
from nidplug.base.stored import Part
from nidplug.judges.activity import Activity


class Judge(Protocol):
    def find(self, activity: Activity) -> Iterable[Findings]:
        """It is shown all of one sensor's flows and events, in order, in steps of any size."""

    def parts(self) -> Mapping[str, Part]:
        """Its memory, by names that no other judge uses, for the checkpoint."""
