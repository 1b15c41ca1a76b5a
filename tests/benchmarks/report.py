"""Writing `--report`, and using it in Chromium: python -m tests.benchmarks.report [--incidents N]"""

import argparse
import resource
import tempfile
import time
from ipaddress import ip_address
from pathlib import Path

from nidplug.alerts.trace import MOST_POINTS
from nidplug.hunting.search import Row
from nidplug.report.incident_page import Origin, write_report
from tests.support.browser import chromium
from tests.support.siem import detailed


def beacons(count):
    """Five to a host, each with as many points as an incident keeps."""
    # A trace's word: seconds as a float32, then a coded gap and size.
    trace = tuple((0x42000000 + (at << 16)) << 32 | (20000 + at) << 16 | 15000 for at in range(MOST_POINTS))
    for number in range(count):
        host = str(ip_address("10.0.0.0") + number // 5)
        own = {
            "src": host,
            "subject": f"from {host}",
            "name": f"n{number}.example",
            "flows": 64 + number % 977,
        }
        yield detailed(number, label="Command_And_Control", score=1 - number / count / 2, trace=trace, **own)


def timed(work, act):
    started = time.perf_counter()
    act()
    print(f"| {work} | {(time.perf_counter() - started) * 1000:,.0f} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--incidents", type=int, default=10_000)
    count = parser.parse_args().incidents
    rows = [Row(one, one.first_ts, 1) for one in beacons(count)]
    with tempfile.TemporaryDirectory() as folder, chromium() as browser:
        page, before = Path(folder) / "report.html", resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        print(f"| {count:,} incidents | ms |")
        timed("write", lambda: write_report(page, rows, Origin("", has_history=True)))
        added = (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 1024
        for work, act in {
            "open": lambda: browser.open(page),
            "next incident": lambda: browser.press("ArrowDown"),
            "first search": lambda: browser.enter("#search", "n1"),
            "later search": lambda: browser.enter("#search", "example"),
            "sort": lambda: browser.click("#columns > :nth-child(5)"),
        }.items():
            timed(work, lambda act=act: (act(), browser.wait_for_frame()))
        assert not browser.complaints, browser.complaints
        print(f"The page has {page.stat().st_size / 1e6:.1f} MB. Writing it took {added:.0f} MB more memory.")


if __name__ == "__main__":
    main()
