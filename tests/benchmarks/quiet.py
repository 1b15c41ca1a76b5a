"""Quiet attacks, beside RITA's formula: python -m tests.benchmarks.quiet DATA [--plants N] [--seed S] [--models DIR]

First the recordings in DATA/sites; then simulated attacks and look-alikes, planted in its day-long backgrounds.
"""

import argparse
import itertools
import math
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from nidplug.sensor import Sensor
from nidplug_training.simulation.quiet import Background, Logs, Truth
from nidplug_training.simulation.quiet.lookalikes import LOOKALIKES
from nidplug_training.simulation.quiet.plants import ATTACKS
from tests.benchmarks import rita
from tests.benchmarks.sites import (
    FALSE,
    FOUND,
    MISNAMED,
    UNKNOWN,
    Claim,
    read_batches,
    read_sites,
    score,
    table,
)

BACKGROUNDS = (
    "office-wednesday",
    "ubuntu-desktop",
    "office-saturday",
    "windows-desktop-a",
    "windows-desktop-b",
)
PERIODS = {"under 30 s": 30, "30 s to 3 min": 180, "3 to 15 min": 900, "over 15 min": math.inf}
JITTERS = {"under 10%": 0.1, "10 to 30%": 0.3, "30 to 50%": math.inf}
TICK = 600
"""A live sensor gets this many seconds of flows at a time, so a time to alert is late by up to as much."""


def recordings(sites):
    """Prints each site's alerts, and returns their rows of the summary."""
    rows, lines, found, false, added = [], [], np.zeros(2, int), np.zeros(2, int), 0
    for site in sites:
        alerts, leads, rival = [], [], []
        for capture in site.captures:
            batches = read_batches(capture)
            own_alerts, own_leads = score(site, site.scorer, batches)
            alerts, leads = alerts + own_alerts, leads + own_leads
            rival += rita.findings(batches, site.policy)
        ours, doubts, theirs = (
            site.sorted(some) for some in (map(Claim.of, alerts), map(Claim.of, leads), rival)
        )
        outcome = (
            "alert" if ours[FOUND] else MISNAMED if ours[MISNAMED] else "lead" if doubts[FOUND] else "missed"
        )
        outcomes = (outcome, "found" if theirs[FOUND] else "missed") if site.attack else ("", "")
        counts = (len(some) for some in (ours[FALSE], ours[UNKNOWN], doubts[FALSE], theirs[FALSE]))
        rows.append((site.name, *outcomes, *counts))
        lines += (
            f"{kind}: {site.name}: {claim.text}" for kind in (FOUND, MISNAMED, FALSE) for claim in ours[kind]
        )
        found += bool(ours[FOUND]), bool(theirs[FOUND])
        false += len(ours[FALSE]), len(theirs[FALSE])
        added += sum(not claim.by_flow_model for claim in ours[FALSE])
    table(("Site", "Attack", "By RITA", "False alerts", "Unknown", "Other leads", "RITA's false"), *rows)
    print(*sorted(lines), sep="\n")
    attacked = sum(bool(site.attack) for site in sites)
    return [
        ("attacks in `sites/`", *(f"{count} of {attacked}" for count in found)),
        ("false alerts over all of `sites/`", *false),
        ("of those, added to the flow model's", added, ""),
    ]


@dataclass
class Plant:
    kind: str
    site: str
    truth: Truth
    alert: Claim | None
    """The first about it; of an attack, the first with the right class."""
    delay: float
    lead: bool
    by_rita: bool

    @property
    def is_due(self):
        return self.truth.behaviour == "beacon" and self.truth.period <= 900

    @property
    def in_time(self):
        return self.delay <= max(30 * self.truth.period, 3 * 3600)


def is_about(claim, truth, resolver):
    """A host's ordinary lookups go to its resolver too, so that address tells nothing."""
    same_peer = claim.destinations & set(truth.destinations) - {resolver} or claim.names & set(truth.names)
    return bool(claim.uids & truth.uids or (claim.src == truth.source and same_peer))


