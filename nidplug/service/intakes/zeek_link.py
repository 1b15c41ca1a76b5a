"""The way in from Zeek: finds its buses, and keeps them served."""

import logging
import secrets
import threading
from collections.abc import Iterable, Mapping
from typing import Any

from nidplug.errors import LinkError
from nidplug.link.bus import REFUSED, Bus
from nidplug.link.endpoints import Endpoints
from nidplug.link.finders import Finder, offline_sockets
from nidplug.link.protocol import FLOWS_TOPIC
from nidplug.service.intakes.intake import Intake
from nidplug.service.intakes.zeek_bus import ZeekBus
from nidplug.service.sensors import Sensors
from nidplug.service.state.checkpoint import Checkpoint
from nidplug.settings import Settings

log = logging.getLogger(__name__)


class ZeekLink(Intake):
    def __init__(
        self,
        sensors: Sensors,
        checkpoint: Checkpoint,
        finders: Mapping[str, Finder],
        settings: Settings,
        sensor_name: str,
        stop: threading.Event,
    ) -> None:
        self._sensors, self._checkpoint, self._finders = sensors, checkpoint, finders
        self._sensor_name, self._stop = sensor_name, stop
        self._engine_id = secrets.token_hex(8)
        self._topic = FLOWS_TOPIC + self._engine_id
        self._buses: dict[str, ZeekBus] = {}
        self._told: set[str] = set()
        if sockets := offline_sockets(settings):
            self._add("zeek -r", Bus(sockets, self._topic))

    def _add(self, name: str, bus: Bus) -> None:
        if old := self._buses.get(name):
            old.bus.close()
            old.bus = bus
        else:
            self._buses[name] = ZeekBus(
                name, bus, self._sensors, self._checkpoint, self._sensor_name, self._engine_id
            )
            self._buses[name].replay(self._stop)
        if isinstance(bus.place, Endpoints):  # a listener says where it is itself
            self._tell(logging.INFO, f"waiting for a live Zeek at {bus.name}")

    def _tell(self, level: int, message: str) -> None:
        if message not in self._told:
            self._told.add(message)
            log.log(level, "%s", message)

    def _look(self, name: str, finder: Finder) -> None:
        try:
            endpoints = finder()
        except LinkError as error:
            self._tell(logging.WARNING, str(error))
            return
        bus = self._buses[name].bus if name in self._buses else None
        fault = bus and bus.fault()
        if bus and fault == REFUSED:
            self._tell(logging.WARNING, f"{bus.name} refused the handshake: are the CURVE keys Zeek's?")
        elif bus and fault:
            self._sensors.reading.skip(bus.name, "dropped a message over 16 MiB, and is connecting afresh")
        if endpoints and (fault or bus is None or bus.place != endpoints):
            self._add(name, Bus(endpoints, self._topic))

    def readers(self) -> Iterable[Any]:
        return [socket for served in self._buses.values() for socket in served.bus.sockets]

    def tick(self) -> None:
        for name, finder in self._finders.items():
            self._look(name, finder)
        for served in self._buses.values():
            served.bus.keep_listening()
            served.beat()

    def serve(self) -> bool:
        for served in self._buses.values():
            served.serve()
        return False

    def flush(self) -> dict[str, Any]:
        self.serve()
        return {name: served.state() for name, served in self._buses.items() if name in self._finders}

    def close(self) -> None:
        for served in self._buses.values():
            served.close()
