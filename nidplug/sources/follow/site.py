"""Follows a sensor's flows together with the other logs in its folder."""

import os
import time
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from nidplug.events import LOGS
from nidplug.flows import Flows
from nidplug.sources.follow.follower import Follower
from nidplug.sources.logs.copies import without_labelled_copies
from nidplug.sources.logs.file_kinds import FLOWS, has_sensors_name, kind_by_name
from nidplug.sources.logs.folders import EXPORTS, list_folder
from nidplug.sources.logs.writers import unread_writers
from nidplug.sources.merge import Side, merged, remaining
from nidplug.sources.reading import Reading


class _FollowedSide(Side):
    """One poll may last through many blocks of flows, as in a backlog."""

    def __init__(self, follower: Follower) -> None:
        super().__init__(self._next_batches)
        self.follower = follower
        self._polled: Iterator[list[Flows]] = iter(())
        self.must_search = False
        self.may_poll = False
        """Once for each block of flows: a log that never pauses must not keep them waiting."""

    def _next_batches(self) -> list[Flows] | None:
        batches = next(self._polled, None)
        if batches is None and self.may_poll:
            self._polled = self.follower.poll(self.must_search)
            self.may_poll = self.must_search = False
            return next(self._polled, None)
        return batches


class SiteFollower:
    """As a Follower. A single file has no logs beside it, though it may hold events itself."""

    def __init__(self, path: Path, reading: Reading) -> None:
        self.path, self._events, self._reading = path, reading.events, reading
        self._listed: dict[str, list[Path]] = {}
        self._walk_seconds = 0.0
        self._is_sensors = False
        """Whether the folder has ever held a log under the sensor's own name for it."""
        self._flows = Follower(path, reading, partial(self._files, FLOWS))
        self._sides = {
            kind: _FollowedSide(Follower(path, reading, partial(self._files, kind), beside=True))
            for kind in LOGS
        }

    @property
    def listing_seconds(self) -> float:
        return self._walk_seconds + sum(follower.listing_seconds for follower in self._followers())

    def _followers(self) -> list[Follower]:
        return [*(side.follower for side in self._sides.values()), self._flows]

    def _list(self) -> dict[str, list[Path]]:
        listing = list_folder(self.path, self._events)
        self._is_sensors = self._is_sensors or any(map(has_sensors_name, listing.logs))
        if self._is_sensors:  # a follower knows a copy only if it has the same bytes
            for path in [path for path in listing.logs if not kind_by_name(path)]:
                listing.leave_out(path, EXPORTS)
        if listing.may_lack_flows:
            self._reading.warn(f"left out {self.path}", f"{self.path}: {listing.summary()}")
        kinds: dict[str, list[Path]] = {}
        for path in without_labelled_copies(listing.logs, self._reading):
            kinds.setdefault(listing.logs[path], []).append(path)
        if warning := unread_writers(kinds.get(FLOWS, [])):
            self._reading.warn(f"writers {self.path}", warning)
        return kinds

    def _files(self, kind: str) -> list[Path]:
        """The folder is walked once for all kinds, whenever the flows are searched for."""
        if kind == FLOWS:
            started = time.monotonic()
            self._listed = self._list()
            self._walk_seconds = time.monotonic() - started
            for side in self._sides.values():
                side.must_search = True
        return self._listed.get(kind, [])

    def _ready_sides(self) -> list[_FollowedSide]:
        for side in self._sides.values():
            side.may_poll = True
        return list(self._sides.values()) if self._events and os.path.isdir(self.path) else []

    def poll(self, search: bool = True) -> Iterator[Iterable[Flows]]:
        """All that is new. `state` is right whenever what was yielded has been gone through."""
        for batches in self._flows.poll(search):
            yield merged(batches, self._ready_sides())
        yield from remaining(self._ready_sides())

    def flush(self) -> Iterator[Flows]:
        return (batch for follower in self._followers() for batch in follower.flush())

    def close(self) -> None:
        for follower in self._followers():
            follower.close()

    def state(self) -> dict[str, Any]:
        return self._flows.state() | {
            "sides": {kind: side.follower.state() for kind, side in self._sides.items()}
        }

    def restore(self, state: dict[str, Any]) -> None:
        self._flows.restore(state)
        for kind, saved in state.get("sides", {}).items():
            if kind in self._sides:
                self._sides[kind].follower.restore(saved)
