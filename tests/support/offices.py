"""Endless traffic with incidents in it: the demo's hour again and again, each time on hosts of its own."""

import gzip
import itertools
import re
from pathlib import Path

import nidplug

_LINES = (
    gzip.decompress((Path(nidplug.__file__).parent / "demo/conn.log.gz").read_bytes())
    .decode()
    .splitlines(True)
)
HEADER = "".join(itertools.takewhile(lambda line: line.startswith("#"), _LINES))
_ROWS = [line.split("\t", 2) for line in _LINES if "\tCsim" in line]  # without the quiet attacks
END = max(float(ts) for ts, _, _ in _ROWS)
_HOST = re.compile(r"\b(\d+)\.\d+\.(\d+)\.(\d+)\b")


def office(number, end=END):
    """The rows of one hour that ends at this time."""

    def moved(host):
        return f"{host[1]}.{number % 256}.{(int(host[2]) + number // 256 * 3) % 256}.{host[3]}"

    return [
        f"{float(ts) + end - END:.6f}\t{uid}x{number}\t{_HOST.sub(moved, rest)}" for ts, uid, rest in _ROWS
    ]
