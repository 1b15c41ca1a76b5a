"""Every figure of docs/performance.md: python -m tests.benchmarks LOGS... [--pcap FILE_OR_FOLDER]..."""

import argparse
import subprocess
import sys

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("logs", nargs="+")
parser.add_argument("--pcap", action="append", default=[], help="for the figures of Zeek itself; needs root")
options = parser.parse_args()
for part in (
    ("files", *options.logs, "--large", "--others"),
    ("service", *options.logs),
    *([("zeek", *options.pcap)] if options.pcap else []),
    ("sinks",),
    ("engines",),
):
    subprocess.run([sys.executable, "-m", f"tests.benchmarks.{part[0]}", *part[1:]], check=True)
