"""The way in from Zeek: finds its buses, and keeps them served."""

import logging
import secrets
from collections.abc import Iterable, Mapping
from typing import Any

from nidplug.detector import Detector
from nidplug.errors import LinkError
from nidplug.link.bus import REFUSED, Bus
from nidplug.link.endpoints import Endpoints
from nidplug.link.finders import Finder, offline_sockets
from nidplug.link.protocol import FLOWS_TOPIC
from nidplug.service.intakes.zeek_bus import Sensors
from nidplug.service.pipeline import Pipeline
from nidplug.settings import Settings

log = logging.getLogger(__name__)


class ZeekLink:
    def __init__(self, pipeline: Pipeline, finders: Mapping[str, Finder], settings: Settings) -> None:
        self._pipeline, self._finders = pipeline, finders
        self._engine_id = secrets.token_hex(8)
        self._topic = FLOWS_TOPIC + self._engine_id
        self._sensors: dict[str, Sensors] = {}
        self._told: set[str] = set()
        if sockets := offline_sockets(settings):
            self._add("zeek -r", Bus(sockets, self._topic))

    def _add(self, name: str, bus: Bus) -> None:
        if old := self._sensors.get(name):
            old.bus.close()
            old.bus = bus
        else:
            self._sensors[name] = Sensors(name, bus, self._pipeline, self._engine_id)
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
        bus = self._sensors[name].bus if name in self._sensors else None
        fault = bus and bus.fault()
        if bus and fault == REFUSED:
            self._tell(logging.WARNING, f"{bus.name} refused the handshake: are the CURVE keys Zeek's?")
        elif bus and fault:
            self._pipeline.reading.skip(bus.name, "dropped a message over 16 MiB, and is connecting afresh")
        if endpoints and (fault or bus is None or bus.place != endpoints):
            self._add(name, Bus(endpoints, self._topic))

    def readers(self) -> Iterable[Any]:
        return [socket for sensors in self._sensors.values() for socket in sensors.bus.sockets]

    def tick(self) -> None:
        for name, finder in self._finders.items():
            self._look(name, finder)
        for sensors in self._sensors.values():
            sensors.bus.keep_listening()
            sensors.beat()

    def serve(self) -> bool:
        for sensors in self._sensors.values():
            sensors.serve()
        return False

    def detectors(self) -> Iterable[Detector]:
        return [detector for sensors in self._sensors.values() for detector in sensors.detectors.values()]

    def settle(self) -> dict[str, Any]:
        self.serve()
        return {name: sensors.state() for name, sensors in self._sensors.items() if name in self._finders}

    def close(self) -> None:
        for sensors in self._sensors.values():
            sensors.close()
