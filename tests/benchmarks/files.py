"""Whole processes on files, beside the peer: python -m tests.benchmarks.files LOGS... [--large] [--others]"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.benchmarks import traffic
from tests.support.program import NIDPLUG

FLOWS = 1_000_000
# A small parent, since a child's peak memory starts at that of the process that forks it.
_TIMED = """
import resource, subprocess, sys, time
started = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024 / 1e6)
"""


def measure(*command, runs=3):
    """The best run's seconds and its peak memory in MB."""
    results = []
    for _ in range(runs):
        done = subprocess.run(
            [sys.executable, "-c", _TIMED, *map(str, command)], capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        results.append(tuple(map(float, done.stdout.split())))
    return min(results)


def report(work, flows, ours, peer=None):
    beside = f"{flows / peer[0]:,.0f} | {peer[1]:,.0f} | {peer[0] / ours[0]:.1f}" if peer else " | | "
    print(f"| {work} | {ours[0]:.2f} | {flows / ours[0]:,.0f} | {ours[1]:,.0f} | {beside} |", flush=True)


# Some flows of each kind of traffic match, so that `retrain` has two classes.
_RULES = '[[rule]]\nlabel = "Scan"\nport = 23\n[[rule]]\nlabel = "Flood"\nsrc = "11.0.0.0/10"\n'


def other_works(log, folder):
    (folder / "rules.toml").write_text(_RULES)
    labelled = folder / "labelled"
    outputs = {"--out": "", "--scores": "s.csv", "--eve": "e", "--report": "r.html"}
    written = [part for flag, name in outputs.items() for part in (flag, folder / name)]
    return {
        "`score`, with every output": ("score", log, *written),
        "`score --no-screen`": ("score", log, "--no-screen"),
        **{
            f"`features --set {name}`": ("features", log, "--set", name)
            for name in ("nidplug", "nsl-kdd", "unsw-nb15")
        },
        "`label`": ("label", log, "--rules", folder / "rules.toml", "--rest", "benign", "--out", labelled),
        "`evaluate`": ("evaluate", labelled),
        "`calibrate`": ("calibrate", log, "--alerts-per-day", 1e6, "--out", folder / "calibrated"),
        "`retrain --epochs 1`": ("retrain", labelled, "--epochs", 1, "--out", folder / "model"),
    }


def api_seconds(log):
    from zat.log_to_dataframe import LogToDataFrame

    import nidplug

    frame, model = LogToDataFrame().create_dataframe(str(log)), nidplug.load()
    model.score(frame[:1000])
    started = time.perf_counter()
    model.score(frame)
    return time.perf_counter() - started


def others(logs):
    """Flows a second and MB of the other commands, on each kind of traffic."""
    print(f"\n| Work | {' | '.join(logs)} |")
    with tempfile.TemporaryDirectory() as name:
        works = [other_works(log, Path(tempfile.mkdtemp(dir=name))) for log in logs.values()]
        for work in works[0]:
            results = (measure(*NIDPLUG, *each[work], runs=1) for each in works)
            cells = (f"{FLOWS / seconds:,.0f} ({memory:,.0f} MB)" for seconds, memory in results)
            print(f"| {work} | {' | '.join(cells)} |", flush=True)
    cells = (f"{FLOWS / api_seconds(log):,.0f}" for log in logs.values())
    print(f"| the Python API, on ZAT's DataFrame | {' | '.join(cells)} |\n")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("logs", nargs="+", type=Path)
    parser.add_argument("--large", action="store_true", help="also ten million flows")
    parser.add_argument("--others", action="store_true", help="also the other commands")
    options = parser.parse_args()
    real = traffic.real_flows(options.logs)
    peer = (sys.executable, Path(__file__).with_name("peer.py"))

    def mixed(flows=FLOWS):
        return traffic.first(traffic.copies(real), flows)

    print("| Work | Seconds | Flows/s | MB | Peer's flows/s | Peer's MB | Ratio |")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        log = traffic.write_tsv(folder / "conn.log", mixed())
        forms = {
            "TSV": log,
            "gzip": traffic.write_gzip(log),
            "JSON": traffic.write_json(folder / "conn.json", mixed()),
        }
        for form, path in forms.items():
            report(f"`score`, {form}", FLOWS, measure(*NIDPLUG, "score", path), measure(*peer, path, runs=2))
        report(
            "`score`, EVE", FLOWS, measure(*NIDPLUG, "score", traffic.write_eve(folder / "eve.json", mixed()))
        )
        attacks = {
            work: traffic.write_tsv(
                folder / f"{spoofed}.log", traffic.first(traffic.attack(real, spoofed), FLOWS)
            )
            for work, spoofed in (("a scan", False), ("a spoofed flood", True))
        }
        for work, path in attacks.items():
            report(f"`score`, {work}", FLOWS, measure(*NIDPLUG, "score", path), measure(*peer, path, runs=2))
        report(
            "`score`, 100 flows",
            100,
            measure(*NIDPLUG, "score", traffic.write_tsv(folder / "small.log", mixed(100))),
        )
        report("`--help`", 0, measure(*NIDPLUG, "--help"))
        if options.large:
            path = traffic.write_tsv(folder / "large.log", mixed(10 * FLOWS))
            report(
                "`score`, 10 million",
                10 * FLOWS,
                measure(*NIDPLUG, "score", path, runs=1),
                measure(*peer, path, runs=1),
            )
            traffic.write_tsv(path, traffic.first(traffic.attack(real, True), 10 * FLOWS))
            report("`score`, a flood of 10 million", 10 * FLOWS, measure(*NIDPLUG, "score", path, runs=1))
        if options.others:
            others({"mixed traffic": log} | attacks)


if __name__ == "__main__":
    main()
