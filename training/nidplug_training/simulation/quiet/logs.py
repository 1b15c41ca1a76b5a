"""A folder of Zeek logs in the making, and the truth about what is in it."""

import gzip
import re
import string
import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from ipaddress import IPv4Address, ip_address, ip_network
from pathlib import Path
from typing import Any, Self

import numpy as np

from nidplug.sinks.files.zeek_tsv import header
from nidplug_training.simulation.dice import Dice
from nidplug_training.simulation.quiet.background import PRIVATE, Background, RealLog
from nidplug_training.simulation.quiet.columns import COLUMNS, cell

Row = dict[str, Any]
BASE62 = string.digits + string.ascii_letters
RESOLVER, PUBLIC_RESOLVER = "10.1.0.2", "8.8.8.8"


@dataclass(frozen=True)
class Truth:
    """What one actor did. A look-alike's label is Benign, and its behaviour is the one that it resembles."""

    label: str
    behaviour: str
    source: str
    destinations: tuple[str, ...]
    names: tuple[str, ...]
    """Whole names, or the domain above a tunnel's."""
    start: float
    period: float | None = None
    jitter: float | None = None
    uids: frozenset[str] = field(default=frozenset(), repr=False)

    @property
    def name(self) -> str | None:
        return self.names[0] if self.names else None


class Logs(Dice):
    def __init__(
        self, rng: np.random.Generator, start: float = 1_767_225_600.0, span: float = 14_400.0
    ) -> None:
        self.rng, self.start, self.span = rng, float(start), float(span)
        self.background: Background | None = None
        self.truths: list[Truth] = []
        self.rows: dict[str, list[tuple[float, Row]]] = defaultdict(list)
        """Each log's rows, with the moments at which Zeek writes them."""
        self.cached_until: dict[tuple[str, str], float] = {}
        """When each host must look a name up again."""
        self._uids: list[str] = []
        self._local: dict[str, bool] = {}

    @classmethod
    def within(cls, rng: np.random.Generator, background: Background) -> Self:
        """For the time of a real folder, whose rows `write` keeps."""
        logs = cls(rng, background.start, background.span)
        logs.background = background
        return logs

    @property
    def end(self) -> float:
        return self.start + self.span

    def resolver(self, host: str) -> str:
        return self.background.resolvers.get(host, PUBLIC_RESOLVER) if self.background else RESOLVER

    def sees_lookups(self, host: str) -> bool:
        return self.background is None or host in self.background.resolvers

    def local_flag(self, address: str) -> bool | None:
        return None if self.background and not self.background.marks_local else self.is_inside(address)

    def is_inside(self, address: str) -> bool:
        if address not in self._local:
            inside = self.background.inside if self.background else PRIVATE
            self._local[address] = any(ip_address(address) in ip_network(net) for net in inside)
        return self._local[address]

    def outside(self) -> str:
        return str(IPv4Address(int(self.rng.integers(11 << 16, 100 << 16)) << 8 | self.whole(1, 254)))

    def neighbour(self, host: str) -> str:
        """Another address of the host's own subnet."""
        number = int(address := ip_address(host))
        last = self.whole(200, 249)
        return str(type(address)(number & ~255 | (250 if last == number & 255 else last)))

    def whole(self, low: int, high: int) -> int:
        return low + int(self.rng.random() * (high + 1 - low))

    def near(self, middle: float, jitter: float) -> float:
        """Uniform, within that share of the middle on either side."""
        return middle * (1 + jitter * (2 * self.rng.random() - 1))

    def text(self, length: int, alphabet: str = string.ascii_lowercase) -> str:
        return "".join([alphabet[int(draw * len(alphabet))] for draw in self.rng.random(length).tolist()])

    def beats(
        self, start: float | None, period: float, jitter: float, count: int | None = None
    ) -> list[float]:
        """The times of a loop that sleeps between its turns, until the logs end or `count` is reached."""
        times: list[float] = []
        now = self.start if start is None else float(start)
        while now < self.end and len(times) != count:
            times.append(now)
            now += self.near(period, jitter)
        return times

    def ends(self, ts: float, source: str, destination: str, port: int) -> Row:
        """A new connection: the columns that all its rows share."""
        self._uids.append(uid := "C" + self.text(17, BASE62))
        return {
            "ts": float(ts),
            "uid": uid,
            "id.orig_h": source,
            "id.orig_p": self.whole(49152, 65535),
            "id.resp_h": destination,
            "id.resp_p": port,
        }

    def add(self, log: str, written: float, row: Row) -> None:
        self.rows[log].append((written, row))

    def truth(
        self,
        label: str,
        behaviour: str,
        source: str,
        destinations: Sequence[str],
        names: Sequence[str | None],
        start: float,
        period: float | None = None,
        jitter: float | None = None,
    ) -> Truth:
        """Ends an actor's turn: the connections made since the last turn are its own."""
        known = tuple(dict.fromkeys(name for name in names if name))
        servers, uids, self._uids = tuple(dict.fromkeys(destinations)), frozenset(self._uids), []
        self.truths.append(Truth(label, behaviour, source, servers, known, start, period, jitter, uids))
        return self.truths[-1]

    def write(self, folder: Path, only: Sequence[str] | None = None, compressed: bool = False) -> Path:
        """Writes every log that has rows, or `only` those, each in the order of logging. Returns the folder."""
        folder.mkdir(parents=True, exist_ok=True)
        real = self.background.logs if self.background else {}
        for log in only or {*self.rows, *real}:
            base = real.get(log) or RealLog(header(log, COLUMNS[log]), list(COLUMNS[log]), [])
            data = self._merged(log, base).encode(errors="surrogateescape")
            path = folder / f"{log}.log{'.gz' if compressed else ''}"
            path.write_bytes(gzip.compress(data, mtime=0) if compressed else data)
        return folder

    def _merged(self, log: str, base: RealLog) -> str:
        rows = sorted(self.rows.get(log, ()), key=lambda entry: entry[0])
        lines = base.lines + [
            "\t".join([cell(row.get(name)) for name in base.fields]) + "\n" for _, row in rows
        ]
        order = np.argsort(np.concatenate([base.clock(), [written for written, _ in rows]]), kind="stable")
        # Dated by the simulation, and without the mark by which nidplug knows its own files.
        opened = time.strftime("#open\t%Y-%m-%d-%H-%M-%S", time.gmtime(self.start))
        return re.sub("#open.*", opened, base.header) + "".join([lines[place] for place in order.tolist()])
