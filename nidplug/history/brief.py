"""A history for one hunt in logs, which asks only about its incidents' destinations."""

import sqlite3
import tempfile
from contextlib import suppress
from ipaddress import ip_address
from pathlib import Path

import numpy as np

from nidplug.alerts.policy import Policy
from nidplug.base.addresses import to_pair
from nidplug.base.padded import keys_of, padded
from nidplug.base.slots import digest
from nidplug.errors import OutputError
from nidplug.flows import NAME_BYTES
from nidplug.history.recorder import Recorder
from nidplug.history.rollup import ROW
from nidplug.history.store import Store
from nidplug.settings import Settings


def _places(database: sqlite3.Connection) -> list[str]:
    query = "SELECT coalesce(name, dst) FROM peers UNION SELECT coalesce(name, dst) FROM incidents"
    return [place for (place,) in database.execute(query) if place]


class BriefStore(Store):
    """Rows wait in a file until the incidents are known, since SQLite takes ten times as long over them."""

    def __init__(self, folder: Path, settings: Settings, policy: Policy) -> None:
        super().__init__(folder, settings, policy)
        self._waiting = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115 - closed by `finish`
        self._blocks: list[tuple[Recorder, int]] = []

    def _fault(self) -> OutputError:
        return OutputError(f"can't write the history {self.path}: TMPDIR names another place for it")

    def _make_room(self, recorder: Recorder) -> None:
        rows = recorder.take_closed()
        try:
            self._waiting.write(rows.view(np.uint8).data)
            self._waiting.flush()
        except OSError as error:
            raise self._fault() from error
        self._blocks.append((recorder, rows.nbytes))

    def finish(self) -> None:
        for recorder in self._recorders:
            recorder.close_all()
            self._make_room(recorder)
        places: list[str] = []
        self.write()
        if self.failing or not self._attempt(lambda database: places.extend(_places(database))):
            raise self._fault()
        pairs = [np.zeros(2, np.uint64)]
        for place in places:
            with suppress(ValueError):
                pairs.append(to_pair(ip_address(place)))
        names, addresses = keys_of(padded(places, NAME_BYTES)), digest(*np.array(pairs).T)
        with self._waiting:
            self._waiting.seek(0)
            for recorder, size in self._blocks:
                rows = np.frombuffer(self._waiting.read(size), ROW)
                own = keys_of(rows["name"])
                wanted = np.where(own, np.isin(own, names), np.isin(digest(*rows["dst"].T), addresses))
                # `--since 2h` counts from the last flow.
                wanted |= rows["last"] == rows["last"].max(initial=0)
                recorder.give_back(rows.compress(wanted))
                self.write()
        if self.failing or self.lost_incidents:
            raise self._fault()
