"""`score` and `hunt` as whole processes, beside their peers."""

import sys
import tempfile
from pathlib import Path

from tests.benchmarks import traffic
from tests.benchmarks.timing import in_turns, measure, shown
from tests.benchmarks.traffic import FLOWS
from tests.support.program import NIDPLUG

DESKTOPS = 300


def beside(command, path, peer, runs=3):
    theirs = sys.executable, Path(__file__).with_name(peer), path
    ours, theirs = in_turns((*NIDPLUG, command, path), theirs, runs=runs)
    return f"{theirs[0] / ours[0]:.1f}x: {shown(ours)} against {shown(theirs)}"


def _score_rows(real, folder):
    def row(work, path, target="", runs=3):
        return f"`score`, {work}", beside("score", path, "peer.py", runs), target

    log = traffic.write_tsv(folder / "conn.log", traffic.mixed(real))
    yield row("a million flows", log, "4x, under 500 MB", runs=5)
    other = traffic.write_tsv(folder / "other.log", traffic.mixed(real, 10 * FLOWS))
    yield row("10 million flows", other, "5x, under 500 MB", runs=2)
    yield row("a million in gzip", traffic.write_gzip(log))
    yield row("a million in JSON", traffic.write_json(folder / "conn.json", traffic.mixed(real)), runs=2)
    eve = traffic.write_eve(folder / "eve.json", traffic.mixed(real))
    yield "`score`, a million as EVE", shown(measure(*NIDPLUG, "score", eve)), ""
    yield row(
        "a scan of a million", traffic.write_tsv(other, traffic.first(traffic.attack(real, False), FLOWS))
    )
    traffic.write_tsv(other, traffic.first(traffic.attack(real, True), 10 * FLOWS))
    yield row("a spoofed flood of 10 million", other, "under 500 MB", runs=1)
    usual, worst = in_turns((*NIDPLUG, "score", log), (*NIDPLUG, "score", log, "--no-screen"))
    slower = f"{worst[0] / usual[0]:.1f} times slower: {shown(worst)}"
    yield "`score`, a million of which the screen settles none", slower, "at most 3 times"


def rows(data):
    with tempfile.TemporaryDirectory() as name:
        yield from _score_rows(traffic.real_flows([data / "sites"]), Path(name))
        count = traffic.write_desktops(folder := Path(name, "desktops"), data / "sites", DESKTOPS)
        work = f"`hunt`, a day of {DESKTOPS} desktops in {count / 1e6:.1f} million rows"
        yield work, beside("hunt", folder, "rita_formula.py"), "3x, under 700 MB"
