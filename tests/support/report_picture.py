"""The docs' picture of the demo's report: python -m tests.support.report_picture FILE"""

import sys
import tempfile
from pathlib import Path

from nidplug.sources.logs.read import SAMPLE
from tests.support.browser import chromium
from tests.support.program import cli


def main(picture):
    with tempfile.TemporaryDirectory() as folder, chromium() as browser:
        state, page = Path(folder) / "state", Path(folder) / "report.html"
        cli("score", SAMPLE, "--state", state)
        cli("hunt", "--state", state, "--report", page)
        page.write_text(page.read_text().replace(str(state), "/var/lib/nidplug"))
        browser.resize(1500, 800)
        browser.open(page)
        browser.screenshot(picture)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
