"""Slow attacks in a large site: python -m tests.benchmarks.large_site DATA [--hosts N...] [--memory MB]

The inside hosts of DATA/sites are copied for eight hours, each copy at its own time of day and with a third of its
servers its own. The flows go straight to a sensor, and the time to make them is left out.
"""

import argparse
import resource
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa

from nidplug.alerts.classes import CONTROL, SCAN
from nidplug.alerts.policy import Policy
from nidplug.base.addresses import IPV4_PREFIX, from_pair
from nidplug.base.memory import keep_for_reuse
from nidplug.base.slots import digest
from nidplug.flows import FLOW, Flows
from nidplug.model import Model
from nidplug.sensor import Sensor
from nidplug.settings import Settings
from tests.benchmarks.quiet import BACKGROUNDS
from tests.benchmarks.sites import read_batches, read_sites, table
from tests.support.history import INSIDE, SILENT, START, made

SECONDS, PLANTS, _SLICE, _TIMES_OF_DAY = 8 * 3600, 160, 60, 48
_FIRST_HOST, _FIRST_PLANT = INSIDE + (1 << 20), INSIDE + (1 << 16)


def real_hosts(sites):
    """The first eight hours of each IPv4 host that is there for that long, with times from zero."""
    for site in sites:
        records = np.concatenate([batch.records for batch in read_batches(site.folder)], dtype=FLOW)
        for end, flag in (("src", "local_orig"), ("dst", "local_resp")):
            records[flag] = site.policy.inside(records[end], records[flag])
        records = records[(records["local_orig"] > 0) & (records["src"][:, 0] == 0)]
        for host in np.unique(records["src"][:, 1]):
            own = records[records["src"][:, 1] == host]
            own["ts"] -= own["ts"].min()
            if own["ts"].max() >= SECONDS and len(own := own[own["ts"] + own["duration"] < SECONDS]) >= 50:
                yield own


def planted(rng):
    """Half are beacons every 1 to 10 minutes, and half sweep one port with a probe every 10 to 60 s."""
    for number in range(PLANTS):
        is_beacon, src = number % 2, _FIRST_PLANT + number
        gap = rng.uniform(60, 600) if is_beacon else rng.uniform(10, 60)
        times = rng.uniform(0, 3600) + np.cumsum(gap * rng.uniform(0.85, 1.15, int(SECONDS / gap)))
        times = times[times < SECONDS]
        fields = {
            "src_port": rng.integers(32768, 61000, len(times)),
            "local_orig": 1,
            "local_resp": 1 - is_beacon,
        }
        if is_beacon:
            sizes = {"orig_bytes": 200, "resp_bytes": 80, "orig_ip_bytes": 460, "resp_ip_bytes": 340}
            yield made(
                times, src, (45 << 24) + number * 4099, dst_port=7000 + number, **fields | sizes
            ).records
        else:
            probe = SILENT | {
                "orig_pkts": 1,
                "orig_bytes": 0,
                "orig_ip_bytes": 44,
                "resp_ip_bytes": 0,
                "duration": 0,
            }
            targets = INSIDE + ((64 + number) << 16) + np.arange(len(times))
            yield made(times, src, targets, dst_port=445, **fields | probe).records


def traffic(real, hosts):
    """A minute at a time, in the order in which flows end."""
    rng, groups = np.random.default_rng(0), []
    for group in range(min(len(real) * _TIMES_OF_DAY, hosts)):
        own = real[group % len(real)].copy()
        own["ts"] = (
            START + (own["ts"] + own["duration"] + rng.uniform(0, SECONDS)) % SECONDS - own["duration"]
        )
        groups.append(own)
    step, sizes = len(groups), list(map(len, groups))
    records = np.concatenate([*groups, *planted(rng)], dtype=FLOW)
    firsts = np.repeat([*range(step), -1], [*sizes, len(records) - sum(sizes)])
    minutes = (records["ts"] + records["duration"] - START) // _SLICE
    for minute in range(SECONDS // _SLICE + 1):
        rows = np.flatnonzero(minutes == minute)
        copies = np.where(firsts[rows] < 0, 1, (hosts - firsts[rows] + step - 1) // step)
        turn = np.arange(copies.sum()) - np.repeat(np.cumsum(copies) - copies, copies)
        some, first = records.take(np.repeat(rows, copies)), np.repeat(firsts[rows], copies)
        is_copy, host = first >= 0, first + turn * step
        some["src"][is_copy, 1] = IPV4_PREFIX + _FIRST_HOST + host[is_copy]
        some["ts"] += is_copy * (host * 0.618 % 1 * _SLICE)
        # Servers within the site serve 250 hosts each.
        inside, server = some["local_resp"] > 0, digest(*some["dst"].T)
        is_moved = is_copy & (some["dst"][:, 0] == 0) & (some["dst"][:, 1] >> 28 & 15 < 14)
        local = INSIDE + (2 << 20) + (digest(server, host // 250) & 0x7FFFF) * 2
        moved = np.where(inside, local, (64 << 24) + (digest(server, host) & 0x1FFFFFFE))
        is_moved &= inside | (server % 3 == 0)
        some["dst"][is_moved, 1] = IPV4_PREFIX + moved[is_moved]
        some = some.take(np.argsort(some["ts"] + some["duration"]))
        yield Flows(some, pa.array(np.arange(len(some))).cast("string"))


def run(data, hosts, memory):
    sites = [site for site in read_sites(data) if site.name in BACKGROUNDS]
    real, making = list(real_hosts(sites)), [0.0]

    def timed(batches):
        while True:
            started = time.thread_time()
            if (batch := next(batches, None)) is None:
                return
            making[0] += time.thread_time() - started
            yield batch

    keep_for_reuse()
    sensor = Sensor(sites[0].scorer, Policy.of(Settings(memory=memory), Model.load().classes), live=False)
    started = time.process_time()
    alerts = sensor.score_all(timed(traffic(real, hosts)))
    seconds, counts = time.process_time() - started - making[0], sensor.counts
    wanted = {
        (str(from_pair([0, IPV4_PREFIX + _FIRST_PLANT + number])), CONTROL if number % 2 else SCAN)
        for number in range(PLANTS)
    }
    found = [label for _, label in wanted & {(alert.src, alert.label) for alert in alerts}]
    return (
        *(f"{count:,}" for count in (hosts, counts.flows)),
        *(f"{found.count(label)} of {PLANTS // 2}" for label in (CONTROL, SCAN)),
        f"{sum((alert.src, alert.label) not in wanted for alert in alerts):,}",
        f"{seconds:.1f}",
        f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3:,.0f}",
        "yes" if counts.evicted else "no",
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("--hosts", type=int, nargs="+", default=[2000, 20_000, 100_000], metavar="N")
    parser.add_argument("--memory", type=int, default=Settings.memory, metavar="MB")
    options = parser.parse_args()
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        rows = [pool.submit(run, options.data, hosts, options.memory).result() for hosts in options.hosts]
    table(("Hosts", "Flows", "Beacons", "Sweeps", "Other alerts", "CPU, s", "MB", "Warned"), *rows)


if __name__ == "__main__":
    main()
