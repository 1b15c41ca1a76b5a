"""Real Zeek, alone or on test hosts in namespaces of their own."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from nidplug.cli.zeek_path import scripts_folder
from tests.support.program import wait_until

needs_zeek = pytest.mark.skipif(not shutil.which("zeek"), reason="Zeek is not installed")
SCRIPTS = str(scripts_folder())
SENSOR, TARGET = "10.99.0.1", "10.99.0.2"
QUICK = "redef ignore_checksums = T; redef tcp_reset_delay = 100msec; redef Log::flush_interval = 100msec;\n"
_KNOCK = """
import socket, sys
for number in range(int(sys.argv[2])):
    with socket.socket() as knocker:
        knocker.connect_ex((sys.argv[1], 1 + number))
"""


def start_reading(pcap, folder, port, *scripts):
    folder.mkdir(exist_ok=True)
    command = ["zeek", "-C", "-r", str(pcap), SCRIPTS, *scripts]
    environment = os.environ | {"NIDPLUG_OFFLINE_PORT": str(port)}
    return subprocess.Popen(command, cwd=folder, env=environment, stderr=subprocess.PIPE, text=True)


def finish(zeek):
    try:
        _, said = zeek.communicate(timeout=120)
    finally:
        zeek.kill()
    assert zeek.returncode == 0, said
    assert "error" not in said, said
    return said


def read_pcap(pcap, folder, port, *scripts):
    return finish(start_reading(pcap, folder, port, *scripts))


def prefix():
    return Path(shutil.which("zeek")).resolve().parent.parent


def start_zeek(lab, folder, *settings):
    script = f"cd {folder} && exec zeek -i wire {SCRIPTS} -e '{QUICK}' {' '.join(settings)} 2> stderr"
    subprocess.Popen([*lab.enter, "sh", "-c", script])  # ends with the lab
    wait_until(lambda: (folder / "packet_filter.log").exists(), "Zeek")


class Lab:
    """A sensor and a target on one cable. The sensor has its own loopback, mounts and processes."""

    def __init__(self):
        isolate = ["unshare", "--net", "--mount", "--pid", "--mount-proc", "--kill-child"]
        tools = all(map(shutil.which, ("unshare", "nsenter", "ip")))
        if not tools or subprocess.run([*isolate, "true"], capture_output=True).returncode:
            pytest.skip("making network namespaces needs root, util-linux and iproute2")
        # A shell that waits reaps orphans, and zeekctl's nodes are orphans.
        self._holders = [subprocess.Popen([*isolate, "sh", "-c", "sleep 3600 & wait"]) for _ in range(2)]
        sensor, target = (self._first_process(holder) for holder in self._holders)
        self.enter = ["nsenter", "--target", sensor, "--net", "--mount", "--pid"]
        self.beside = [
            "nsenter",
            "--target",
            sensor,
            "--net",
            "--mount",
        ]  # execs in place, so it takes signals
        cable = [
            "ip",
            "link",
            "add",
            "wire",
            "netns",
            sensor,
            "type",
            "veth",
            "peer",
            "wire",
            "netns",
            target,
        ]
        subprocess.run([*self.beside[:4], *cable], check=True)
        for host, address in ((sensor, SENSOR), (target, TARGET)):
            script = f"ip addr add {address}/24 dev wire && ip link set wire up && ip link set lo up"
            subprocess.run(["nsenter", "--target", host, "--net", "sh", "-c", script], check=True)

    @staticmethod
    def _first_process(holder):
        children = Path(f"/proc/{holder.pid}/task/{holder.pid}/children")
        first = wait_until(children.read_text, "the namespace").strip()
        wait_until(Path(f"/proc/{first}/task/{first}/children").read_text, "its mounts")
        return first

    def run(self, *command, **options):
        done = subprocess.run(
            [*self.enter, *map(str, command)], capture_output=True, text=True, timeout=180, **options
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def shadow(self, folder, scratch):
        """Inside the lab, changes to `folder` go to a copy."""
        shutil.copytree(folder, scratch, symlinks=True)
        self.run("mount", "--bind", scratch, folder)
        return scratch

    def scan(self, ports):
        self.run(sys.executable, "-c", _KNOCK, TARGET, ports)

    def close(self):
        for holder in self._holders:
            holder.kill()
            holder.wait()
