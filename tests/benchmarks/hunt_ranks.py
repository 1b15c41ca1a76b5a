"""Where an attack stands in `hunt`: python -m tests.benchmarks.hunt_ranks DATA [--plants N] [--seed S]

First the recordings in DATA/sites; then one simulated beacon at a time, planted in its day-long backgrounds.
"""

import argparse
import itertools
import tempfile
from pathlib import Path

import numpy as np

from nidplug_training.simulation.quiet import Background, Logs
from nidplug_training.simulation.quiet.plants import ATTACKS
from tests.benchmarks.quiet import BACKGROUNDS, is_about
from tests.benchmarks.sites import FOUND, Claim, read_batches, read_sites, score, table

PERIODS = {"under 3 min": (5, 180), "3 to 15 min": (180, 900), "15 min to 1 h": (900, 3600)}
_OWN_PERIOD = ("beacon in one connection",)


def ranked(site, folder):
    alerts, leads = score(site, site.scorer, read_batches(folder))
    return sorted(alerts + leads, key=lambda one: (-one.score, one.id))


def place_of(incidents, is_wanted):
    return next((at for at, one in enumerate(incidents, 1) if is_wanted(Claim.of(one))), None)


def planted(sites, count, rng):
    backgrounds = itertools.cycle(
        [(sites[name], Background(sites[name].folder, sites[name].inside)) for name in BACKGROUNDS]
    )
    kinds = [kind for kind in ATTACKS if "beacon" in kind and kind not in _OWN_PERIOD]
    for band, (low, high) in PERIODS.items():
        places = []
        for kind in rng.permutation(kinds * count)[:count]:
            site, background = next(backgrounds)
            logs = Logs.within(rng, background)
            host = logs.one_of(list(background.hosts))
            truth = ATTACKS[kind](logs, host, period=logs.between(low, high))
            with tempfile.TemporaryDirectory() as folder:
                incidents = ranked(site, logs.write(Path(folder)))
            resolver = logs.resolver(host)
            place = place_of(incidents, lambda claim: is_about(claim, truth, resolver))  # noqa: B023
            places.append(place or np.inf)
            if places[-1] > 3:
                print(
                    f"row {place} of {len(incidents)}: {site.name}: {kind} to {truth.name or truth.destinations[0]},"
                    f" every {truth.period:.0f} s ± {truth.jitter:.0%}, {len(truth.uids)} flows"
                )
        yield band, count, *(sum(place <= most for place in places) for most in (1, 3, 1e9))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("--plants", type=int, default=28, metavar="N", help="for each band of periods")
    parser.add_argument("--seed", type=int, default=1, metavar="S")
    parser.add_argument("--models", type=Path, metavar="DIR", help="from tests.benchmarks.folds")
    options = parser.parse_args()
    sites, rows = {site.name: site for site in read_sites(options.data, options.models)}, []
    for site in (site for site in sites.values() if site.attack):
        incidents = ranked(site, site.folder)
        place = place_of(incidents, lambda claim: site.verdict(claim) == FOUND)  # noqa: B023
        rows.append((site.name, place, len(incidents)))
    table(("Recording", "The attack's row", "Rows"), *rows)
    rows = planted(sites, options.plants, np.random.default_rng(options.seed))
    table(("Planted beacon's period", "Planted", "First", "In the first three", "Listed"), *rows)


if __name__ == "__main__":
    main()
