"""`retrain --benign`: its time on a day of a small office, and its memory as the logs grow.

python -m tests.benchmarks.retrain DATA [--flows 1 3 10]
"""

import argparse
import tempfile
from pathlib import Path

from tests.benchmarks import traffic
from tests.benchmarks.timing import measure
from tests.support.program import NIDPLUG


def retrain(logs, *options):
    """Seconds and MB. A model that its own comparison refuses fails the benchmark."""
    with tempfile.TemporaryDirectory() as folder:
        return measure(
            *NIDPLUG, "retrain", "--benign", logs, "--out", Path(folder, "model"), *options, runs=1
        )


def rows(data):
    seconds, memory = retrain(data / "sites" / "office-wednesday")
    yield "`retrain --benign`, a day of a small office", f"{seconds:.0f} s, {memory:,.0f} MB", "under 90 s"


def memory_rows(data, millions):
    """Minutes for each size. The copies hold attacks too, so a worse model is let pass."""
    real = traffic.real_flows(sorted((data / "sites").glob("*/conn*.log*")))
    for count in millions:
        with tempfile.TemporaryDirectory() as folder:
            log = traffic.write_tsv(Path(folder, "conn.log"), traffic.mixed(real, count * 10**6))
            seconds, memory = retrain(log, "--epochs", 1, "--force")
        yield (
            f"`retrain --benign --epochs 1`, {count} million flows",
            f"{seconds:.0f} s, {memory:,.0f} MB",
            "flat",
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument(
        "--flows", type=int, nargs="+", help="measure memory instead, on so many million flows"
    )
    options = parser.parse_args()
    for row in memory_rows(options.data, options.flows) if options.flows else rows(options.data):
        print("|", " | ".join(row), "|", flush=True)


if __name__ == "__main__":
    main()
