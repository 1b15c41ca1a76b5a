"""Opens the incidents of version 1, which kept one row for each: its first flow, its totals and a few peaks."""

import numpy as np

from nidplug.alerts.classes import EXFILTRATION
from nidplug.alerts.counting import MOST_EVENTS, count_findings
from nidplug.alerts.entries import entries_of
from nidplug.alerts.finding import NEVER, Kind
from nidplug.alerts.ledger import SPARE_WORDS, TOLD, Ledger
from nidplug.alerts.news import note_news
from nidplug.alerts.policy import AGAINST, FROM, RULING, WITHIN, Kinds, incident_keys
from nidplug.alerts.votes import Votes
from nidplug.base import lists
from nidplug.base.arrays import string_buffers, strings
from nidplug.base.slots import digest
from nidplug.base.stored import Rows, Stored
from nidplug.flows import FLOW, Record, Records

_PEAK_OF = {"ports": 0, "hosts": 1, "sources": 2}
_MANY = {"ports": "many_ports", "hosts": "many_dst", "sources": "many_src"}
_JUDGE = "glt"  # which model it was wasn't kept; the next finding says


def _votes(stored: Stored, kinds: Kinds) -> Votes:
    votes = Votes()
    places, old = stored.tables["majority.votes"]
    rows = np.zeros(len(old), votes.tables()["votes"].dtype)
    rows["kind"], rows["lead"], rows["flows"] = old[:, 0], old[:, 1], old[:, 1]
    # When each was last cast wasn't kept.
    rows["last_ts"] = stored.tables["entries"].values["last_ts"].max(initial=0)
    tables = {f"votes.{name}": stored.tables[f"majority.{name}"] for name in ("index", "tick")}
    # Uploads no longer vote. With no lead, the next finding takes the conversation.
    uploads = kinds.columns["note"][rows["kind"]] == EXFILTRATION
    rows["lead"][uploads] = rows["flows"][uploads] = 0
    Stored(stored.version, tables | {"votes": Rows(places, rows)}, {}).fill(votes.tables())
    return votes


def _count_first(ledger: Ledger, ruling: Records, flows: Records, sent: float, uid: str) -> None:
    """Counts one flow in, as a finding that opens no alert."""
    entry = entries_of(flows, np.zeros(1, np.float32))
    owners, events = np.empty(1, np.int64), np.empty(MOST_EVENTS, np.int64)
    entry["sent"], entry["is_enough"] = sent, False
    texts = string_buffers(strings([uid])), string_buffers(strings([]))
    findings = ruling, entry, flows
    while not count_findings(ledger.for_kernel, findings, *texts, 0, 1 << 62, False, owners, events)[0]:
        ledger.pack()


def _add(ledger: Ledger, kinds: Kinds, old: Record) -> None:
    flows, ruling, columns = np.zeros(1, FLOW), np.zeros(1, RULING), kinds.columns
    for name in old["first"].dtype.names:
        flows[name] = old["first"][name]
    kind, count = int(old["label"]), int(old["flows"])
    ruling["role"] = WITHIN if old["within"] else AGAINST if old["by_victim"] else FROM
    ruling["key"] = incident_keys(columns["label"][[kind]], ruling["role"], flows)
    ruling["kind"], ruling["least"] = kind, NEVER
    ruling["spreads"], ruling["lasts"] = columns["spreads"][kind], columns["lasts"][kind]
    if not old["within"]:
        ruling["severity"] = columns["inside_severity" if old["from_inside"] else "outside_severity"][kind]
    # Its uids go in as looks at the first flow, so that a connection which was open is known when it ends.
    for uid, size, is_open, sent in zip(
        old["uids"][:count], old["uid_bytes"], old["uid_open"], old["uid_sent"], strict=False
    ):
        flows["interim"] = is_open
        _count_first(ledger, ruling, flows, sent, uid[:size].tobytes().decode(errors="replace"))

    if ledger.arena[lists.END] + SPARE_WORDS > len(ledger.arena):
        ledger.pack()
    incident = ledger.rows[-1]
    peer = ledger.peers[incident["first_peer"]]
    is_one_peer = not old["many_dst"] and (incident["spreads"] or not old["many_ports"])
    peer["flows"] = peer["weight"] = count if is_one_peer else 1
    peer["port_lead"] = 0 if old["many_ports"] and incident["spreads"] else peer["flows"]
    peer["starts"][lists.USED] = peer["gaps"][lists.USED] = peer["sizes"][lists.USED] = 0  # they weren't kept
    peer["first_ts"], peer["last_ts"] = old["first_ts"], old["last_ts"]
    if old["reported"]:
        peer["notice"] = TOLD
    for name in ("to_login", "unidentified", "to_odd_port"):  # as the first flow was
        incident[name] = count if incident[name] else 0
    for name in ("first_ts", "last_ts", "sent", "score_sum", "flows", "failed", "many_protos", "changed"):
        incident[name] = old[name]
    # Of its ports and hosts, only an estimate of their number was kept. Stand-ins carry that on.
    for name, peak in _PEAK_OF.items():
        if old[_MANY[name]]:
            estimate = min(max(round(old["peaks"][peak]), 2), count)
            for stand_in in digest(np.arange(1, estimate) + (1 << 32)).tolist():
                lists.add_distinct(ledger.arena, incident[name], stand_in)
    note_news(incident)
    incident["alerted"] = incident["told"] = old["reported"]
    incident["has_news"], incident["any_segment"] = old["changed"], True


def from_version_1(stored: Stored) -> tuple[Ledger, Votes, Kinds]:
    kinds = Kinds([Kind.usual(_JUDGE, label) for label in stored.notes["labels"]])
    ledger = Ledger()
    for old in stored.tables["entries"].values:
        if old["flows"]:
            _add(ledger, kinds, old)
    return ledger, _votes(stored, kinds), kinds
