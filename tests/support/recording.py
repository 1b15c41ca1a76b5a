"""Frames that real Zeek sent for `scan_and_sessions`. To record them again: python -m tests.support.recording"""

import base64
import itertools
import json
from contextlib import closing
from pathlib import Path

from nidplug.link import protocol
from nidplug.link.bus import Bus
from nidplug.link.endpoints import PrivateSockets
from tests.support.packets import scan_and_sessions
from tests.support.program import socket_folder, wait_until
from tests.support.zeek import finish, start_reading

PATH = Path(__file__).parent.parent / "data" / "zeek-frames.json"


def recorded():
    return [list(map(base64.b64decode, frames)) for frames in json.loads(PATH.read_text())]


def play_engine(bus, is_over, alerts=lambda batch: (), gone=None):
    """Answers Zeek as an engine does, but with the given alerts. Returns the frames of each batch taken."""
    sessions, messages, turns = {}, [], itertools.count()

    def turn():
        bus.keep_listening()
        # Seldom, as Zeek ends a batch early for each.
        if list(bus.subscriptions()) or next(turns) % 10 == 0:
            bus.publish(protocol.HEARTBEAT_TOPIC, protocol.heartbeat("recorder"))
        for frames in bus.messages(100):
            batch = protocol.Batch.decode(frames)
            session = sessions.setdefault(batch.session, protocol.Session(batch.session, batch.offline))
            if session.accept(batch):
                messages.append(frames)
                session.hand_over(alerts(batch))
                if gone:
                    session.take_over(gone)
            bus.publish(protocol.ANSWERS_TOPIC + session.name, session.answer())
        return is_over()

    wait_until(turn, "Zeek")
    return messages


def record():
    with socket_folder() as folder:
        zeek = start_reading(scan_and_sessions(folder / "a.pcap"), folder, folder, "Nidplug::batch_size=40")
        with closing(Bus(PrivateSockets(5557, folder, offline=True), protocol.FLOWS_TOPIC)) as bus:
            taken = play_engine(bus, lambda: zeek.poll() is not None)
        finish(zeek)
    # Without the sender's id, which names the recording machine.
    messages = [[frame.replace(frames[1], b"z" * len(frames[1])) for frame in frames] for frames in taken]
    PATH.write_text(
        json.dumps([[base64.b64encode(frame).decode() for frame in frames] for frames in messages], indent=1)
    )


if __name__ == "__main__":
    record()
