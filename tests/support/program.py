"""Runs nidplug as its users do."""

import fcntl
import json
import os
import secrets
import socket
import subprocess
import sys
import tempfile
import termios
import time
from contextlib import contextmanager
from pathlib import Path

from click.testing import CliRunner

from nidplug.cli import main

NIDPLUG = [sys.executable, "-m", "nidplug"]


def cli(*arguments, **options):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False, **options)


def alerts_in(folder):
    """The last state of each alert."""
    lines = (folder / "alerts.jsonl").read_text().splitlines(keepends=True)
    return list(
        {alert["id"]: alert for alert in (json.loads(line) for line in lines if line.endswith("\n"))}.values()
    )


def zeek_rows(path):
    if not path.exists():
        return []
    lines = path.read_text().split("\n")[:-1]
    names = next((line.split("\t")[1:] for line in lines if line.startswith("#fields")), [])
    return [dict(zip(names, line.split("\t"), strict=True)) for line in lines if not line.startswith("#")]


def wait_until(condition, what, seconds=90):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.05)
    return result


def unread_bytes(pipe):
    return int.from_bytes(fcntl.ioctl(pipe, termios.FIONREAD, bytes(4)), sys.byteorder)


def free_ports():
    """A free loopback port whose successor is free too, below those that the system hands out meanwhile."""
    while True:
        with socket.socket() as first, socket.socket() as second:
            try:
                first.bind(("127.0.0.1", port := 10_000 + 2 * secrets.randbelow(8000)))
                second.bind(("127.0.0.1", port + 1))
            except OSError:
                continue
            return port


@contextmanager
def socket_folder():
    """A private folder. Those of pytest can have too long a path for a socket."""
    with tempfile.TemporaryDirectory(prefix="nidplug-") as name:
        yield Path(name)


def endpoints(port):
    return "--subscribe", f"tcp://127.0.0.1:{port}", "--publish", f"tcp://127.0.0.1:{port + 1}"


class Engine:
    def __init__(self, process, out):
        self.process, self.out = process, out

    @property
    def said(self):
        return (self.out / "stderr").read_text()

    @property
    def scored(self):
        return [line.partition(",")[0] for line in (self.out / "scores.csv").read_text().split("\n")[1:-1]]

    def wait_for(self, words):
        wait_until(lambda: words in self.said or self.process.poll() is not None, repr(words))
        assert words in self.said, self.said

    def stop(self):
        self.process.terminate()
        assert self.process.wait(30) == 0, self.said


@contextmanager
def engine(out, *arguments, prefix=(), scores=True):
    out.mkdir(exist_ok=True)
    outputs = ["--out", out, *(["--scores", out / "scores.csv"] if scores else [])]
    with socket_folder() as sockets:
        environment = {"NIDPLUG_SOCKET_DIR": str(sockets)} | dict(os.environ)  # a Lab unsets it again
        with (out / "stderr").open("w") as stderr:
            command = list(map(str, [*prefix, *NIDPLUG, "run", *outputs, *arguments]))
            process = subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL, stderr=stderr)
        try:
            running = Engine(process, out)
            running.wait_for("waiting for")
            yield running
        finally:
            process.kill()
            process.wait()
