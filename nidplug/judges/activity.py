"""What the judges of quiet attacks are shown: flows and events, each with what the site knows of it."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nidplug.alerts.classes import number_of
from nidplug.alerts.finding import Findings
from nidplug.base.padded import Padded
from nidplug.flows import Flows, Records
from nidplug.names.table import CDN, NO_NAME

FACT = np.dtype(
    [
        # Keys. A destination is a registrable domain, or else an address.
        *((name, "i8") for name in ("source", "server", "destination", "conversation")),
        *((name, "f4") for name in ("sent", "received")),  # payload
        ("age", "f4"),  # seconds since any inside host first went to the destination
        ("site_age", "f4"),  # seconds since the site's first flow
        ("hosts", "i4"),  # inside hosts that have gone there
        ("site_hosts", "i4"),
        ("visits", "i4"),  # connections that have been made there
        ("port", "u2"),  # through a proxy, the one asked for
        ("standing", "u1"),  # of its name; NO_NAME if that is `unvouched`
        ("range", "u1"),  # of its address
        ("from_inside", "?"),
        ("to_inside", "?"),  # a proxy or resolver doesn't count: it leads out
        ("to_group", "?"),
        ("failed", "?"),
        ("half_seen", "?"),
        ("is_tracked", "?"),  # from inside, to one host, and answered or tried before. Else the counts are 0
        ("is_rare", "?"),  # few of the site's hosts go there
        ("is_relayed", "?"),  # a proxy or resolver that speaks for a client who is seen too
        ("is_direct", "?"),  # to an address that no lookup gave, by a host whose others do come from lookups
        ("unvouched", "?"),  # and yet under a well-known name, which may be forged
        ("unchecked", "?"),  # a popular name that no lookup backs, of a host whose lookups aren't seen
    ],
    align=True,
)
NOTE = np.dtype(
    [("belief", "f4"), *((name, "u1") for name in ("flow_doubt", "beacon_doubt", "upload_doubt"))], align=True
)
"""What the judges made of a flow: the beacon model's running score, and why each held back. 0 where there is none."""


def strangeness(facts: Records) -> NDArray[np.float32]:
    """Ranks leads by their destination: 1 for a rare one with an unknown name, and less the better it is known."""
    by_name = np.array([0.8, 0.3, 1.0, 0.45, 0.2, 0.0], np.float32)[facts["standing"]]
    by_name[facts["unchecked"]] = 0.7
    is_service = (facts["standing"] == NO_NAME) & (facts["range"] >= CDN)
    less = (
        np.where(is_service, 0.4, 1)
        * np.where(facts["is_rare"] | facts["unchecked"], 1, 0.5)
        * np.where(facts["to_inside"], 0.8, 1)
    )
    return np.asarray(np.where(facts["is_direct"], np.maximum(by_name, 0.9), by_name) * less, np.float32)


@dataclass(frozen=True)
class Seen:
    """Flows, or events in the form of flows."""

    flows: Flows
    facts: Records
    names: Padded
    """Of the destinations; for a lookup, its registrable domain. They are 0 wide where there are none."""
    places: NDArray[np.intp]
    """Of each, among the flows and events together."""


class Activity(NamedTuple):
    flows: Seen
    events: Seen
    told: Records
    """The EVENT of each of the events."""
    asked: Records
    """The NAME of each event's whole name."""
    called: NDArray[np.int8]
    """By place: the number of the class that an earlier judge has called it, or 0. See `classes.number_of`."""
    notes: Records
    """A NOTE for each of the flows."""

    def note(self, findings: Findings) -> None:
        if findings.places is not None:
            numbers = np.array([0 if kind.is_lead else number_of(kind.label) for kind in findings.kinds])
            sure = np.flatnonzero(numbers[findings.codes])
            self.called[findings.places[sure]] = numbers[findings.codes[sure]]
