"""How much of the engine's time the GLT may take on a live link."""

import time


class Budget:
    """Traffic made to sit in the screen's uncertain band must not stall the service.

    The GLT may take most of each second, and a few seconds at once. Past that the screen decides.
    """

    def __init__(self, share: float = 0.6, most_seconds: float = 5.0) -> None:
        self._share, self._most = share, most_seconds
        self._credit, self._counted_at = most_seconds, time.monotonic()
        self._seconds_each = 1e-5

    def grant(self, wanted: int) -> int:
        now = time.monotonic()
        self._credit, self._counted_at = (
            min(self._credit + (now - self._counted_at) * self._share, self._most),
            now,
        )
        return min(wanted, max(int(self._credit / self._seconds_each), 0))

    def spend(self, windows: int, seconds: float) -> None:
        self._credit -= seconds
        if windows >= 32:
            self._seconds_each = seconds / windows
