"""A pair of ZeroMQ sockets on which Zeek's cluster events travel."""

import time
import uuid
from collections.abc import Iterator

import zmq
from zmq.utils.monitor import recv_monitor_message

from nidplug.link import broker
from nidplug.link.endpoints import Endpoints, PrivateSockets
from nidplug.link.listener import Listener

MAX_MESSAGE_BYTES = 16 << 20
_HANDSHAKE_FAILED = (
    zmq.EVENT_HANDSHAKE_FAILED_NO_DETAIL
    | zmq.EVENT_HANDSHAKE_FAILED_PROTOCOL
    | zmq.EVENT_HANDSHAKE_FAILED_AUTH
)
_MONITORED = (
    _HANDSHAKE_FAILED | zmq.EVENT_HANDSHAKE_SUCCEEDED | zmq.EVENT_DISCONNECTED | zmq.EVENT_CONNECT_RETRIED
)
_RETRY_SECONDS, _SILENT_SECONDS = 5.0, 0.4
REFUSED, CUT_OFF = "refused", "cut off"


class Bus:
    def __init__(self, place: Endpoints | PrivateSockets, topic: str) -> None:
        """Joins a proxy, which need not be up yet, or listens at private sockets in a proxy's place."""
        self.place = place
        self.name = place.subscribe if isinstance(place, Endpoints) else place.name
        self.is_live = isinstance(place, Endpoints) or not place.offline
        context: zmq.Context[zmq.Socket[bytes]] = zmq.Context.instance()
        self._incoming, self._outgoing = context.socket(zmq.SUB), context.socket(zmq.XPUB)
        self.sockets = (self._incoming, self._outgoing)
        for socket in self.sockets:
            socket.linger, socket.maxmsgsize = 200, MAX_MESSAGE_BYTES
        self._outgoing.xpub_verbose = 1  # to greet every Zeek at once, not only the first
        self._incoming.subscribe(topic)
        self._monitor: zmq.Socket[bytes] | None = None
        self._listener: Listener | None = None
        self._refused_at: float | None = None
        self._cut_at: float | None = None
        if isinstance(place, Endpoints):
            self._join(place)
        else:
            self._listener = Listener(place, self._incoming, self._outgoing)
            self.keep_listening()

    def _join(self, endpoints: Endpoints) -> None:
        self._monitor = self._incoming.get_monitor_socket(_MONITORED, f"inproc://monitor-{uuid.uuid4()}")
        for socket, endpoint in ((self._incoming, endpoints.subscribe), (self._outgoing, endpoints.publish)):
            socket.ipv6 = "[" in endpoint
            if endpoints.keys:
                socket.curve_serverkey, socket.curve_publickey, socket.curve_secretkey = map(
                    str.encode, endpoints.keys
                )
            socket.connect(endpoint)

    def keep_listening(self) -> None:
        if self._listener:
            self._listener.refresh()

    def publish(self, topic: str, payload: bytes) -> None:
        self._outgoing.send_multipart([topic.encode(), b"nidplug", broker.FORMAT, payload])

    def messages(self, most: int) -> Iterator[list[bytes]]:
        return _waiting(self._incoming, most)

    def subscriptions(self) -> Iterator[tuple[bool, str]]:
        """Topics that a Zeek has taken up (True) or given up (False)."""
        for frames in _waiting(self._outgoing, 1000):
            yield frames[0][:1] == b"\1", frames[0][1:].decode(errors="replace")

    def fault(self) -> str | None:
        """Why to connect afresh. After a failed handshake or an oversized message, ZeroMQ doesn't by itself."""
        now = time.monotonic()
        while self._monitor and self._monitor.poll(0):
            event = recv_monitor_message(self._monitor)["event"]
            if event & _HANDSHAKE_FAILED:
                self._refused_at = self._refused_at or now
            elif event == zmq.EVENT_HANDSHAKE_SUCCEEDED:
                self._refused_at = None
            self._cut_at = (
                now if event == zmq.EVENT_DISCONNECTED else None
            )  # any other loss is retried at once
        if self._refused_at is not None:
            return REFUSED if now - self._refused_at > _RETRY_SECONDS else None
        return CUT_OFF if self._cut_at is not None and now - self._cut_at > _SILENT_SECONDS else None

    def close(self) -> None:
        if self._listener:
            self._listener.close()
        if self._monitor:
            self._incoming.disable_monitor()
            self._monitor.close()
        for socket in self.sockets:
            socket.close()


def _waiting(socket: zmq.Socket[bytes], most: int) -> Iterator[list[bytes]]:
    for _ in range(most):
        try:
            yield socket.recv_multipart(zmq.NOBLOCK)
        except zmq.Again:
            return
