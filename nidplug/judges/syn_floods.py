"""The judge of SYN floods from one port, which a sensor logs as a few flows of thousands of packets."""

from collections.abc import Iterable, Mapping

from nidplug.alerts.classes import FLOOD
from nidplug.alerts.finding import Findings, Kind, Measure
from nidplug.base.jit import lean
from nidplug.base.stored import Part
from nidplug.base.table import Index, claim, mix
from nidplug.flows import STATES, TCP, Records
from nidplug.judges.activity import Activity
from nidplug.judges.cases import Cases, Tally, case_of, level_of, score_of

_LEAST_PACKETS, _LEAST_RATE = 500, 100.0  # in a flow, and a second. A client tries about six times
_LONG_SECONDS = 30.0  # Zeek gives an attempt up after five, but Suricata logs all of it as one flow
_FORGET_SECONDS = 600.0
_UNANSWERED = STATES.index("S0")
_ATTEMPT = case_of(("last_ts", "f8"), ("flows", "f4"))


@lean
def _count(index: Index, cases: Records, records: Records, facts: Records, tally: Tally) -> None:
    for at, row in enumerate(tally.rows):
        flow = records[row]
        tally.slots[at], is_new = claim(index, mix(facts[row]["conversation"], flow["src_port"]))
        case = cases[tally.slots[at]]
        tally.fresh[at] = is_new or abs(flow["ts"] - case["last_ts"]) > _FORGET_SECONDS
        case["flows"], case["last_ts"] = 1 if tally.fresh[at] else case["flows"] + 1, flow["ts"]
        tally.counts[0, at] = case["flows"]


class SynFloods:
    kind = Kind("floods", FLOOD, "flood", "T1498", conclusive=True)

    def __init__(self) -> None:
        self._cases = Cases(1 << 12, _ATTEMPT)

    def parts(self) -> Mapping[str, Part]:
        return {"syn floods": self._cases}

    def find(self, activity: Activity) -> Iterable[Findings]:
        records, facts = activity.flows.flows.records, activity.flows.facts
        wanted = records["orig_pkts"] >= _LEAST_PACKETS
        if wanted.any():
            wanted &= (records["proto"] == TCP) & (records["state"] == _UNANSWERED) & ~records["interim"]
            wanted &= (facts["sent"] == 0) & (records["orig_pkts"] >= _LEAST_RATE * records["duration"])
        if not len((tally := Tally.of(wanted, 1)).rows):
            return ()
        _count(self._cases.index, self._cases.rows, records, facts, tally)
        # One such flow may be a download's acknowledgements on a one-sided tap, but that starts only once.
        flows, packets = tally.counts[0], records["orig_pkts"][tally.rows]
        is_long = records["duration"][tally.rows] >= _LONG_SECONDS
        evidence = {"syns_a_flow": Measure(packets, "{:,.0f} SYNs in one flow")}
        levels, scores = level_of(flows > 0, (flows > 1) | is_long), score_of(flows + is_long, 2)
        return self._cases.report(self.kind, activity, activity.flows, tally, levels, scores, evidence)
