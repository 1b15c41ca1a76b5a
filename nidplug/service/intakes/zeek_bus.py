"""Serves the Zeek processes on one bus."""

import itertools
import logging
from collections.abc import Sequence
from typing import Any

from nidplug.base.text import counted
from nidplug.detector import Detector
from nidplug.link import protocol
from nidplug.link.broker import MalformedEvent
from nidplug.link.bus import Bus
from nidplug.link.protocol import Batch, Session
from nidplug.service.pipeline import Pipeline
from nidplug.service.state.journal import Journal

log = logging.getLogger(__name__)

MOST_OFFLINE_RUNS = 8
MOST_SESSIONS = 4096
_MOST_MESSAGES = 256  # in one turn; above what Zeek keeps in flight, so its repeats never pile up


class Sensors:
    """A live sensor's workers share one context. Each run of `zeek -r` has its own."""

    def __init__(self, name: str, bus: Bus, pipeline: Pipeline, engine_id: str) -> None:
        self.bus, self.name = bus, name
        self._pipeline, self._heartbeat = pipeline, protocol.heartbeat(engine_id)
        saved = pipeline.checkpoint.positions.get(self.name, {})
        self._sessions = {node: Session(node, False, **state) for node, state in saved.items()}
        self.detectors: dict[str | None, Detector] = {}
        """By offline session; under None, the live sensor's."""
        self._journal = pipeline.checkpoint.journal(self.name) if bus.is_live else None
        if self._journal:
            try:
                self._replay(self._journal)
            except Exception as error:  # noqa: BLE001 - else what ended the last run would end every later one
                log.error("going on without the rest of the journal, which can't be scored: %r", error)
                self._journal.clear()
        self._away = set(self._sessions)

    def _replay(self, journal: Journal) -> None:
        """Turn by turn, so that each alert falls to the same node and batch as before."""
        before = self._pipeline.flows
        for events, ended in journal.turns():
            taken = []
            for batch in map(Batch.of_event, events):
                if session := self._session(batch):
                    session.taken = max(session.taken, batch.number - 1)  # the checkpoint may be gone
                    taken += [(session, batch)] * session.accept(batch)
            self._score(taken, hurried=False, again=ended)
        if flows := self._pipeline.flows - before:
            log.info("went through the %s since the checkpoint again", counted(flows, "flow"))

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
                self._pipeline.reading.skip(self.bus.name, f"dropped a message, because {error}")
                continue
            if session := self._session(batch):
                heard[session.name] = session
                if session.accept(batch):
                    taken.append((session, batch))
                    live += [] if session.offline else frames[3:]

        if self._journal and live:
            self._journal.add(live)
        self._score(taken, hurried=True, again=False)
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

    def _score(self, taken: Sequence[tuple[Session, Batch]], hurried: bool, again: bool) -> None:
        pipeline = self._pipeline
        for (owner, _), run in itertools.groupby(taken, lambda entry: (_owner(entry[0]), entry[1].columns)):
            sessions, batches = zip(*run, strict=True)
            flows = protocol.parse(batches, pipeline.reading)
            # One node raises each notice: the one whose batch came last.
            sessions[-1].hand_over(
                pipeline.score(self.detectors[owner], flows, hurried and owner is None, again)
            )

    def _session(self, batch: Batch) -> Session | None:
        offline = batch.offline or not self.bus.is_live
        session = self._sessions.pop(batch.session, None) or Session(batch.session, offline)
        if _owner(session) not in self.detectors:
            if session.offline and len(self.detectors) >= MOST_OFFLINE_RUNS:
                return None  # unanswered, it waits for its turn
            self.detectors[_owner(session)] = self._pipeline.detector(None if session.offline else self.name)
        if not session.heard:
            session.heard = True
            log.info("%s Zeek joined: %s", "an offline" if session.offline else "a live", session.name)
        self._sessions[session.name] = session  # last, so that the first is the longest silent
        if len(self._sessions) > MOST_SESSIONS:
            self._leave(self._sessions.pop(next(iter(self._sessions))))
        if batch.dropped > session.dropped:
            log.warning("Zeek %s dropped %s unscored so far", session.name, counted(batch.dropped, "flow"))
            self._pipeline.vitals.dropped_by_zeek += batch.dropped - session.dropped
            session.dropped = batch.dropped
        return session

    def _leave(self, session: Session) -> None:
        # A live node may only have lost the link. Its numbers are kept, so that no repeat counts twice.
        if session.offline:
            self._sessions.pop(session.name, None)
            detector = self.detectors.pop(session.name)
            self._pipeline.report(detector.incidents.updates())
            log.info(
                "an offline run ended: %s scored, %d flagged",
                counted(detector.flows, "flow"),
                detector.flagged,
            )
        else:
            self._away.add(session.name)


def _owner(session: Session) -> str | None:
    return session.name if session.offline else None
