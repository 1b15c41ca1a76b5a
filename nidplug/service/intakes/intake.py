"""What the service's loop asks of each way in."""

from collections.abc import Iterable
from typing import Any, Protocol

from nidplug.detector import Detector


class Intake(Protocol):
    def readers(self) -> Iterable[Any]:
        """Sockets or descriptors that become readable when there is work."""

    def tick(self) -> None:
        """Called twice a second."""

    def serve(self) -> bool:
        """Do a little of the work that waits. True if more does."""

    def detectors(self) -> Iterable[Detector]: ...

    def settle(self) -> dict[str, Any]:
        """Score whatever is held back, and return the positions that a checkpoint should keep."""

    def close(self) -> None: ...
