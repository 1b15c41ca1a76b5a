import gzip
import os
import pty
import subprocess
import sys
from contextlib import suppress

from nidplug.cli import progress
from nidplug.sources.logs.read import read_logs
from nidplug.sources.logs.stdin import STDIN
from nidplug.sources.reading import Reading
from tests.support.logs import save, scan, tsv
from tests.support.program import cli

AT_ONCE = "from nidplug.cli import main, progress; progress.QUIET_SECONDS = 0; main()"


def at_a_terminal(code, *arguments, **environment):
    """Its standard output, and what the terminal got."""
    screen, terminal = pty.openpty()
    command, drawn = [sys.executable, "-c", code, *arguments], b""
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=terminal, env=os.environ | {"TERM": "xterm"} | environment
    ) as run:
        os.close(terminal)
        with os.fdopen(screen, "rb", buffering=0) as shown, suppress(OSError):
            while piece := shown.read(4096):
                drawn += piece
        return run.stdout.read().decode(), drawn


def test_a_terminal_is_told_of_the_first_runs_wait_once(tmp_path):
    code = "from nidplug import cli; from nidplug.base.table import mix; cli.show_progress(); mix(1, 2); mix(1, True)"
    told = [at_a_terminal(code, NUMBA_CACHE_DIR=str(tmp_path))[1].count(b"compiling") for _ in range(2)]
    assert told == [1, 0]


def test_a_terminal_gets_a_bar_and_the_results_are_untouched(office_log, monkeypatch):
    table, drawn = at_a_terminal(AT_ONCE, "score", office_log)
    assert b"scoring" in drawn
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0)
    piped = cli("score", office_log)
    assert (table, "scoring" in piped.stderr) == (piped.stdout, False)


def test_progress_is_in_bytes_on_disk(tmp_path):
    text, packed = tsv(scan()).encode(), gzip.compress(tsv(scan(src="10.9.9.9")).encode())
    paths = [save(tmp_path / "a.log", text), save(tmp_path / "b.gz", packed)]
    reading, total = Reading(), progress.size_on_disk(paths)
    assert total == len(text) + len(packed)
    assert [reading.bytes_read for _ in read_logs(paths, reading)] == [len(text), total]
    assert progress.size_on_disk([STDIN]) is None
