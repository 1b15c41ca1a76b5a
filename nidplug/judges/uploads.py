"""The judge of uploads: much for that host, to a destination that is rare or new, in one flow or many."""

from collections.abc import Iterable, Mapping

import numpy as np

from nidplug.alerts.classes import EXFILTRATION
from nidplug.alerts.doubts import Doubt, first_of
from nidplug.alerts.finding import VOLUME, Findings, Kind, Measure
from nidplug.base.jit import lean
from nidplug.base.stored import Part
from nidplug.base.table import Index, Table, claim, mix
from nidplug.flows import Records
from nidplug.judges.activity import Activity, strangeness
from nidplug.judges.cases import Cases, Tally, case_of, level_of, score_of
from nidplug.judges.counters import fading
from nidplug.judges.vetting import FTP_DATA_PORT
from nidplug.names.table import CDN, KNOWN, NO_NAME, TRUSTED

_LEAD_BYTES, _ENOUGH_BYTES, _ENOUGH_TO_KNOWN = 5e6, 15e6, 100e6
_LEAST_FLOW_BYTES = 10_000  # less, and it is a request
_ONE_WAY = 4  # calls and speed tests get about as much back
_HALF_LIFE, _USUAL_HALF_LIFE = 12 * 3600.0, 7 * 86400.0
_NEW_SECONDS, _SETTLED_SECONDS = 86400.0, 7 * 86400.0
_UPLOAD = case_of(("last_ts", "f8"), ("sent", "f4"), ("received", "f4"), ("usual", "f4"))
_HOST = np.dtype([("last_ts", "f8"), ("largest", "f4")], align=True)


@lean
def _count(
    tables: tuple[Index, Records, Index, Records],
    seen: tuple[Records, Records],
    tally: Tally,
) -> None:
    (index, cases, host_index, hosts), (records, facts), (rows, slots, fresh, counts) = tables, seen, tally
    for at, row in enumerate(rows):
        flow, fact = records[row], facts[row]
        end = flow["ts"] + flow["duration"]
        place, is_new = claim(host_index, fact["source"])
        host = hosts[place]
        if is_new:
            host["last_ts"], host["largest"] = end, 0
        host["largest"] *= fading(host, end, _USUAL_HALF_LIFE)

        slots[at], is_new = claim(index, mix(fact["source"], fact["destination"]))
        case = cases[slots[at]]
        fresh[at] = is_new or abs(end - case["last_ts"]) > 4 * _HALF_LIFE
        if fresh[at]:
            case["last_ts"], case["sent"], case["received"], case["usual"] = end, 0, 0, host["largest"]
        kept = fading(case, end, _HALF_LIFE)
        case["sent"], case["received"] = case["sent"] * kept, case["received"] * kept
        sent, received = case["sent"] + fact["sent"], case["received"] + fact["received"]
        counts[0, at], counts[1, at], counts[2, at] = sent, received, case["usual"]
        if not flow["interim"]:
            case["sent"], case["received"] = sent, received
            # What is usual grows by steps too small to alert, so one theft doesn't excuse the next.
            if fact["standing"] < KNOWN and sent < max(_ENOUGH_BYTES, 2 * case["usual"]):
                host["largest"] = max(host["largest"], sent * (sent > _ONE_WAY * received))


class Uploads:
    kind = Kind("uploads", EXFILTRATION, "upload", "T1048", conclusive=True, ground=VOLUME)

    def __init__(self) -> None:
        self._cases, self._hosts = Cases(1 << 16, _UPLOAD), Table(1 << 17, _HOST)

    def parts(self) -> Mapping[str, Part]:
        return {"uploads": self._cases, "uploaders": self._hosts}

    def find(self, activity: Activity) -> Iterable[Findings]:
        flows, facts = activity.flows.flows, activity.flows.facts
        wanted = np.maximum(facts["sent"], facts["received"] / 100) >= _LEAST_FLOW_BYTES
        wanted &= (
            facts["from_inside"] & ~facts["to_inside"] & ~facts["is_relayed"] & (facts["standing"] != TRUSTED)
        )
        wanted &= flows.records["src_port"] != FTP_DATA_PORT
        wanted &= ~facts["to_group"]
        if not len((tally := Tally.of(wanted, 3)).rows):
            return ()
        tables = self._cases.index, self._cases.rows, self._hosts.index, self._hosts.rows
        _count(tables, (flows.records, facts), tally)
        (sent, received, usual), own = tally.counts, facts[tally.rows]
        is_upload = sent > _ONE_WAY * received
        is_known = (own["standing"] >= KNOWN) | ((own["standing"] == NO_NAME) & (own["range"] >= CDN))
        is_new = (own["age"] < _NEW_SECONDS) & (own["site_age"] > _SETTLED_SECONDS)
        is_large = is_upload & (sent >= np.where(is_known, _ENOUGH_TO_KNOWN, _ENOUGH_BYTES))
        is_strange = np.where(is_known, own["is_rare"] & is_new, own["is_rare"] | is_new)
        doubts = first_of(
            {
                Doubt.LITTLE_SENT: ~is_large,
                Doubt.WELL_KNOWN: is_known & ~is_strange,
                Doubt.UNANSWERED: ~own["is_tracked"],
                Doubt.COMMON: ~is_strange,
                Doubt.USUAL_FOR_HOST: sent < 2 * usual,
            }
        )
        doubts[(doubts == Doubt.LITTLE_SENT) & is_known & is_upload & (sent >= _ENOUGH_BYTES)] = (
            Doubt.WELL_KNOWN
        )
        activity.notes["upload_doubt"][tally.rows] = doubts * (sent >= _LEAD_BYTES / 5)
        levels = level_of(is_upload & (sent >= np.where(is_known, _ENOUGH_BYTES, _LEAD_BYTES)), doubts == 0)
        evidence = {
            "usual_upload_bytes": Measure(usual.round(), ""),
            "sharing_hosts": Measure(own["hosts"], ""),
        }
        scores = score_of(sent, _ENOUGH_BYTES) * np.where(doubts == 0, 1, strangeness(own))
        return self._cases.report(
            self.kind, activity, activity.flows, tally, levels, scores, evidence, doubts=doubts
        )
