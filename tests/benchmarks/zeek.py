"""What the package costs a real Zeek: python -m tests.benchmarks.zeek PCAP_OR_FOLDER..."""

import argparse
import resource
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


def mixed(folder, path):
    """The first ten minutes of every capture in a folder, side by side, each copy on hosts of its own."""
    pcap = Pcap()
    for number, capture in enumerate(sorted(folder.rglob("*.pcap")) * COPIES):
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


def cost(name, pcap, folder):
    """Less Zeek's start-up, which a sensor pays once. The runs take turns, and the least of each kind counts."""

    def alone(path, folder, _):
        subprocess.run(["zeek", "-C", "-r", path], cwd=folder, capture_output=True, check=True)

    empty = Pcap().save(folder / "empty.pcap")
    kinds = [(run, path) for path in (empty, pcap) for run in (alone, read_pcap)]
    with socket_folder() as sockets, offline_engine(folder / "engine", sockets, scores=False):
        times = [[cpu_seconds(run, path, folder, sockets) for run, path in kinds] for _ in range(RUNS)]
    start, start_with_it, without, with_it = map(min, zip(*times, strict=True))
    without, with_it, flows = without - start, with_it - start_with_it, len(zeek_rows(folder / "conn.log"))
    print(
        f"| {name} | {flows:,} | {without:.2f} | {with_it:.2f} | {with_it / without - 1:+.0%} "
        f"| {(with_it - without) / flows * 1e6:.1f} |",
        flush=True,
    )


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
    print(f"from an incident's first flow logged to its notice, in live Zeek: {float(delay) * 1000:.0f} ms")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pcaps", nargs="+", type=Path, help="a folder's captures are mixed into one")
    options = parser.parse_args()
    print("| Traffic | Connections | Zeek alone, CPU s | With nidplug | Added | µs a connection |")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for path in options.pcaps:
            cost(path.name, mixed(path, folder / "mixed.pcap") if path.is_dir() else path.resolve(), folder)
        notice_delay(folder)


if __name__ == "__main__":
    main()
