"""Serves the Zeek processes on one bus."""

import logging
import threading
from collections.abc import Iterable, Sequence
from typing import Any

from nidplug.base.text import counted
from nidplug.errors import OutputError
from nidplug.link import protocol
from nidplug.link.broker import MalformedEvent
from nidplug.link.bus import Bus
from nidplug.link.protocol import Batch, Session
from nidplug.sensor import Sensor
from nidplug.service.intakes.intake import Interrupted
from nidplug.service.sensors import Sensors
from nidplug.service.state.checkpoint import Checkpoint

log = logging.getLogger(__name__)

MOST_OFFLINE_RUNS = 8
MOST_SESSIONS = 4096
_MOST_MESSAGES = 256  # in one turn; above what Zeek keeps in flight, so its repeats never pile up


class ZeekBus:
    """A live Zeek's workers are one sensor. Each run of `zeek -r` is another."""

    def __init__(
        self, key: str, bus: Bus, sensors: Sensors, checkpoint: Checkpoint, sensor_name: str, engine_id: str
    ) -> None:
        self.bus, self._key, self._sensors, self._sensor_name = bus, key, sensors, sensor_name
        self._heartbeat = protocol.heartbeat(engine_id)
        saved = checkpoint.positions.get(key, {})
        self._sessions = {node: Session(node, False, **state) for node, state in saved.items()}
        self._away = set(self._sessions)
        self._by_owner: dict[str | None, Sensor] = {}
        """By offline session; under None, the live Zeek's."""
        self._journal = checkpoint.journal(key) if bus.is_live else None

    def replay(self, stop: threading.Event) -> None:
        """Scores the journal again, turn by turn, so that each alert falls to the same node and batch as before."""
        if not self._journal:
            return
        before = self._sensors.counts.flows
        try:
            for events, ended in self._journal.turns():
                if stop.is_set():
                    log.info("stopping in mid-journal, which the next start goes through again")
                    raise Interrupted
                self._score(self._accept(map(Batch.of_event, events)), budgeted=False, replayed=ended)
        except (Interrupted, OutputError):
            raise
        except Exception as error:  # noqa: BLE001 - else what ended the last run would end every later one
            log.error("going on without the rest of the journal, which can't be scored: %r", error)
            self._journal.clear()
        self._away = set(self._sessions)
        if flows := self._sensors.counts.flows - before:
            log.info("went through the %s since the checkpoint again", counted(flows, "flow"))

    def _accept(self, batches: Iterable[Batch]) -> list[tuple[Session, Batch]]:
        taken = []
        for batch in batches:
            if session := self._session(batch):
                session.taken = max(session.taken, batch.number - 1)  # the checkpoint may be gone
                if session.accept(batch):
                    taken.append((session, batch))
        return taken

    def state(self) -> dict[str, Any]:
        return {name: session.state() for name, session in self._sessions.items() if not session.offline}

    def close(self) -> None:
        self.bus.close()
        if self._journal:
            self._journal.close()

    def beat(self) -> None:
        self.bus.publish(protocol.HEARTBEAT_TOPIC, self._heartbeat)

    def serve(self) -> None:
        """Take all that waits on the bus, and answer it."""
        changes = list(self.bus.subscriptions())
        messages = list(self.bus.messages(_MOST_MESSAGES))
        taken: list[tuple[Session, Batch]] = []
        heard: dict[str, Session] = {}
        live: list[bytes] = []
        for frames in messages:
            try:
                batch = Batch.decode(frames)
            except MalformedEvent as error:
                self._sensors.reading.skip(self.bus.name, f"dropped a message, because {error}")
                continue
            if session := self._session(batch):
                heard[session.name] = session
                if session.accept(batch):
                    taken.append((session, batch))
                    live += [] if session.offline else frames[3:]

        if self._journal and live:
            self._journal.add(live)
        self._score(taken, budgeted=True, replayed=False)
        if self._journal and live:
            self._journal.end_turn()
        self._away -= heard.keys()
        if self._away and (heir := next((session for session, _ in taken if not session.offline), None)):
            for node in self._away & self._sessions.keys():
                heir.take_over(self._sessions[node])
            self._away.clear()
        for session in heard.values():
            self.bus.publish(protocol.ANSWERS_TOPIC + session.name, session.answer())

        for subscribed, topic in changes:
            if subscribed and topic == protocol.HEARTBEAT_TOPIC:
                self.beat()
            elif not subscribed and (gone := self._sessions.get(topic.removeprefix(protocol.ANSWERS_TOPIC))):
                self._leave(gone)

    def _score(self, taken: Sequence[tuple[Session, Batch]], budgeted: bool, replayed: bool) -> None:
        turns: dict[str | None, list[tuple[Session, Batch]]] = {}
        for session, batch in taken:
            turns.setdefault(_owner(session), []).append((session, batch))
        for owner, turn in turns.items():
            sensor, (sessions, batches) = self._by_owner[owner], zip(*turn, strict=True)
            parsed = protocol.parse(batches, self._sensors.reading)
            alerts = self._sensors.score(sensor, parsed, budgeted and owner is None, replayed)
            # One node raises each notice: the one whose batch came last.
            sessions[-1].hand_over(alerts + self._sensors.drain(sensor))

    def _session(self, batch: Batch) -> Session | None:
        offline = batch.offline or not self.bus.is_live
        session = self._sessions.pop(batch.session, None) or Session(batch.session, offline)
        if _owner(session) not in self._by_owner:
            if session.offline and len(self._by_owner) >= MOST_OFFLINE_RUNS:
                return None  # unanswered, it waits for its turn
            self._by_owner[_owner(session)] = self._sensors.open(
                self._sensor_name, None if session.offline else self._key
            )
        if not session.heard:
            session.heard = True
            log.info("%s Zeek joined: %s", "an offline" if session.offline else "a live", session.name)
        self._sessions[session.name] = session  # last, so that the first is the longest silent
        if len(self._sessions) > MOST_SESSIONS:
            self._leave(self._sessions.pop(next(iter(self._sessions))))
        if batch.dropped > session.dropped:
            log.warning("Zeek %s dropped %s unscored so far", session.name, counted(batch.dropped, "flow"))
            self._by_owner[_owner(session)].counts.dropped_by_zeek += batch.dropped - session.dropped
            session.dropped = batch.dropped
        return session

    def _leave(self, session: Session) -> None:
        # A live node may only have lost the link. Its numbers are kept, so that no repeat counts twice.
        if session.offline:
            self._sessions.pop(session.name, None)
            sensor = self._by_owner.pop(session.name)
            self._sensors.close(sensor)
            log.info(
                "an offline run ended: %s scored, %d flagged",
                counted(sensor.counts.flows, "flow"),
                sensor.counts.flagged,
            )
        else:
            self._away.add(session.name)


def _owner(session: Session) -> str | None:
    return session.name if session.offline else None
