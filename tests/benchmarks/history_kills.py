"""Kills while a folder with side logs grows: python -m tests.benchmarks.history_kills [--kills N] [--seed N]"""

import argparse
import gzip
import random
import tempfile
import time
from pathlib import Path

import nidplug
from tests.benchmarks.faults import by_id
from tests.support.history import everything, total_flows
from tests.support.program import cli, engine, wait_until

DEMO = Path(nidplug.__file__).parent / "demo"


def growing(folder, pieces):
    """Each turn adds a piece of the demo's logs, and yields how many flows are there. The side logs go first."""
    folder.mkdir()
    texts = {path.stem: gzip.decompress(path.read_bytes()).decode() for path in DEMO.glob("*.log.gz")}
    left = {name: [row for row in text.splitlines(True) if row[0] != "#"] for name, text in texts.items()}
    for name, text in texts.items():
        (folder / name).write_text(text[: text.index(left[name][0])])
    flows = left.pop("conn.log")
    column = texts["conn.log"].partition("#fields\t")[2].split("\t").index("duration")

    def time_of(row, column=0):
        return float(row.split("\t")[column].replace("-", "0"))

    for number in range(pieces):
        stop = len(flows) * (number + 1) // pieces
        piece = flows[len(flows) * number // pieces : stop]
        until = max(time_of(row) + time_of(row, column) for row in piece) if stop < len(flows) else 1e12
        for name, rows in [*left.items(), ("conn.log", piece)]:
            due = max((at + 1 for at, row in enumerate(rows) if time_of(row) <= until), default=0)
            with (folder / name).open("a") as file:
                file.write("".join(rows[:due]))
            del rows[:due]
        yield stop


def kills(folder, count, seed):
    rng, out, logs, once = random.Random(seed), folder / "out", folder / "logs", folder / "once"
    settings, pieces = ["--watch", logs, "--checkpoint-seconds", 0.3], growing(logs, count * 4 + 1)
    flows = next(pieces)
    for _ in range(count):
        with engine(out, *settings, scores=False) as running:
            for _ in range(4):
                time.sleep(rng.uniform(0, 0.3))
                flows = next(pieces)
            time.sleep(rng.uniform(0, 0.4))
            assert running.process.poll() is None, running.said
        assert "warning" not in running.said, running.said
    with engine(out, *settings, scores=False) as running:
        wait_until(lambda: total_flows(out) >= flows, "the last flow")
        running.stop()
    cli("score", logs, "--out", once, "--state", once / "state")
    assert total_flows(out) == flows
    assert by_id(out) == by_id(once)
    kept, expected = everything(out), everything(once / "state")
    differing = [key for key in kept | expected if kept.get(key) != expected.get(key)]
    assert not differing, differing
    return f"{count} kills over {flows:,} flows: the history and all {len(by_id(out))} alerts are those of one pass"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        print(kills(Path(name), options.kills, options.seed))
