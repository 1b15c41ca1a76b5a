"""What every reader is handed: which columns to keep, and the account of what it leaves out."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field

from nidplug.base.text import counted
from nidplug.errors import InputError

log = logging.getLogger(__name__)
MOST_NAMED = 1000


@dataclass
class Reading:
    details: bool = False
    """Whether flows keep their table, with the labels and the columns of the classic feature sets."""
    events: bool = False
    """Whether the other logs are read too, and come as batches of events among those of flows."""
    skipped: int = 0
    """Rows and files that should have held flows and didn't."""
    other_records: int = 0
    """Sound records of other logs, in a stream that mixes them."""
    repeated: int = 0
    """Flows that an earlier run had scored."""
    bytes_read: int = 0
    """Of files, as they lie on disk."""
    lacking: set[str] = field(default_factory=set)
    """The useful side logs that some sensor had none of."""
    warned: dict[str, str] = field(default_factory=dict)
    """By topic: what was odd about the input, though nothing was lost."""
    sampling: bool = False
    """Whether only the first rows are wanted, so blocks should be small."""

    def warn(self, topic: str, text: str) -> None:
        """Once for each topic."""
        if topic not in self.warned and len(self.warned) < MOST_NAMED:
            self.warned[topic] = text
            log.warning("%s", text)

    def refuse_or_skip(self, refusals: Sequence[InputError], attempts: int) -> None:
        """Unusable inputs are named and skipped, unless there was no other."""
        for refusal in refusals[: attempts - 1]:
            self.skip("skipped", str(refusal))
        if refusals and len(refusals) == attempts:
            raise refusals[-1]

    def skip(self, place: str, reason: str) -> None:
        self.skipped += 1
        if self.skipped <= MOST_NAMED:
            log.warning("%s: %s", place, reason)
        elif self.skipped % MOST_NAMED == 1 and str(self.skipped - 1).rstrip("0") == "1":
            log.warning(
                "%s: %s; the rest are only counted", place, counted(self.skipped, "place") + " skipped"
            )


@dataclass
class Notes(Reading):
    """Keeps its warnings instead of showing them: nobody reads the terminal of a cluster's worker."""

    named: list[tuple[str, str]] = field(default_factory=list)

    def warn(self, topic: str, text: str) -> None:
        self.warned.setdefault(topic, text)

    def skip(self, place: str, reason: str) -> None:
        self.skipped += 1
        if self.skipped <= MOST_NAMED:
            self.named.append((place, reason))
