"""Times whole processes."""

import subprocess
import sys
from pathlib import Path

# A small parent, since a child's peak memory starts at that of the process that forks it.
_TIMED = """
import resource, subprocess, sys, time
started = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024 / 1e6)
"""


def _once(command):
    done = subprocess.run([sys.executable, "-c", _TIMED, *map(str, command)], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return tuple(map(float, done.stdout.split()))


def in_turns(*commands, runs=3):
    """Each one's best seconds, and that run's peak MB. They take turns, so a busy moment falls on all."""
    return list(map(min, zip(*(list(map(_once, commands)) for _ in range(runs)), strict=True)))


def measure(*command, runs=3):
    return in_turns(command, runs=runs)[0]


def shown(result):
    return f"{result[0]:.1f} s, {result[1]:,.0f} MB"


def avx2_only(scratch):
    """The environment in which a process sees no AVX-512. It needs cc."""
    source, library = Path(__file__).with_name("avx2_only.c"), f"{scratch}/avx2_only.so"
    subprocess.run(["cc", "-O2", "-shared", "-fPIC", source, "-o", library], check=True)
    return {"LD_PRELOAD": library}
