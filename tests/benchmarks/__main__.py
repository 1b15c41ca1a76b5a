"""The table of docs/performance.md, beside the peers: python -m tests.benchmarks DATA [--only PART...]"""

import argparse
import importlib
import os
import platform
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.benchmarks.timing import avx2_only

PARTS = ("files", "service", "zeek", "engines", "sinks", "readers", "retrain")
_NO_CPUID_FAULT = 77  # the exit status of avx2_only.c

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data", type=Path, metavar="DATA")
parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
parser.add_argument("--avx2", action="store_true", help="hide AVX-512 from nidplug and its peers alike")
options = parser.parse_args()
if options.avx2:
    with tempfile.TemporaryDirectory() as scratch:
        again = [sys.executable, "-m", "tests.benchmarks", options.data, "--only", *options.only]
        status = subprocess.run(again, env=os.environ | avx2_only(scratch)).returncode
    sys.exit("--avx2 needs a processor with the `cpuid_fault` flag" if status == _NO_CPUID_FAULT else status)

from numpy._core._multiarray_umath import __cpu_features__ as features  # noqa: E402

processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
vectors = next((name for name in ("AVX512F", "AVX2") if features.get(name)), "no AVX2")
print(f"{processor[1] if processor else platform.machine()}, {vectors},", end=" ")
print(f"{len(os.sched_getaffinity(0))} cores, Python {platform.python_version()}\n")
print("| Work | Measured | Target |\n| --- | --- | --- |")
for part in options.only:
    for cells in importlib.import_module(f"tests.benchmarks.{part}").rows(options.data):
        print(f"| {' | '.join(cells)} |", flush=True)
