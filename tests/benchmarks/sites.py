"""The folders of DATA/sites: their truth, how they are scored, and which claims about them are right."""

from dataclasses import dataclass
from functools import cache
from ipaddress import ip_address
from pathlib import Path

from nidplug.alerts.policy import PRIVATE
from nidplug.judges.scorer import Scorer
from nidplug.model import Model
from nidplug.sensor import Sensor
from nidplug_training.data import sites

FOUND, MISNAMED, FALSE, UNKNOWN = "found", "wrong class", "false", "unknown"
# Networks leave training in three groups, each with some large ones. The last has all the others.
FOLDS = (
    ("office", "beacon-merlin", "ssh-server", "mirai", "trojan", "honeypot-4-1", "nmap", "web-browsing"),
    ("iot-setups", "windows-desktop", "ctu-normal", "tunnel-dns", "torii", "sweep", "syn-flood"),
    (),
)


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
        return cls(
            alert.src or alert.sample.src,
            frozenset({alert.sample.dst, *(peer.dst for peer in peers)} - {None}),
            frozenset({peer.name for peer in peers} - {None}),
            frozenset(alert.uids),
            f"{alert.label} {alert.behaviour or '-'} from {alert.src or 'many'} to {alert.target}, "
            f"{alert.flows} flows, score {alert.score:.2f}, by {alert.model}",
            alert.label,
            alert.model.startswith("glt-compact"),
        )


@cache
def _scorer(folder):
    return Scorer(Model.load(folder), "cpu")


@dataclass(frozen=True)
class Site(sites.Site):
    models: Path | None = None
    """A folder with a model for each fold."""

    @property
    def scorer(self):
        return _scorer(self.models and self.models / str(fold_of(self.network)))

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


def read_sites(data, models=None):
    return [Site(**vars(site), models=models) for site in sites.read_sites(Path(data))]


def read_batches(folder):
    return list(sites.read_batches(folder))


def fold_of(name):
    """Of a site's network, or of one of the recipe's captures."""
    return next((number for number, fold in enumerate(FOLDS) if name.startswith(fold)), len(FOLDS) - 1)


def table(*rows):
    heading, *rest = rows
    print()
    for row in (heading, ["---"] * len(heading), *rest):
        print("|", " | ".join(map(str, row)), "|")
    print(flush=True)


def score(site, scorer, batches):
    """The alerts and the leads of one capture."""
    sensor = Sensor(scorer, site.policy, live=False)
    return sensor.score_all(batches), sensor.leads.updates()
