"""Real Zeek, alone or on test hosts in namespaces of their own."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import nidplug
from nidplug.cli.zeek_path import scripts_folder
from tests.support.program import engine, wait_until, zeek_rows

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


def start_reading(pcap, folder, sockets, *scripts):
    folder.mkdir(exist_ok=True)
    command = ["zeek", "-C", "-r", str(pcap), SCRIPTS, *scripts]
    environment = os.environ | {"NIDPLUG_SOCKET_DIR": str(sockets)}
    return subprocess.Popen(command, cwd=folder, env=environment, stderr=subprocess.PIPE, text=True)


def offline_engine(folder, sockets, *arguments, **options):
    # --subscribe keeps it from joining a zeekctl that runs on this machine.
    nowhere = ("--subscribe", f"ipc://{sockets}/none", "--publish", f"ipc://{sockets}/none")
    return engine(folder, "--socket-dir", sockets, *nowhere, *arguments, **options)


def finish(zeek):
    try:
        _, said = zeek.communicate(timeout=120)
    finally:
        zeek.kill()
    assert zeek.returncode == 0, said
    assert "error" not in said, said
    return said


def read_pcap(pcap, folder, sockets, *scripts):
    return finish(start_reading(pcap, folder, sockets, *scripts))


def notices(folder):
    return [row for row in zeek_rows(folder / "notice.log") if row["note"].startswith("Nidplug")]


def zeek_prefix():
    return Path(shutil.which("zeek")).resolve().parent.parent


def zeek_version():
    said = subprocess.check_output(["zeek-config", "--version"], text=True)
    return tuple(map(int, said.split(".")[:2]))


def start_zeek(lab, folder, *settings, prefix=()):
    folder.mkdir(exist_ok=True)
    script = f"cd {folder} && exec zeek -i wire {SCRIPTS} -e '{QUICK}' {' '.join(settings)} 2> stderr"
    subprocess.Popen([*lab.enter, *prefix, "sh", "-c", script])  # ends with the lab
    wait_until(lambda: (folder / "packet_filter.log").exists(), "Zeek")


class Lab:
    """A sensor and a target on one cable. The sensor has its own loopback, /run and processes."""

    def __init__(self):
        isolate = ["unshare", "--net", "--mount", "--pid", "--mount-proc", "--kill-child"]
        tools = all(map(shutil.which, ("unshare", "nsenter", "setpriv", "ip", "ss")))
        if not tools or subprocess.run([*isolate, "true"], capture_output=True).returncode:
            pytest.skip("making network namespaces needs root, util-linux and iproute2")
        # A shell that waits reaps orphans, and zeekctl's nodes are orphans.
        hold = "mount -t tmpfs -o mode=755 lab-run /run || exit; sleep 3600 & wait"
        self._holders = [subprocess.Popen([*isolate, "sh", "-c", hold]) for _ in range(2)]
        sensor, target = (self._first_process(holder) for holder in self._holders)
        on_sensor = ["nsenter", "--target", sensor, "--net"]
        # So that both programs use the default folders, whoever started the tests.
        defaults = ["env", "-u", "NIDPLUG_SOCKET_DIR", "SUDO_UID=0"]
        self.enter = [*on_sensor, "--mount", "--pid", *defaults]
        self.beside = [*on_sensor, "--mount", *defaults]  # execs in place, so it takes signals
        cable = f"ip link add wire netns {sensor} type veth peer wire netns {target}"
        subprocess.run([*on_sensor, *cable.split()], check=True)
        for host, address in ((sensor, SENSOR), (target, TARGET)):
            script = f"ip addr add {address}/24 dev wire && ip link set wire up && ip link set lo up"
            subprocess.run(["nsenter", "--target", host, "--net", "sh", "-c", script], check=True)

    @staticmethod
    def _first_process(holder):
        children = Path(f"/proc/{holder.pid}/task/{holder.pid}/children")
        first = wait_until(children.read_text, "the namespace").strip()
        wait_until(lambda: "lab-run" in Path(f"/proc/{first}/mounts").read_text(), "its mounts")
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

    def add_user(self, number, folder):
        """Returns the prefix that runs a command as that user, at home in a new `folder`."""
        folder.mkdir()
        os.chown(folder, number, number)
        home = f"/run/home{number}"  # short, for the sake of its sockets
        self.run("sh", "-c", f"mkdir {home} && mount --bind {folder} {home}")
        become = ["setpriv", f"--reuid={number}", f"--regid={number}", "--clear-groups"]
        return [*become, "env", f"HOME={home}", f"XDG_CACHE_HOME={home}/.cache"]

    def open_to_all(self, folder):
        """Inside the lab, lets every user reach `folder` and the programs, wherever root keeps them."""
        programs = (sys.base_prefix, sys.prefix, Path(nidplug.__file__).parent.parent, zeek_prefix())
        folder.chmod(0o755)
        paths = [Path(path).resolve() for path in (folder, *programs)]
        closed = {
            path: top
            for path in paths
            if (top := next((up for up in reversed(path.parents) if not up.stat().st_mode & 1), None))
        }
        steps = [f"mkdir /run/kept{n} && mount --bind {path} /run/kept{n}" for n, path in enumerate(closed)]
        steps += [f"mount -t tmpfs -o mode=755 open {top}" for top in set(closed.values())]
        steps += [f"mkdir -p {path} && mount --bind /run/kept{n} {path}" for n, path in enumerate(closed)]
        self.run("sh", "-ec", "\n".join(["umask 022", *steps]))

    def scan(self, ports):
        self.run(sys.executable, "-c", _KNOCK, TARGET, ports)

    def close(self):
        for holder in self._holders:
            holder.kill()
            holder.wait()
