"""Overlaps one stage of work with the next."""

import queue
import threading
from collections.abc import Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")


def prefetched(items: Iterable[T], ahead: int = 2) -> Iterator[T]:
    """Make the items in another thread, a few ahead. Not an executor: exit must not wait on a silent pipe."""
    ready: queue.Queue[tuple[T] | Exception | None] = queue.Queue(ahead)

    def make() -> None:
        try:
            for item in items:
                ready.put((item,))
            ready.put(None)
        except Exception as error:  # noqa: BLE001 - raised again below
            ready.put(error)

    threading.Thread(target=make, daemon=True).start()
    while (result := ready.get()) is not None:
        if isinstance(result, Exception):
            raise result
        yield result[0]
