"""The judge of long connections to the outside. Alone, one is only ever a lead."""

from collections.abc import Iterable, Mapping

import numpy as np

from nidplug.alerts.classes import CONTROL
from nidplug.alerts.doubts import Doubt
from nidplug.alerts.finding import Findings, Kind, Measure
from nidplug.base.padded import unpadded
from nidplug.base.stored import Part
from nidplug.judges.activity import Activity, strangeness
from nidplug.names.table import TRUSTED

_LONG_SECONDS = 3 * 3600.0


class Sessions:
    kind = Kind("sessions", CONTROL, "long_connection", "T1071", conclusive=True, is_lead=True)

    def parts(self) -> Mapping[str, Part]:
        return {}

    def find(self, activity: Activity) -> Iterable[Findings]:
        seen = activity.flows
        rows = np.flatnonzero(seen.flows.records["duration"] >= _LONG_SECONDS)
        facts = seen.facts[rows]
        is_out = facts["is_tracked"] & ~facts["to_inside"] & ~facts["failed"] & ~facts["is_relayed"]
        if not len(rows := rows[is_out & (facts["standing"] != TRUSTED)]):
            return ()
        facts = seen.facts[rows]
        return [
            Findings.of(
                self.kind,
                seen.flows.bare.take(rows),
                0.5 * strangeness(facts),
                names=unpadded(seen.names[rows]),
                evidence={"sharing_hosts": Measure(facts["hosts"], "")},
                places=seen.places[rows],
                outward=np.ones(len(rows), np.bool_),
                doubts=np.full(len(rows), Doubt.ONLY_LONG, np.uint8),
                conversations=facts["conversation"],
            )
        ]
