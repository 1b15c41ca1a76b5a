"""The recipe of the built-in model: python -m nidplug_training.default_model DATA OUT

DATA holds the public captures that docs/model-card.md lists, under labelled/, pcap-logs/ and sites/.
"""

import sys
from collections.abc import Iterable
from dataclasses import dataclass, replace
from ipaddress import ip_network
from pathlib import Path

import numpy as np

from nidplug.alerts.classes import BRUTE_FORCE, CLASSES, CONTROL, FLOOD, SCAN
from nidplug.alerts.rules import Rule
from nidplug.cli import show_progress
from nidplug.model import BENIGN
from nidplug.sources.reading import Reading
from nidplug_training.data.captures import UNLABELLED, Capture, read_captures
from nidplug_training.data.sites import Site, read_sites
from nidplug_training.retrain import retrain
from nidplug_training.settings import Settings

SCENES = 4000
SETTINGS = Settings(epochs=8, most_examples=900_000, keeps_memory=False, vetted=tuple(CLASSES), most_held=7)
_CLASSES = (BENIGN, BRUTE_FORCE, CONTROL, FLOOD, SCAN)
_MOST_OF_ONE_ATTACK = 400  # each is one tool on one day, and must not outweigh the simulated variety
_INNOCENT_FLOWS = 4
_IN_SOURCES = ("ubuntu-desktop", "windows-desktop")


def _to(address: str, label: str | None) -> Rule:
    return Rule(label, dst=(ip_network(address),))


@dataclass(frozen=True)
class Source:
    """Of a capture's own labels only Benign is taken. Its attacks are named here, by behaviour."""

    pattern: str
    rules: tuple[Rule, ...] = ()


SOURCES = {
    # In these three, "Malicious" means only "came from outside".
    "ctu-normal-40": Source("labelled/ctu-normal-40-day1.*"),
    "ctu-normal-42-1": Source("labelled/ctu-normal-42-day1.*"),
    "ctu-normal-42-2": Source("labelled/ctu-normal-42-day2.*"),
    "honeypot-4-1": Source("labelled/iot23-honeypot-4-1.*"),
    "honeypot-5-1": Source("labelled/iot23-honeypot-5-1.*"),
    "sme11-ubuntu": Source("labelled/sme11-ubuntu.*"),
    "web-browsing": Source("pcap-logs/benign-web-browsing.*", (Rule(BENIGN),)),
    "torii": Source("labelled/iot23-malware-20-1.*", (_to("66.85.157.90", CONTROL),)),
    "mirai": Source(
        "labelled/iot23-malware-34-1.*",
        (
            replace(_to("185.244.25.235", CONTROL), ports=((6667, 6667),)),
            _to("185.244.25.235", None),
            *(_to(victim, FLOOD) for victim in ("123.59.209.185", "71.61.66.148", "66.67.61.168")),
        ),
    ),
    # Its "benign" flows include 1,947 calls to an odd port in the control server's network.
    "trojan": Source("labelled/iot23-malware-42-1.*", (_to("185.244.25.0/24", None),)),
    # Published as exfiltration, but all are failed attempts to reach the server.
    "remcos": Source("labelled/sme11-remcos.*", (_to("66.63.168.35", CONTROL),)),
    "nmap": Source("pcap-logs/scan-nmap-syn.*", (Rule(SCAN),)),
    "sweep": Source("pcap-logs/scan-syn-sweep.*", (Rule(SCAN),)),
    "ftp": Source("pcap-logs/bruteforce-ftp.*", (_to("10.121.70.151", BRUTE_FORCE),)),
    "syn-flood": Source("pcap-logs/dos-synflood-spoofed.*", (Rule(FLOOD),)),
    "beacon": Source("pcap-logs/beacon-https-2s.*", (Rule(CONTROL),)),
}


def load(data: Path) -> list[Capture]:
    captures = []
    for name, source in SOURCES.items():
        paths = list(data.glob(source.pattern))
        if len(paths) != 1:
            raise SystemExit(f"{data} must hold one file like {source.pattern}")
        [capture] = read_captures(paths, Reading(details=True))
        labels = capture.codes((BENIGN,))
        for rule in reversed(source.rules):  # the first match wins
            labels[rule.matches(capture.records)] = _CLASSES.index(rule.label) if rule.label else UNLABELLED
        captures.append(Capture(name, capture.records, labels, _CLASSES))
    return captures


def ordinary_flows(sites: Iterable[Site]) -> list[Capture]:
    """Of the networks that may be learnt from. Their attacks are quiet ones, which other judges find."""
    captures = []
    for site in (site for site in sites if site.learn and site.network not in _IN_SOURCES):
        for capture in read_captures(site.captures, Reading(details=True)):
            labels = np.where(site.labels(capture.records) == 0, 0, UNLABELLED).astype(np.int16)
            captures.append(Capture(capture.name, capture.records, labels, _CLASSES))
    return captures


def thinned(capture: Capture) -> Capture:
    labels, rng = capture.labels.copy(), np.random.default_rng(0)
    if capture.name == "torii":  # retries to port 443, just like those of any client behind a firewall
        labels[labels > 0] = UNLABELLED
    for code in range(1, len(_CLASSES)):
        rows = np.flatnonzero(labels == code)
        labels[rows[:_INNOCENT_FLOWS]] = labels[rng.permutation(rows)[_MOST_OF_ONE_ATTACK:]] = UNLABELLED
    return replace(capture, labels=labels)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        raise SystemExit(__doc__)
    show_progress()
    data = Path(sys.argv[1])
    taught = [*map(thinned, load(data)), *ordinary_flows(read_sites(data))]
    retrain(taught, Path(sys.argv[2]), SETTINGS, scenes=SCENES)
