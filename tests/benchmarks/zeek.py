"""What the package costs a real Zeek."""

import os
import resource
import shutil
import struct
import subprocess
import tempfile
import time
from contextlib import closing
from pathlib import Path

from tests.support.packets import START, Pcap
from tests.support.program import engine, socket_folder, wait_until, zeek_rows
from tests.support.zeek import SCRIPTS, Lab, offline_engine, read_pcap

COPIES, RUNS = 8, 7


def ipv4_frames(path):
    """Of a little-endian Ethernet pcap, each with its seconds since the first."""
    data, at, first = path.read_bytes(), 24, None
    if data[:4] != b"\xd4\xc3\xb2\xa1" or data[20:24] != b"\1\0\0\0":
        return
    while at + 16 <= len(data):
        seconds, micros, size, _ = struct.unpack_from("<IIII", data, at)
        frame, at = data[at + 16 : at + 16 + size], at + 16 + size
        first = seconds if first is None else first
        if frame[12:14] == b"\x08\x00" and len(frame) >= 34:
            yield seconds - first + micros / 1e6, frame


def mixed(captures, path):
    """The first ten minutes of every capture, side by side, each copy on hosts of its own."""
    pcap = Pcap()
    for number, capture in enumerate(sorted(captures) * COPIES):
        moved = (number % 0xFFFF).to_bytes(2)
        for at, frame in ipv4_frames(capture):
            if 0 <= at < 600:
                rewritten = frame[:27] + moved + frame[29:31] + moved + frame[33:]
                pcap.frames.append((START + number / 100 + at, rewritten))
    return pcap.save(path)


def cpu_seconds(run, *arguments):
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    run(*arguments)
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def cost(pcap, folder):
    """Less Zeek's start-up, which a sensor pays once. The runs take turns, and the least of each kind counts."""

    def alone(path, folder, _):
        subprocess.run(["zeek", "-C", "-r", path], cwd=folder, capture_output=True, check=True)

    empty = Pcap().save(folder / "empty.pcap")
    kinds = [(run, path) for path in (empty, pcap) for run in (alone, read_pcap)]
    with socket_folder() as sockets, offline_engine(folder / "engine", sockets, scores=False):
        times = [[cpu_seconds(run, path, folder, sockets) for run, path in kinds] for _ in range(RUNS)]
    start, start_with_it, without, with_it = map(min, zip(*times, strict=True))
    without, with_it, flows = without - start, with_it - start_with_it, len(zeek_rows(folder / "conn.log"))
    each = (with_it - without) / flows * 1e6
    return f"{with_it / without - 1:.0%}: {each:.1f} µs for each of {flows:,} connections"


_STAMPS = """
redef ignore_checksums = T;
redef tcp_reset_delay = 100msec;
global logged: table[string] of time;
event connection_state_remove(c: connection) { logged[c$uid] = current_time(); }
hook Notice::policy(n: Notice::Info) { piped_exec("cat > delay", fmt("%f", current_time() - logged[n$uid])); }
"""


def notice_delay(folder):
    (folder / "stamps.zeek").write_text(_STAMPS)
    with closing(Lab()) as lab, engine(folder / "live", prefix=lab.beside):
        subprocess.Popen(
            [*lab.enter, "sh", "-c", f"cd {folder}; exec zeek -i wire {SCRIPTS} stamps.zeek 2> said"]
        )
        time.sleep(3)
        lab.scan(200)
        delay = wait_until(
            lambda: (folder / "delay").exists() and (folder / "delay").read_text(), "the notice"
        )
    return f"{float(delay) * 1000:.0f} ms"


def rows(data):
    if not shutil.which("zeek"):
        yield "what the package adds to Zeek", "not run: Zeek is not installed", ""
        return
    flood = data.absolute() / "pcaps" / "dos-synflood-spoofed.pcap"
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        found = "not run: MIXED_PCAPS names no folder of captures"
        if captures := os.environ.get("MIXED_PCAPS"):
            found = cost(mixed(Path(captures).rglob("*.pcap"), folder / "mixed.pcap"), folder)
        yield "what the package adds to Zeek, on mixed traffic", found, "under 10%"
        yield "what it adds on a spoofed SYN flood", cost(flood, folder), "under 15%"
        if os.geteuid() == 0:
            yield "from a scan's first flagged flow to its notice, in live Zeek", notice_delay(folder), ""
