"""What a detector asks of a judge."""

from collections.abc import Iterable, Mapping
from typing import Protocol

from nidplug.alerts.finding import Findings
from nidplug.base.stored import Part
from nidplug.features.stream import Features
from nidplug.flows import Flows


class Judge(Protocol):
    def find(self, flows: Flows, features: Features) -> Iterable[Findings]:
        """It is given all of one sensor's flows, in order, in batches of any size."""

    def parts(self) -> Mapping[str, Part]:
        """Its memory, by names that no other judge uses, for the checkpoint."""
