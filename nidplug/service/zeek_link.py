"""The way in from Zeek: finds its buses, and keeps them served."""

import logging
import secrets
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from nidplug.detector import Detector
from nidplug.errors import LinkError
from nidplug.service.pipeline import Pipeline
from nidplug.service.sensors import Sensors
from nidplug.sources.bus import Bus
from nidplug.sources.endpoints import Endpoints
from nidplug.sources.link import FLOWS_TOPIC

log = logging.getLogger(__name__)

Finder = Callable[[], Endpoints | None]
"""Asked again and again for a live Zeek's endpoints, since a deploy may change them."""


class ZeekLink:
    def __init__(self, pipeline: Pipeline, finders: Sequence[Finder], offline_port: int) -> None:
        self._pipeline, self._finders = pipeline, finders
        self._engine_id = secrets.token_hex(8)
        self._topic = FLOWS_TOPIC + self._engine_id
        self._sensors: dict[Finder | None, Sensors] = {}
        self._told: set[str] = set()
        if offline_port:
            try:
                self._add(None, Bus.hosting(offline_port, self._topic))
            except LinkError as error:
                log.warning("%s. Runs of `zeek -r` won't reach this engine; see --offline-port", error)

    def _add(self, finder: Finder | None, bus: Bus) -> None:
        if old := self._sensors.get(finder):
            old.bus.close()
            old.bus = bus
        else:
            self._sensors[finder] = Sensors(bus, self._pipeline, self._engine_id)
        self._tell(logging.INFO, f"waiting for {'a live Zeek' if finder else '`zeek -r`'} at {bus.name}")

    def _tell(self, level: int, message: str) -> None:
        if message not in self._told:
            self._told.add(message)
            log.log(level, "%s", message)

    def _look(self, finder: Finder) -> None:
        try:
            endpoints = finder()
        except LinkError as error:
            self._tell(logging.WARNING, str(error))
            return
        bus = self._sensors[finder].bus if finder in self._sensors else None
        refused = bus is not None and bus.refused()
        if bus and refused:
            self._tell(logging.WARNING, f"{bus.name} refused the handshake: are the CURVE keys Zeek's?")
        if endpoints and (refused or bus is None or bus.endpoints != endpoints):
            self._add(finder, Bus.joining(endpoints, self._topic))

    def readers(self) -> Iterable[Any]:
        return [socket for sensors in self._sensors.values() for socket in sensors.bus.sockets]

    def tick(self) -> None:
        for finder in self._finders:
            self._look(finder)
        for sensors in self._sensors.values():
            sensors.beat()

    def serve(self) -> bool:
        for sensors in self._sensors.values():
            sensors.serve()
        return False

    def detectors(self) -> Iterable[Detector]:
        return [detector for sensors in self._sensors.values() for detector in sensors.detectors.values()]

    def settle(self) -> dict[str, Any]:
        self.serve()
        return {sensors.name: sensors.state() for sensors in self._sensors.values()}

    def close(self) -> None:
        for sensors in self._sensors.values():
            sensors.close()
