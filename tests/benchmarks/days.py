"""How closely `score --by-day` agrees with one process: python -m tests.benchmarks.days LOGS...

Each of LOGS is one sensor's. It is written again as an archive of hourly files, in the same order.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np

from tests.benchmarks import traffic
from tests.support.dask import cluster
from tests.support.program import alerts_in, cli


def archive(log, folder):
    table = traffic.real_flows([log])
    ends = table["ts"].to_numpy() + np.nan_to_num(table["duration"].to_numpy())
    _, starts = np.unique(np.maximum.accumulate(ends) // 3600, return_index=True)
    folder.mkdir()
    for number, (start, end) in enumerate(zip(starts, [*starts[1:], len(table)], strict=True)):
        traffic.write_tsv(folder / f"conn.{number:05}.log", [table[start:end]])
    return folder


def score(sensors, out, *options):
    done = cli("score", *sensors, "--out", out, *options)
    assert done.exit_code == 0, done.stderr
    # Scored alone, a sensor's name lacks its folder.
    return [alert | {"sensor": None} for alert in alerts_in(out)], done.stderr


def alike(one, other):
    hosts = any(one[name] and one[name] == other[name] for name in ("src", "dst"))
    overlap = one["first_ts"] <= other["last_ts"] and other["first_ts"] <= one["last_ts"]
    return one["label"] == other["label"] and hosts and overlap


def unmatched(alerts, others):
    return sum(not any(alike(alert, other) for other in others) for alert in alerts)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("logs", nargs="+", type=Path)
    logs = parser.parse_args().logs
    with tempfile.TemporaryDirectory() as name, cluster(folder := Path(name)) as dask:
        sensors, out = [archive(log, folder / str(number)) for number, log in enumerate(logs)], folder / "out"
        whole = [alert for sensor in sensors for alert in score([sensor], out)[0]]
        for options in ((), *(("--by-day", "--warm-up", hours) for hours in (0, 1, 6, 24))):
            cut, said = score(sensors, out, "--cluster", dask.address, *options)
            print(*options or ["a task for each sensor"], "|", *said.splitlines()[:2], sep=" ")
            print(
                f"  of {len(whole)} alerts: {sum(alert in cut for alert in whole)} equal in every field,"
                f" {len({alert['id'] for alert in whole} & {alert['id'] for alert in cut})} with the same id,"
                f" {unmatched(whole, cut)} missed, {unmatched(cut, whole)} extra",
                flush=True,
            )


if __name__ == "__main__":
    main()
