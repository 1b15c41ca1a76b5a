"""Many alerts in little memory: as objects, a storm's would outweigh the detector, and busy the collector."""

from collections.abc import Iterable, Iterator, Sequence
from operator import attrgetter
from typing import overload

import msgspec

from nidplug.alerts.alert import Alert, latest

_BLOCK = 500
_encode, _decode = msgspec.msgpack.Encoder().encode, msgspec.msgpack.Decoder(Alert).decode


class _Entry(msgspec.Struct, gc=False):
    """An alert, and what it is sorted and grouped by."""

    id: str
    first_ts: float
    score: float
    sensor: str | None
    is_new: bool
    data: bytes | Alert

    @classmethod
    def of(cls, alert: Alert) -> "_Entry":
        data: bytes | Alert
        try:
            data = bytes(memoryview(_encode(alert)))  # a copy, without the encoder's spare room
        except (UnicodeEncodeError, OverflowError):  # a folder's name that isn't UTF-8, or an absurd count
            data = alert
        return cls(alert.id, alert.first_ts, alert.score, alert.sensor, alert.is_new, data)

    def alert(self) -> Alert:
        return _decode(self.data) if isinstance(self.data, bytes) else self.data

    def as_new(self) -> "_Entry":
        return self.of(self.alert().as_new())


class Packed(Sequence[Alert]):
    """Each alert is made anew when it is read."""

    def __init__(self, alerts: Iterable[Alert] = ()) -> None:
        self._entries: list[_Entry] = []
        self.extend(alerts)

    @staticmethod
    def _of(entries: Iterable[_Entry]) -> "Packed":
        packed = Packed()
        packed._entries += entries
        return packed

    def extend(self, alerts: Iterable[Alert]) -> None:
        self._entries += alerts._entries if isinstance(alerts, Packed) else map(_Entry.of, alerts)

    def __len__(self) -> int:
        return len(self._entries)

    def __iter__(self) -> Iterator[Alert]:
        return map(_Entry.alert, self._entries)

    @overload
    def __getitem__(self, at: int) -> Alert: ...
    @overload
    def __getitem__(self, at: slice) -> list[Alert]: ...
    def __getitem__(self, at: int | slice) -> Alert | list[Alert]:
        if isinstance(at, slice):
            return list(map(_Entry.alert, self._entries[at]))
        return self._entries[at].alert()

    def blocks(self, size: int = _BLOCK) -> Iterator[list[Alert]]:
        return (self[start : start + size] for start in range(0, len(self), size))

    def by_start(self) -> "Packed":
        return self._of(sorted(self._entries, key=attrgetter("first_ts", "id")))

    def by_sensor(self) -> dict[str | None, "Packed"]:
        found: dict[str | None, list[_Entry]] = {}
        for entry in self._entries:
            found.setdefault(entry.sensor, []).append(entry)
        return {sensor: self._of(entries) for sensor, entries in found.items()}

    def ranked_with(self, leads: Iterable[Alert]) -> "Packed":
        """Best first. An alert may have its earlier lead's id, and then stands for it."""
        by_id = {entry.id: entry for entry in (*Packed(leads)._entries, *self._entries)}
        return self._of(sorted(by_id.values(), key=attrgetter("score"), reverse=True))

    def latest(self) -> "Packed":
        return self._of(latest(self._entries))
