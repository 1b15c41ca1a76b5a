"""Sorts findings into alerts, leads, and what the allowlist silences."""

from dataclasses import replace

import numpy as np

from nidplug.alerts.alert import ALLOWED, Alert
from nidplug.alerts.allowlist import allowed
from nidplug.alerts.finding import Findings
from nidplug.alerts.incidents import MOST_ENDED_LEADS, Incidents
from nidplug.alerts.policy import Policy
from nidplug.base.stored import Part
from nidplug.counts import Counts
from nidplug.features.clocks import Clock


class Quiet(Incidents):
    """Incidents that interrupt nobody. `updates` gives them all, the ended ones too."""

    def __init__(self, policy: Policy, sensor: str) -> None:
        super().__init__(policy, Counts(), sensor, live=False)
        self._ended: list[Alert] = []

    def add(self, findings: Findings) -> list[Alert]:
        return self._keep(super().add(findings))

    def advance(self, clock: Clock) -> list[Alert]:
        return self._keep(super().advance(clock))

    def _keep(self, ended: list[Alert]) -> list[Alert]:
        self._ended += ended
        del self._ended[:-MOST_ENDED_LEADS]
        return []

    def updates(self, now: float | None = None) -> list[Alert]:
        ended, self._ended = self._ended, []
        return ended + super().updates(now)


class Leads(Quiet):
    def __init__(self, policy: Policy, sensor: str, beside: Incidents) -> None:
        """Those `beside` them may fall short of an alert too."""
        super().__init__(policy, sensor)
        self._beside = beside

    def updates(self, now: float | None = None) -> list[Alert]:
        return super().updates(now) + self._beside.leads()


class Silenced(Quiet):
    def __init__(self, policy: Policy, sensor: str) -> None:
        super().__init__(replace(policy, allowlist=()), sensor)

    def updates(self, now: float | None = None) -> list[Alert]:
        return [replace(state, status=ALLOWED) for state in super().updates(now) + self.leads()]


class Desk:
    """One sensor's listener."""

    def __init__(self, policy: Policy, counts: Counts, sensor: str = "", live: bool = True) -> None:
        self._policy, self.incidents = policy, Incidents(policy, counts, sensor, live)
        self.leads, self.silenced = Leads(policy, sensor, self.incidents), Silenced(policy, sensor)

    def parts(self) -> dict[str, Part]:
        return {"incidents": self.incidents, "leads": self.leads, "silenced": self.silenced}

    def add(self, findings: Findings) -> list[Alert]:
        are_leads, start = findings.are_leads, 0
        if rules := self._policy.allowlist:
            excused = allowed(rules, findings.flows.records, findings.codes, findings.kinds, findings.names)
            self.silenced.add(findings.where(excused))
        is_first_sure = findings.earlier is not None and ~are_leads & (findings.earlier["flows"] > 0)
        for stop in (*np.flatnonzero(is_first_sure).tolist(), len(findings)):
            if len(rows := start + np.flatnonzero(are_leads[start:stop])):
                self.leads.add(findings.take(rows))
            if (start := stop) < len(findings):
                for quiet in (self.leads, self.silenced):
                    quiet.withdraw(findings.take(np.array([stop])))
        return self.incidents.add(findings.where(~are_leads))

    def advance(self, clock: Clock) -> list[Alert]:
        return self.leads.advance(clock) + self.silenced.advance(clock) + self.incidents.advance(clock)
