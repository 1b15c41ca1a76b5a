"""The screen against the GLT alone, each input a sensor: python -m tests.benchmarks.screen LOGS... [--model DIR]"""

import argparse
from collections import Counter
from pathlib import Path

from nidplug.alerts.alert import latest
from nidplug.alerts.policy import Policy
from nidplug.judges.scorer import Scorer
from nidplug.model import Model
from nidplug.sensor import Sensor
from nidplug.sources.logs.read import find_logs, read_logs
from nidplug.sources.reading import Reading


def judged(model, path, screen):
    sensor = Sensor(Scorer(model, "cpu", screen), Policy())
    verdicts, alerts = sensor.detector.judge(read_logs(find_logs([path]), Reading()))
    incidents = Counter((alert.label, alert.subject) for alert in latest(alerts))
    return verdicts.classes, incidents, sensor.counts.passed_on


def report(name, counts):
    flows = counts["flows"]
    print(
        f"| {name} | {flows:,} | {counts['passed'] / flows:.1%} | {1 - counts['differ'] / flows:.2%} "
        f"| {counts['alerts']} | {counts['lost']} | {counts['added']} |"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("logs", nargs="+", type=Path)
    parser.add_argument("--model", type=Path)
    options = parser.parse_args()
    model, total = Model.load(options.model), Counter()
    print("| Log | Flows | Passed on | Labels agree | The GLT's alerts | Lost | Added |")
    for path in options.logs:
        (labels, alerts, passed), (right, wanted, _) = (judged(model, path, on) for on in (True, False))
        counts = Counter(flows=len(right), passed=passed, differ=int((labels != right).sum()))
        counts.update(alerts=wanted.total(), lost=(wanted - alerts).total(), added=(alerts - wanted).total())
        report(path.name, counts)
        total += counts
    report("all", total)


if __name__ == "__main__":
    main()
