"""What the service's loop asks of each way in."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any


class Interrupted(Exception):
    """The service was told to stop at a point where no checkpoint may be made. The last one still holds."""


class Intake(ABC):
    ended = False
    """No more flows will come."""

    @abstractmethod
    def readers(self) -> Iterable[Any]:
        """Sockets or descriptors that become readable when there is work."""

    @abstractmethod
    def tick(self) -> None:
        """Called twice a second."""

    @abstractmethod
    def serve(self) -> bool:
        """Do a little of the work that waits. True if more does."""

    @abstractmethod
    def flush(self) -> dict[str, Any]:
        """Score whatever is held back, and return the positions that a checkpoint should keep."""

    @abstractmethod
    def close(self) -> None: ...