def ticks(batches):
    """The batches in lots of one TICK, each with the flows' clock at its end."""
    clock, lot = -math.inf, []
    for batch in batches:
        if not len(batch):
            lot.append(batch)
            continue
        ends = batch.records["ts"] + np.nan_to_num(batch.records["duration"])
        clocks = np.maximum(np.maximum.accumulate(ends), clock)
        cuts = [0, *np.flatnonzero(np.diff(clocks // TICK)) + 1, len(batch)]
        for start, stop in itertools.pairwise(cuts):
            yield (clock := clocks[stop - 1]), [*lot, batch.cut(start, stop)]
            lot = []
    yield clock, lot


def watch(site, batches):
    """Every state of a live sensor's alerts, each with the clock at which it came; and its leads."""
    sensor, alerts, leads = Sensor(site.scorer, site.policy), [], []
    for clock, lot in ticks(batches):
        alerts += ((clock, alert) for alert in sensor.detector.run(lot) + sensor.incidents.updates())
        leads += sensor.leads.updates()
    alerts += ((clock, alert) for alert in sensor.detector.drain() + sensor.incidents.updates())
    return [(clock, Claim.of(alert)) for clock, alert in alerts], list(
        map(Claim.of, leads + sensor.leads.updates())
    )


def plant(actors, backgrounds, rng, attacks):
    """Runs each (kind, actor) on a host of its own, in copies of the backgrounds."""
    waiting = [actors[place] for place in rng.permutation(len(actors))]
    for site, background in itertools.cycle(backgrounds):
        if not waiting:
            return
        logs = Logs.within(rng, background)
        turns = zip(background.hosts, waiting, strict=False)
        truths = [(kind, actor(logs, host)) for host, (kind, actor) in turns]
        del waiting[: len(truths)]
        with tempfile.TemporaryDirectory() as folder:
            batches = read_batches(logs.write(Path(folder)))
        (alerts, leads), rival = watch(site, batches), rita.findings(batches, site.policy)
        for kind, truth in truths:

            def counts(claim, truth=truth, resolver=logs.resolver(truth.source)):  # noqa: B008
                return is_about(claim, truth, resolver) and (
                    not attacks or claim.label in (None, truth.label)
                )

            clock, alert = next(
                ((clock, claim) for clock, claim in alerts if counts(claim)), (math.inf, None)
            )
            lead, by_rita = any(map(counts, leads)), any(map(counts, rival))
            yield Plant(kind, site.name, truth, alert, clock - truth.start, lead, by_rita)


def recall(heading, groups):
    rows = []
    for name, plants in groups.items():
        delays = [one.delay / 60 for one in plants if one.alert]
        only_leads, rival = (
            sum(one.lead and not one.alert for one in plants),
            sum(one.by_rita for one in plants),
        )
        minutes = f"{np.median(delays):.0f}, {max(delays):.0f}" if delays else ""
        rows += [(name, len(plants), len(delays), only_leads, rival, minutes)] if plants else []
    table((heading, "Planted", "Alerts", "Only leads", "RITA", "Minutes to alert: median, most"), *rows)


def by_kind(plants, kinds):
    return {kind: [one for one in plants if one.kind == kind] for kind in kinds}


def by_band(beacons, field, bands):
    edges = zip(bands, itertools.pairwise([0, *bands.values()]), strict=True)
    return {
        name: [one for one in beacons if low <= getattr(one.truth, field) < high]
        for name, (low, high) in edges
    }


def planted(sites, count, rng):
    """Prints the recall and the false alerts, and returns their rows of the summary."""
    backgrounds = [(sites[name], Background(sites[name].folder, sites[name].inside)) for name in BACKGROUNDS]
    plants = list(
        plant(list(itertools.islice(itertools.cycle(ATTACKS.items()), count)), backgrounds, rng, True)
    )
    beacons = [one for one in plants if one.truth.behaviour == "beacon"]
    recall("Attack", by_kind(plants, ATTACKS))
    recall("Beacon's period", by_band(beacons, "period", PERIODS))
    recall("Beacon's jitter", by_band(beacons, "jitter", JITTERS))
    for one in plants:
        if not one.alert or (one.is_due and not one.in_time):
            outcome = f"late, {one.delay / 60:.0f} min" if one.alert else "lead" if one.lead else "missed"
            rhythm = f", every {one.truth.period:.0f} s ± {one.truth.jitter:.0%}" if one in beacons else ""
            target = one.truth.name or one.truth.destinations[0]
            print(f"{outcome}: {one.site}: {one.kind} to {target}{rhythm}, {len(one.truth.uids)} flows")

    ordinary = {actor.__name__.replace("_", " "): actor for actor in LOOKALIKES}
    decoys = list(
        plant(list(ordinary.items()) * math.ceil(count / 2 / len(ATTACKS)), backgrounds, rng, False)
    )
    recall("Look-alike", by_kind(decoys, ordinary))
    print(*(f"{FALSE}: {one.site}: {one.kind}: {one.alert.text}" for one in decoys if one.alert), sep="\n")

    def shares(some):
        hits = sum(bool(one.alert) for one in some), sum(one.by_rita for one in some)
        return [f"{hit} of {len(some)}" for hit in hits]

    due, on_time = [one for one in plants if one.is_due], sum(one.is_due and one.in_time for one in plants)
    return [
        ("planted attacks", *shares(plants)),
        (
            "as an alert or a lead",
            f"{sum(bool(one.alert or one.lead) for one in plants)} of {len(plants)}",
            "",
        ),
        ("beacons of up to 15 minutes", *shares(due)),
        ("within 30 beats or three hours", f"{on_time} of {len(due)}", ""),
        ("false alerts on planted look-alikes", *shares(decoys)),
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument(
        "--plants", type=int, default=4 * len(ATTACKS), metavar="N", help="0 for sites/ alone"
    )
    parser.add_argument("--seed", type=int, default=1, metavar="S")
    parser.add_argument(
        "--models", type=Path, metavar="DIR", help="from tests.benchmarks.folds; else the built-in one"
    )
    options = parser.parse_args()
    sites = {site.name: site for site in read_sites(options.data, options.models)}
    summary = recordings(sites.values())
    if options.plants:
        summary += planted(sites, options.plants, np.random.default_rng(options.seed))
    table(("Default settings, no earlier history", "nidplug", "RITA's formula"), *summary)


if __name__ == "__main__":
    main()
