"""Frames that real Zeek sent for `scan_and_sessions`. To record them again: python -m tests.support.recording"""

import base64
import json
import tempfile
from pathlib import Path

from nidplug.link import protocol
from nidplug.link.bus import Bus
from tests.support.packets import scan_and_sessions
from tests.support.program import free_ports
from tests.support.zeek import finish, start_reading

PATH = Path(__file__).parent.parent / "data" / "zeek-frames.json"


def recorded():
    return [list(map(base64.b64decode, frames)) for frames in json.loads(PATH.read_text())]


def record():
    port, messages = free_ports(), []
    bus = Bus.hosting(port, protocol.FLOWS_TOPIC)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        zeek = start_reading(scan_and_sessions(folder / "a.pcap"), folder, port, "Nidplug::batch_size=40")
        session = None
        while zeek.poll() is None:
            bus.publish(protocol.HEARTBEAT_TOPIC, protocol.heartbeat("recorder"))
            bus.sockets[0].poll(200)
            for frames in bus.messages(100):
                batch = protocol.Batch.decode(frames)
                session = session or protocol.Session(batch.session, offline=True)
                if session.accept(batch):  # without the sender's id, which names the recording machine
                    sender = frames[1]
                    messages.append([frame.replace(sender, b"z" * len(sender)) for frame in frames])
                bus.publish(protocol.ANSWERS_TOPIC + session.name, session.answer())
        finish(zeek)
    PATH.write_text(
        json.dumps([[base64.b64encode(frame).decode() for frame in frames] for frames in messages], indent=1)
    )


if __name__ == "__main__":
    record()
