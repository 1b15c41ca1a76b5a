"""False alerts beside attacks found: python -m tests.benchmarks.false_alerts DATA [--models DIR] [--no-screen]

Cold, with default settings and every judge on. With the models of tests.benchmarks.folds, each network and each
capture is scored by one that has not seen it.
"""

import argparse
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from nidplug.alerts.policy import Policy
from nidplug.base.slots import digest
from nidplug.judges.scorer import Scorer
from nidplug.model import Model
from nidplug.sensor import Sensor
from nidplug_training import default_model
from tests.benchmarks.sites import FALSE, FOUND, Claim, fold_of, read_batches, read_sites, table

_PUBLIC_DESKTOPS = ("ctu-normal", "sme11-ubuntu")  # sites/ has these days, with their other logs


@dataclass
class Tally:
    false: list = field(default_factory=list)
    ordinary: int = 0
    flagged: int = 0
    host_days: float = 0.0
    leads: int = 0

    def __add__(self, other):
        return Tally(
            *(mine + theirs for mine, theirs in zip(vars(self).values(), vars(other).values(), strict=True))
        )

    def row(self, name):
        critical = sum(alert.severity == "critical" for alert in self.false)
        share = f"{self.flagged / max(self.ordinary, 1):.2%}"
        return (
            name,
            f"{self.host_days:.1f}",
            len(self.false),
            critical,
            f"{self.ordinary:,}",
            share,
            self.leads,
        )


def host_days(records, policy):
    """Each inside host's hours with a flow of its own."""
    own = records[policy.inside(records["src"], records["local_orig"])]
    return len(np.unique(digest(*own["src"].T, (own["ts"] // 3600).astype(int)))) / 24


def scored(scorer, policy, batches):
    """The alerts, the leads, the flows and which of them were flagged."""
    sensor, steps = Sensor(scorer, policy, live=False), []
    alerts = sensor.score_all(
        batches, lambda step: steps.append((step.flows.records, step.verdicts.classes > 0))
    )
    records, flagged = zip(*steps, strict=True)
    return (
        alerts,
        sensor.leads.updates(),
        np.concatenate(records, dtype=records[0].dtype),
        np.concatenate(flagged),
    )


def on_sites(sites, scorer_of):
    tallies, found = {}, []
    for site in sites:
        tallies[site.name] = Tally()
        for capture in site.captures:
            alerts, leads, records, flagged = scored(
                scorer_of(site.network), site.policy, read_batches(capture)
            )
            ordinary, verdicts = (
                site.labels(records) == 0,
                [site.verdict(Claim.of(alert)) for alert in alerts],
            )
            false = [alert for alert, verdict in zip(alerts, verdicts, strict=True) if verdict == FALSE]
            tallies[site.name] += Tally(
                false,
                ordinary.sum(),
                flagged[ordinary].sum(),
                host_days(records[ordinary], site.policy),
                len(leads),
            )
            found += [FOUND in verdicts] if site.attack else []
    return tallies, found


def on_captures(captures, scorer_of):
    tallies, rows = {}, []
    for capture in (capture for capture in captures if not capture.name.startswith(_PUBLIC_DESKTOPS)):
        alerts, leads, records, flagged = scored(scorer_of(capture.name), Policy(), capture.flows())
        attack, ordinary = capture.labels > 0, capture.labels == 0
        of_alerts = [list(map(int, alert.uids)) for alert in alerts]  # uids are row numbers here
        false = [alert for alert, own in zip(alerts, of_alerts, strict=True) if ordinary[own].mean() > 0.5]
        days = host_days(records[ordinary], Policy())
        tallies[capture.name] = Tally(false, ordinary.sum(), flagged[ordinary].sum(), days, len(leads))
        if attack.any():
            is_found = any(attack[own].mean() > 0.5 for own in of_alerts)
            rows.append((capture.name, attack.sum(), flagged[attack].mean(), is_found))
    return tallies, rows


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("--models", type=Path, metavar="DIR")
    parser.add_argument("--no-screen", action="store_true")
    options, scorers = parser.parse_args(), {}

    def scorer_of(name):
        folder = options.models and options.models / str(fold_of(name))
        if folder not in scorers:
            scorers[folder] = Scorer(Model.load(folder), "cpu", not options.no_screen)
        return scorers[folder]

    tallies, found = on_sites(read_sites(options.data), scorer_of)
    others, attacks = on_captures(default_model.load(options.data), scorer_of)
    whole = sum(tallies.values(), Tally())
    heading = "Network", "Host-days", "False alerts", "Critical", "Ordinary flows", "Flagged", "Leads"
    table(heading, *(tally.row(name) for name, tally in (tallies | {"**sites**": whole} | others).items()))
    for name, tally in (tallies | others).items():
        print(*(f"false: {name}: {alert.message}\n" for alert in tally.false), sep="", end="")
    rows = (
        (name, flows, f"{recall:.1%}", "yes" if alerted else "no") for name, flows, recall, alerted in attacks
    )
    table(("Attack", "Flows", "Flagged", "Alert"), *rows)
    table(
        ("Cold, default settings, every judge on", "Measured"),
        ("false alerts on sites", f"{len(whole.false)}, {whole.row('')[3]} of them critical"),
        (
            "for each 100 host-days",
            f"{100 * len(whole.false) / whole.host_days:.1f}, over {whole.host_days:.0f}",
        ),
        ("ordinary flows flagged", f"{whole.flagged / whole.ordinary:.3%} of {whole.ordinary:,}"),
        ("quiet attacks found", f"{sum(found)} of {len(found)}"),
        ("loud attacks found", f"{sum(row[3] for row in attacks)} of {len(attacks)}"),
        ("their mean recall", f"{np.mean([row[2] for row in attacks]):.1%}"),
    )


if __name__ == "__main__":
    main()
