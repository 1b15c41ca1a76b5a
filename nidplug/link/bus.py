"""A pair of ZeroMQ sockets on which Zeek's cluster events travel."""

import time
import uuid
from collections.abc import Iterator
from typing import Self

import zmq
from zmq.utils.monitor import recv_monitor_message

from nidplug.errors import LinkError
from nidplug.link import broker
from nidplug.link.endpoints import Endpoints

MAX_MESSAGE_BYTES = 16 << 20
_HANDSHAKE_FAILED = (
    zmq.EVENT_HANDSHAKE_FAILED_NO_DETAIL
    | zmq.EVENT_HANDSHAKE_FAILED_PROTOCOL
    | zmq.EVENT_HANDSHAKE_FAILED_AUTH
)
_RETRY_SECONDS, _SILENT_SECONDS = 5.0, 0.4
REFUSED, CUT_OFF = "refused", "cut off"


class Bus:
    def __init__(self, name: str, topic: str) -> None:
        self.name = name
        self.endpoints: Endpoints | None = None
        context: zmq.Context[zmq.Socket[bytes]] = zmq.Context.instance()
        self._incoming, self._outgoing = context.socket(zmq.SUB), context.socket(zmq.XPUB)
        for socket in (self._incoming, self._outgoing):
            socket.linger, socket.maxmsgsize = 200, MAX_MESSAGE_BYTES
        self._outgoing.xpub_verbose = 1  # to greet every Zeek at once, not only the first
        self._incoming.subscribe(topic)
        events = (
            _HANDSHAKE_FAILED
            | zmq.EVENT_HANDSHAKE_SUCCEEDED
            | zmq.EVENT_DISCONNECTED
            | zmq.EVENT_CONNECT_RETRIED
        )
        self._monitor = self._incoming.get_monitor_socket(events, f"inproc://monitor-{uuid.uuid4()}")
        self.sockets = (self._incoming, self._outgoing)
        self._refused_at: float | None = None
        self._cut_at: float | None = None

    @classmethod
    def joining(cls, endpoints: Endpoints, topic: str) -> Self:
        """A client of a live Zeek's proxy, which need not be up yet."""
        bus = cls(endpoints.subscribe, topic)
        bus.endpoints = endpoints
        for socket, endpoint in ((bus._incoming, endpoints.subscribe), (bus._outgoing, endpoints.publish)):
            socket.ipv6 = "[" in endpoint
            if endpoints.keys:
                socket.curve_serverkey, socket.curve_publickey, socket.curve_secretkey = map(
                    str.encode, endpoints.keys
                )
            socket.connect(endpoint)
        return bus

    @classmethod
    def hosting(cls, port: int, topic: str) -> Self:
        """Stands in for the proxy, on loopback, for runs of `zeek -r`."""
        bus = cls(f"tcp://127.0.0.1:{port}", topic)
        bus._incoming.disable_monitor()  # nobody would read it, and a full one blocks ZeroMQ
        try:
            bus._outgoing.bind(bus.name)
            bus._incoming.bind(f"tcp://127.0.0.1:{port + 1}")
        except zmq.ZMQError as error:
            bus.close()
            raise LinkError(
                f"can't listen on ports {port} and {port + 1}: {zmq.strerror(error.errno or 0)}"
            ) from error
        return bus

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
        while self._monitor.poll(0):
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
        self._incoming.disable_monitor()
        for socket in (*self.sockets, self._monitor):
            socket.close()


def _waiting(socket: zmq.Socket[bytes], most: int) -> Iterator[list[bytes]]:
    for _ in range(most):
        try:
            yield socket.recv_multipart(zmq.NOBLOCK)
        except zmq.Again:
            return
