"""A sensor as the engine sees it: a detector with its judges, and the incidents that their findings make."""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

from nidplug.alerts.alert import Alert
from nidplug.alerts.desk import Desk
from nidplug.alerts.finding import Findings, Listener
from nidplug.alerts.packed import Packed
from nidplug.alerts.policy import Policy
from nidplug.base.memory import give_back
from nidplug.base.stored import Part
from nidplug.counts import Counts
from nidplug.detector import Detector, Step
from nidplug.features.clocks import Clock
from nidplug.flows import Flows
from nidplug.judges.beacons import Beacons
from nidplug.judges.dns import GeneratedNames, Tunnels
from nidplug.judges.floods import SpreadFloods
from nidplug.judges.icmp import IcmpTunnels
from nidplug.judges.judge import Judge
from nidplug.judges.logins import Guessing, Spraying
from nidplug.judges.scorer import Scorer
from nidplug.judges.sessions import Sessions
from nidplug.judges.site import Site
from nidplug.judges.syn_floods import SynFloods
from nidplug.judges.uploads import Uploads
from nidplug.judges.web import WebScans
from nidplug.names.table import Names

_MOST_IDS = 100_000


def new_detector(
    scorer: Scorer,
    policy: Policy,
    listener: Listener | None = None,
    counts: Counts | None = None,
    judges: Sequence[Judge] = (),
) -> Detector:
    """With every judge, and then `judges`. Where two speak of one flow, the later stands."""
    names = Names(policy.known_names)
    of_control = Tunnels(), GeneratedNames(names), IcmpTunnels(), Beacons(scorer.beats)
    usual = (
        *of_control,
        WebScans(),
        Spraying(),
        Guessing(),
        Uploads(),
        SpreadFloods(),
        SynFloods(),
        Sessions(),
    )
    return Detector(
        scorer, Site(names, policy.inside), listener, counts, (*usual, *judges), policy.most_scale
    )


def flow_detector(scorer: Scorer, policy: Policy) -> Detector:
    """For verdicts alone."""
    return Detector(scorer, Site(Names(policy.known_names), policy.inside), most_scale=policy.most_scale)


class _Packer:
    """Takes a listener's alerts as they come, so that the detector gathers none."""

    def __init__(self, listener: Listener, states: Packed) -> None:
        self._listener, self._states = listener, states

    def add(self, findings: Findings) -> list[Alert]:
        self._states.extend(self._listener.add(findings))
        return []

    def advance(self, clock: Clock) -> list[Alert]:
        self._states.extend(self._listener.advance(clock))
        return []


class Sensor:
    def __init__(
        self, scorer: Scorer, policy: Policy, name: str = "", live: bool = True, judges: Sequence[Judge] = ()
    ) -> None:
        """Unless `live`, alerts come only in their last states."""
        self.name, self.counts = name, Counts()
        self._desk = desk = Desk(policy, self.counts, name, live)
        self.incidents, self.leads, self.silenced = desk.incidents, desk.leads, desk.silenced
        self.detector = new_detector(scorer, policy, desk, self.counts, judges)

    def parts(self) -> dict[str, Part]:
        return self.detector.parts() | self._desk.parts()

    def score_all(
        self, batches: Iterable[Flows], on_step: Callable[[Step], object] = lambda _: None
    ) -> list[Alert]:
        """The last state of each incident that these flows open or add to."""
        return list(self.score_packed(batches, on_step))

    def score_packed(
        self, batches: Iterable[Flows], on_step: Callable[[Step], object], is_last: bool = False
    ) -> Packed:
        """The same, in far less memory. After the last flows the detector goes, to make room for the alerts."""
        listener, states = self.detector.listener, Packed()
        assert listener
        self.detector.listener = _Packer(listener, states)
        try:
            self.detector.run(batches, on_step, threaded=True)
            self.detector.drain()
        finally:
            self.detector.listener = listener
        if is_last:
            del self.detector
            give_back()
        states.extend(self.incidents.last_states())
        return states.latest()


class DistinctIds:
    """An id comes from a flow alone. Where two sensors log the very same flow, the second's alert gets another."""

    def __init__(self) -> None:
        self._owners: dict[tuple[str, int], str] = {}

    def __call__(self, alerts: Iterable[Alert], sensor: str) -> list[Alert]:
        return list(self.each(alerts, sensor))

    def each(self, alerts: Iterable[Alert], sensor: str) -> Iterator[Alert]:
        if len(self._owners) > _MOST_IDS:
            self._owners = dict(list(self._owners.items())[_MOST_IDS // 2 :])
        return (self._distinct(alert, sensor) for alert in alerts)

    def _distinct(self, alert: Alert, sensor: str) -> Alert:
        key = alert.id, alert.status
        owner = self._owners[key] = self._owners.pop(key, sensor)  # last, as the latest used
        if owner == sensor:
            return alert
        return replace(alert, id=hashlib.sha256(ascii([alert.id, sensor]).encode()).hexdigest()[:16])
