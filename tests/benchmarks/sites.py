"""The folders of DATA/sites: their truth, how they are scored, and which claims about them are right."""

import tomllib
from dataclasses import dataclass
from ipaddress import ip_address, ip_network
from pathlib import Path

from nidplug.alerts.policy import PRIVATE, Policy
from nidplug.sensor import Sensor
from nidplug.sources.logs.read import find_logs, read_logs
from nidplug.sources.reading import Reading

FOUND, MISNAMED, FALSE, UNKNOWN = "found", "wrong class", "false", "unknown"


@dataclass(frozen=True)
class Claim:
    """An alert or a lead of nidplug, or a finding of RITA's formula, which has no label."""

    src: str
    destinations: frozenset
    names: frozenset
    uids: frozenset
    text: str
    label: str | None = None
    by_flow_model: bool = False

    @classmethod
    def of(cls, alert):
        peers = (alert, *alert.peers, *alert.new_peers)
        name = f" ({alert.name})" if alert.name else ""
        return cls(
            alert.src or alert.sample.src,
            frozenset({alert.sample.dst, *(peer.dst for peer in peers)} - {None}),
            frozenset({peer.name for peer in peers} - {None}),
            frozenset(alert.uids),
            f"{alert.label} {alert.behaviour or '-'} from {alert.src or 'many'} to {alert.target}{name}, "
            f"{alert.flows} flows, score {alert.score:.2f}, by {alert.model}",
            alert.label,
            alert.model.startswith("glt-compact"),
        )


@dataclass(frozen=True)
class Site:
    folder: Path
    learn: bool
    attack: list | tuple = ()
    inside: list | tuple = ()
    unknown: list | tuple = ()

    @property
    def name(self):
        return self.folder.name

    @property
    def network(self):
        """The days of one network share this name, and leave training together."""
        families = ("office", "home", "windows-desktop")
        lab = {"tunnel-dns2tcp", "tunnel-dnscat2", "tunnel-iodine-null"}
        same_pc = {"beacon-merlin", "beacon-numinon"}
        if self.name in lab or self.name in same_pc:
            return "tunnel-dns" if self.name in lab else "beacon-merlin"
        return next((family for family in families if self.name.startswith(family)), self.name)

    @property
    def captures(self):
        """The folders that are scored, each by itself."""
        return sorted(path for path in self.folder.iterdir() if path.is_dir()) or [self.folder]

    @property
    def policy(self):
        return Policy(tuple(map(ip_network, self.inside)))

    def verdict(self, claim):
        for attack in self.attack:
            if attack.get("src", claim.src) == claim.src and claim.destinations & set(attack["dst"]):
                return FOUND if claim.label in (None, attack["label"]) else MISNAMED
        from_outside = not any(ip_address(claim.src) in net for net in self.policy.local_nets or PRIVATE)
        ends = {claim.src, *claim.destinations, *(["outside"] if from_outside else [])}
        return UNKNOWN if ends & set(self.unknown) else FALSE

    def sorted(self, claims):
        by_verdict = {FOUND: [], MISNAMED: [], FALSE: [], UNKNOWN: []}
        for claim in claims:
            by_verdict[self.verdict(claim)].append(claim)
        return by_verdict


def read_sites(data):
    truth = tomllib.loads(Path(data, "sites/truth.toml").read_text())
    return [Site(Path(data, "sites", name), **entry) for name, entry in truth.items()]


def read_batches(folder):
    """Flows and events, as `nidplug score` reads them."""
    return list(read_logs(find_logs([folder], events=True), Reading(events=True)))


def score(site, scorer, batches):
    """The alerts and the leads of one capture."""
    sensor = Sensor(scorer, site.policy, live=False)
    return sensor.score_all(batches), sensor.leads.updates()
