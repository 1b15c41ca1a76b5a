"""A real folder of Zeek's TSV logs, to plant attacks in."""

import gzip
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from ipaddress import ip_address, ip_network
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

PRIVATE = ("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "fc00::/7")
_FEWEST_FLOWS, _FEWEST_LOOKUPS = 200, 20


@dataclass(frozen=True)
class RealLog:
    header: str
    fields: list[str]
    lines: list[str]

    @classmethod
    def read(cls, path: Path) -> "RealLog":
        data = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        lines = [line + "\n" for line in data.decode(errors="surrogateescape").split("\n") if line]
        first = next((number for number, line in enumerate(lines) if line[0] != "#"), len(lines))
        header = [line for line in lines[:first] if not line.startswith("#close")]
        fields = [line.split()[1:] for line in header if line.startswith("#fields")]
        if not fields:
            raise ValueError(f"{path}: a background must be in Zeek's TSV form, with a #fields line")
        return cls("".join(header), fields[0], [line for line in lines[first:] if line[0] != "#"])

    def column(self, name: str) -> list[str]:
        place = self.fields.index(name)
        return [line.split("\t", place + 1)[place] for line in self.lines]

    def seconds(self, name: str) -> NDArray[np.float64]:
        return np.array([0.0 if text == "-" else float(text) for text in self.column(name)])

    def clock(self) -> NDArray[np.float64]:
        """The earliest moment at which each row can have been written."""
        times = self.seconds("ts")
        if "duration" in self.fields and (np.diff(times) < 0).any():  # else it was sorted afterwards
            times += self.seconds("duration")
        return np.maximum.accumulate(times)


class Background:
    def __init__(self, folder: Path, inside: Sequence[str] = ()) -> None:
        """The folder holds one file of each log, such as conn.log or dns.log.gz."""
        self.logs = {path.name.split(".")[0]: RealLog.read(path) for path in sorted(folder.glob("*.log*"))}
        if "conn" not in self.logs:
            raise ValueError(f"{folder}: a background needs a conn.log")
        conn, self.inside = self.logs["conn"], tuple(inside) or PRIVATE
        times, sources = conn.seconds("ts"), conn.column("id.orig_h")
        self.start, self.span = float(times.min()), float(np.ptp(times))
        self.marks_local = "local_orig" in conn.fields and set(conn.column("local_orig")) != {"-"}
        self.hosts = [
            host
            for host, flows in Counter(sources).most_common()
            if flows >= _FEWEST_FLOWS and any(ip_address(host) in ip_network(net) for net in self.inside)
        ]
        """The busy inside hosts, busiest first."""
        ends = zip(sources, conn.column("id.resp_h"), conn.column("id.resp_p"), strict=True)
        asked = Counter((source, server) for source, server, port in ends if port == "53")
        self.resolvers = {
            source: server for (source, server), n in reversed(asked.most_common()) if n >= _FEWEST_LOOKUPS
        }
        """The server that each host asks most, where the sensor sees its lookups."""
