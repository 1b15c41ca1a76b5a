"""Every command, on a small and a large input: python -m tests.benchmarks.commands DATA"""

import argparse
import subprocess
import tempfile
import time
from pathlib import Path

from zat.log_to_dataframe import LogToDataFrame

import nidplug
from tests.benchmarks import traffic
from tests.benchmarks.timing import measure, shown
from tests.support.program import NIDPLUG, alerts_in

SIZES = (10_000, traffic.FLOWS)
_RULES = '[[rule]]\nlabel = "Scan"\nport = 80\n'  # any that gives two classes


def works(log, folder):
    """In order, since some need what an earlier one wrote."""
    (folder / "rules.toml").write_text(_RULES)
    labelled, state = folder / "labelled", ("--state", folder / "state")
    outputs = {"--out": "out", "--scores": "s.csv", "--eve": "e", "--report": "r.html"}
    yield "`score`", ("score", log)
    written = [part for flag, name in outputs.items() for part in (flag, folder / name)]
    yield "`score` with `--out`, `--scores`, `--eve` and `--report`", ("score", log, *written)
    yield "`score --state`", ("score", log, *state)
    alert = alerts_in(folder / "out")[-1]["id"]  # the state keeps only the last 30 days
    yield "`hunt`, in logs", ("hunt", log)
    yield "`hunt --state`", ("hunt", *state)
    yield "`show`, in logs", ("show", alert, log)
    yield "`show --state`", ("show", alert, *state)
    yield "`mark --state`", ("mark", alert, "false", *state)
    yield "`allow --state`", ("allow", alert, *state)
    for name in ("nidplug", "nsl-kdd", "unsw-nb15"):
        yield f"`features --set {name}`", ("features", log, "--set", name)
    yield "`label`", ("label", log, "--rules", folder / "rules.toml", "--rest", "benign", "--out", labelled)
    yield "`evaluate`", ("evaluate", labelled)
    yield "`calibrate`", ("calibrate", log, "--alerts-per-day", 1e6, "--out", folder / "calibrated")
    yield "`retrain --epochs 1`", ("retrain", labelled, "--epochs", 1, "--force", "--out", folder / "model")


def api_seconds(log, method):
    frame, model = LogToDataFrame().create_dataframe(str(log)), nidplug.load()
    getattr(model, method)(frame[:1000])
    started = time.perf_counter()
    getattr(model, method)(frame)
    return time.perf_counter() - started


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, metavar="DATA")
    real = traffic.real_flows([parser.parse_args().data / "sites"])
    subprocess.run([*NIDPLUG, "demo"], capture_output=True, check=True)  # compiles the kernels
    print(f"| Command | {' | '.join(f'{size:,} flows' for size in SIZES)} |\n| --- | --- | --- |")
    with tempfile.TemporaryDirectory() as name:
        folders = [Path(tempfile.mkdtemp(dir=name)) for _ in SIZES]
        logs = [
            traffic.write_tsv(folder / "conn.log", traffic.mixed(real, size))
            for folder, size in zip(folders, SIZES, strict=True)
        ]
        for each in zip(*map(works, logs, folders), strict=True):
            cells = (shown(measure(*NIDPLUG, *command, runs=1)) for _, command in each)
            print(f"| {each[0][0]} | {' | '.join(cells)} |", flush=True)
        for method in ("score", "hunt"):
            cells = (f"{api_seconds(log, method):.2f} s" for log in logs)
            print(f"| Python's `{method}`, on ZAT's DataFrame | {' | '.join(cells)} |", flush=True)
    for command in ("--help", "zeek-path", "demo"):
        print(f"| `{command}` | {shown(measure(*NIDPLUG, command))} | |")


if __name__ == "__main__":
    main()
