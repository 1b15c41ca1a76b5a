"""Whether a live Zeek can be reached. It only listens: a heartbeat would draw flows away from the engine."""

import socket
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from urllib.parse import urlsplit

from nidplug.base.text import counted
from nidplug.doctor.diagnosis import Diagnosis
from nidplug.doctor.sockets import check_clients, check_folders
from nidplug.errors import LinkError
from nidplug.link.bus import Bus
from nidplug.link.endpoints import Endpoints, PrivateSockets
from nidplug.link.finders import Finder
from nidplug.link.protocol import ANSWERS_TOPIC, HEARTBEAT_TOPIC

_LISTEN_SECONDS = 3.0


def _is_open(endpoint: str) -> bool:
    url = urlsplit(endpoint)
    with suppress(OSError):
        if url.scheme == "ipc":
            with socket.socket(socket.AF_UNIX) as probe:
                probe.connect(endpoint.removeprefix("ipc://"))
        else:
            socket.create_connection((url.hostname, url.port or 0), _LISTEN_SECONDS).close()
        return True
    return False


def _overhear(endpoints: Endpoints) -> tuple[set[str], bool] | None:
    """The topics that others subscribe to, and whether an engine beats. None unless both endpoints are Zeek's."""
    topics: set[str] = set()
    beats, deadline, echo = False, time.monotonic() + _LISTEN_SECONDS, f"nidplug.doctor.{uuid.uuid4()}"
    # Zeek's proxy passes a subscription made at one endpoint on to the other.
    with closing(Bus(endpoints, HEARTBEAT_TOPIC)) as bus, closing(Bus(endpoints, echo)):
        while time.monotonic() < deadline:
            time.sleep(0.05)
            topics |= {topic for subscribed, topic in bus.subscriptions() if subscribed}
            beats |= bool(list(bus.messages(100)))
    return (topics, beats) if echo in topics else None


def _probe(endpoints: Endpoints) -> Iterator[Diagnosis]:
    where = endpoints.subscribe
    if not (heard := _overhear(endpoints)):
        keys = (
            "check that the CURVE keys are Zeek's"
            if endpoints.keys
            else "if Zeek uses CURVE, give --curve-dir"
        )
        fix = f"{keys}; --subscribe is its listen_xpub_endpoint, and --publish its listen_xsub_endpoint"
        yield Diagnosis(
            "FAIL", "link", f"{where} is open, but no Zeek answers there and at {endpoints.publish}", fix
        )
        return
    topics, beats = heard
    if not (nodes := sum(topic.startswith(ANSWERS_TOPIC) for topic in topics)):
        fix = "load the folder that `nidplug zeek-path` prints, as from local.zeek, and restart Zeek"
        yield Diagnosis("FAIL", "link", f"Zeek is at {where}, but no node has the nidplug package", fix)
    else:
        yield Diagnosis("ok", "link", f"{counted(nodes, 'node')} with the nidplug package at {where}")
        if beats:
            yield Diagnosis("ok", "engine", "one is serving this Zeek")
        else:
            yield Diagnosis("warn", "engine", "none is serving this Zeek", "start `nidplug run`")


def _check_exposure(endpoints: Endpoints) -> Iterator[Diagnosis]:
    if not endpoints.keys and endpoints.subscribe.startswith("tcp://"):
        seen = f"without CURVE, every local user can read flows and raise events at {endpoints.subscribe}"
        fix = (
            "set cluster_backend_zeromq.use_curve_encryption = 1 in zeekctl.cfg (Zeek 8.2 or later) and run"
            " `zeekctl deploy`; with --subscribe, also give --curve-dir"
        )
        yield Diagnosis("warn", "privacy", seen, fix)


def check_link(finders: Sequence[Finder]) -> Iterator[Diagnosis]:
    places: list[Endpoints | PrivateSockets] = []
    for finder in finders:
        try:
            places += filter(None, [finder()])
        except LinkError as error:
            fix = "name Zeek's endpoints with --subscribe and --publish, and its keys with --curve-dir"
            yield Diagnosis("warn" if len(finders) > 1 else "FAIL", "link", str(error), fix)
            if len(finders) == 1:
                return
    proxies = [place for place in places if isinstance(place, Endpoints)]
    private = [place for place in places if isinstance(place, PrivateSockets)]
    for endpoints in proxies:
        yield from _check_exposure(endpoints)
    if reached := [endpoints for endpoints in proxies if _is_open(endpoints.subscribe)]:
        for endpoints in reached:
            yield from _probe(endpoints)
    elif private:
        for sockets in private:
            yield from check_folders(sockets)
            yield from check_clients(sockets)
    elif proxies:
        fix = "start Zeek, as with `zeekctl deploy`; either side may start first"
        yield Diagnosis("warn", "link", f"no Zeek listens at {proxies[0].subscribe}", fix)
    else:
        yield Diagnosis("warn", "link", "zeekctl has deployed no cluster on ZeroMQ", "run `zeekctl deploy`")
