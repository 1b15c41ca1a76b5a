"""Public networks' log folders, with what DATA/sites/truth.toml says of each."""

import tomllib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from ipaddress import ip_network
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nidplug.alerts.policy import Policy
from nidplug.alerts.rules import Rule
from nidplug.flows import Flows, Records
from nidplug.model import BENIGN
from nidplug.sources.logs.read import find_logs, read_logs
from nidplug.sources.reading import Reading
from nidplug_training.data.captures import UNLABELLED

_SAME_NETWORK = {"office": "office", "home": "home", "windows-desktop": "windows-desktop"}
_SAME_NETWORK |= {
    "tunnel-dns": "tunnel-dns",
    "tunnel-iodine": "tunnel-dns",
    "beacon-numinon": "beacon-merlin",
}


def read_batches(folder: Path, events: bool = True) -> Iterator[Flows]:
    """As `nidplug score` reads them."""
    return read_logs(find_logs([folder], events=events), Reading(events=events))


@dataclass(frozen=True)
class Site:
    folder: Path
    learn: bool
    """Whether a model that ships may be trained on it."""
    attack: Sequence[dict[str, Any]] = ()
    inside: Sequence[str] = ()
    unknown: Sequence[str] = ()

    @property
    def name(self) -> str:
        return self.folder.name

    @property
    def network(self) -> str:
        """The days of one network share this name, and leave training together."""
        return next((same for start, same in _SAME_NETWORK.items() if self.name.startswith(start)), self.name)

    @property
    def captures(self) -> list[Path]:
        """The folders that are scored, each by itself."""
        return sorted(path for path in self.folder.iterdir() if path.is_dir()) or [self.folder]

    @property
    def policy(self) -> Policy:
        return Policy(tuple(map(ip_network, self.inside)))

    @property
    def classes(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys([BENIGN, *(attack["label"] for attack in self.attack)]))

    def labels(self, records: Records) -> NDArray[np.int16]:
        """Indices into `classes`, or UNLABELLED."""
        labels = np.zeros(len(records), np.int16)
        if "outside" in self.unknown:
            labels[~self.policy.inside(records["src"], records["local_orig"])] = UNLABELLED
        if hosts := tuple(ip_network(host) for host in self.unknown if host != "outside"):
            labels[Rule(host=hosts).matches(records)] = UNLABELLED
        for attack in self.attack:
            src = (ip_network(attack["src"]),) if "src" in attack else ()
            picked = Rule(src=src, dst=tuple(map(ip_network, attack["dst"]))).matches(records)
            labels[picked] = self.classes.index(attack["label"])
        return labels


def read_sites(data: Path) -> list[Site]:
    truth = tomllib.loads((data / "sites" / "truth.toml").read_text(encoding="utf-8"))
    return [Site(data / "sites" / name, **entry) for name, entry in truth.items()]
