"""Rolls flagged flows up into incidents: one for each behaviour and host."""

import hashlib
import mmap

import numpy as np
from numpy.typing import NDArray

from nidplug.alerts.alert import Alert, Sample
from nidplug.alerts.allowlist import allowed
from nidplug.alerts.classes import class_named
from nidplug.alerts.community_id import community_id
from nidplug.alerts.majority import Majority
from nidplug.alerts.reasons import PEAKS, reasons
from nidplug.alerts.site import Site
from nidplug.base.addresses import from_pair
from nidplug.base.arrays import string_buffers
from nidplug.base.jit import kernel
from nidplug.base.slots import Slots, digest
from nidplug.features.stream import NAMES, ROW, Features
from nidplug.flows import FLOW, MAX_UID_BYTES, PROTOCOLS, TCP, UDP, Flows, Records
from nidplug.judges.scorer import Scorer, Verdicts

CAPACITY = 1 << 14
MOST_UIDS = 20
QUIET_SECONDS = 3600.0
"""An incident is over after this long without a flagged flow. Zeek suppresses a notice for as long."""

_LONG_SECONDS, _MANY_PACKETS = 1500.0, 1e5  # one flagged connection of either size is evidence enough
_PEAK_ROWS = tuple(ROW[name] for name in PEAKS)
_FLAGGED = np.dtype(
    [
        *(("row", "i4"), ("slot", "i4"), ("score", "f4"), ("sent", "f4"), ("label", "i2"), ("least", "i2")),
        *(("fresh", "?"), ("failed", "?"), ("by_victim", "?"), ("from_inside", "?"), ("within", "?")),
    ],
    align=True,
)
_INCIDENT = np.dtype(
    [
        *(("first", FLOW), ("first_ts", "f8"), ("last_ts", "f8"), ("sent", "f8"), ("score_sum", "f8")),
        *(("flows", "i8"), ("failed", "i8"), ("reported", "?"), ("label", "i2")),
        *(
            (name, "?")
            for name in ("by_victim", "within", "from_inside", "many_src", "many_dst", "many_ports")
        ),
        *(("many_protos", "?"), ("peaks", "f4", len(PEAKS)), ("features", "f4", len(NAMES))),
        *(
            ("changed", "?"),
            ("uid_bytes", "u1", MOST_UIDS),
            ("uid_open", "u1", MOST_UIDS),
            ("uid_sent", "f4", MOST_UIDS),
        ),
        ("uids", "u1", (MOST_UIDS, MAX_UID_BYTES)),
    ],
    align=True,
)


@kernel
def _place_of(incident: Records, uid: NDArray[np.uint8]) -> int:
    """The place of an open connection among the incident's uids, or else the next place."""
    for place in range(min(int(incident["flows"]), MOST_UIDS)):
        if incident["uid_open"][place] and np.array_equal(
            incident["uids"][place, : incident["uid_bytes"][place]], uid
        ):
            return place
    return int(incident["flows"])


@kernel
def _accumulate(
    table: Records,
    flagged: Records,
    records: Records,
    values: NDArray[np.float32],
    uid_offsets: NDArray[np.int32],
    uid_text: NDArray[np.uint8],
    out: Records,
) -> tuple[int, int]:
    """Count flagged flows in until `out` is full of incidents to report. Returns how many of each."""
    made = 0
    for taken, flag in enumerate(flagged):
        if made + 2 > len(out):
            return taken, made
        row, slot = flag["row"], flag["slot"]
        flow = records[row]
        incident, end = table[slot], flow["ts"] + flow["duration"]
        # Flows arrive up to an hour late, so only a far longer step back is a new start.
        quiet = end - incident["last_ts"] > QUIET_SECONDS or incident["first_ts"] - end > 6 * QUIET_SECONDS
        if flag["fresh"] or quiet:
            if incident["reported"] and incident["changed"]:
                out[made] = table[slot]
                made += 1
            incident["first"], incident["first_ts"], incident["last_ts"] = flow, flow["ts"], end
            incident["flows"] = incident["failed"] = 0
            incident["sent"] = incident["score_sum"] = 0
            incident["label"] = flag["label"]
            incident["many_src"] = incident["many_dst"] = incident["many_ports"] = False
            incident["many_protos"] = incident["from_inside"] = incident["reported"] = False
            incident["by_victim"], incident["within"] = flag["by_victim"], flag["within"]
            incident["peaks"][:] = 0

        first, count = incident["first"], incident["flows"]
        uid = uid_text[uid_offsets[row] : uid_offsets[row + 1]][:MAX_UID_BYTES]
        place = _place_of(incident, uid) if flow["duration"] else count
        if place == count:
            incident["flows"] += 1
            incident["failed"] += flag["failed"]
            incident["score_sum"] += flag["score"]
        else:  # another look at an open connection
            incident["sent"] -= incident["uid_sent"][place]
        if place < MOST_UIDS:
            incident["uid_bytes"][place], incident["uid_sent"][place] = len(uid), flag["sent"]
            incident["uid_open"][place] = flow["interim"]
            for at, byte in enumerate(uid):
                incident["uids"][place, at] = byte
        incident["sent"] += flag["sent"]
        incident["first_ts"] = min(incident["first_ts"], flow["ts"])
        incident["last_ts"] = max(incident["last_ts"], end)
        incident["from_inside"] |= flag["from_inside"]
        incident["many_src"] |= flow["src"][0] != first["src"][0] or flow["src"][1] != first["src"][1]
        incident["many_dst"] |= flow["dst"][0] != first["dst"][0] or flow["dst"][1] != first["dst"][1]
        incident["many_ports"] |= flow["dst_port"] != first["dst_port"]
        incident["many_protos"] |= flow["proto"] != first["proto"]
        for at, feature in enumerate(_PEAK_ROWS):
            incident["peaks"][at] = max(incident["peaks"][at], values[feature, row])
        if not incident["reported"] or count & (count - 1) == 0:  # ever more rarely, since floods are long
            for feature in range(len(values)):
                incident["features"][feature] = values[feature, row]
        incident["changed"] = True
        telling = not flag["within"] and (
            flow["duration"] >= _LONG_SECONDS or flow["orig_pkts"] >= _MANY_PACKETS
        )
        if not incident["reported"] and (incident["flows"] >= flag["least"] or telling):
            out[made] = table[slot]
            made += 1
            incident["reported"], incident["changed"] = True, False
    return len(flagged), made


class Incidents:
    """Any cut of a stream into batches opens the same incidents, at the same flows."""

    def __init__(self, scorer: Scorer, site: Site, capacity: int = CAPACITY) -> None:
        self.slots = Slots(capacity)
        self.kept_inside = self.allowed = 0
        """Flagged flows that raised no alert: uploads to and knocks on the site's hosts, and allowlisted ones."""
        self._site, self._majority = site, Majority()
        # Few slots are ever used, and with numpy's huge pages each would cost 2 MB.
        self._table = np.frombuffer(mmap.mmap(-1, capacity * _INCIDENT.itemsize, mmap.MAP_PRIVATE), _INCIDENT)
        self._touched = np.zeros(capacity, np.bool_)
        self._out = np.zeros(64, _INCIDENT)
        self.labels: list[str] = []
        self.adopt(scorer)

    def adopt(self, scorer: Scorer) -> None:
        """Labels are only ever added, so open incidents keep theirs when the model changes."""
        self._scorer = scorer
        self.labels = list(dict.fromkeys([*self.labels, *scorer.model.classes]))
        self._label_of = np.array([self.labels.index(name) for name in scorer.model.classes])
        kinds = [class_named(label) for label in self.labels]
        self._least = np.array([kind.least_flows for kind in kinds])
        self._least_within = np.array([kind.least_flows_within for kind in kinds])
        self._about_victim = np.array([kind.about_victim for kind in kinds])
        self._leaves_site = np.array([kind.leaves_site for kind in kinds])

    def tables(self) -> dict[str, Records]:
        votes = {f"majority.{name}": table for name, table in self._majority.tables().items()}
        return self.slots.tables() | votes | {"entries": self._table}

    def restore_labels(self, labels: list[str]) -> None:
        """The labels that restored tables refer to."""
        self.labels = labels
        self.adopt(self._scorer)

    def add(self, flows: Flows, features: Features, verdicts: Verdicts) -> list[Alert]:
        if not verdicts.classes.any():
            return []
        flagged = self._flag(flows.records, features, verdicts)
        alerts: list[Alert] = []
        while len(flagged):
            taken, made = _accumulate(
                self._table, flagged, flows.records, features.values, *string_buffers(flows.uids), self._out
            )
            alerts += map(self._alert, self._out[:made])
            flagged = flagged[taken:]
        return alerts

    def updates(self) -> list[Alert]:
        """The present state of each alert whose incident has grown since it was last reported."""
        alerts = []
        for slot in np.flatnonzero(self._touched):
            incident = self._table[slot]
            if incident["reported"] and incident["changed"]:
                alerts.append(self._alert(incident))
                incident["changed"] = False
        self._touched[:] = False
        return alerts

    def _flag(self, records: Records, features: Features, verdicts: Verdicts) -> Records:
        rows = np.flatnonzero(verdicts.classes)
        flows = records.take(rows)  # many times quicker than indexing, for records
        labels = self._majority.steadied(flows, self._label_of[verdicts.classes[rows]])
        if self._site.allowlist:
            wanted = ~allowed(self._site.allowlist, flows, labels, self.labels)
            self.allowed += len(rows) - int(wanted.sum())
            rows, flows, labels = rows[wanted], flows.compress(wanted), labels[wanted]
        within = self._site.inside(flows["dst"], flows["local_resp"]) & self._leaves_site[labels]
        from_inside = self._site.inside(flows["src"], flows["local_orig"])
        least = np.where(within, self._least_within[labels] * from_inside, self._least[labels])
        self.kept_inside += int((least == 0).sum())
        kept = least > 0
        rows, labels, least = rows[kept], labels[kept], least[kept]
        from_inside, within = from_inside[kept], within[kept]
        flows = flows.compress(kept)

        flagged = np.empty(len(rows), _FLAGGED)
        flagged["row"], flagged["score"] = rows, verdicts.scores[rows]
        flagged["label"], flagged["least"], flagged["within"] = labels, least, within
        flagged["failed"], flagged["sent"] = features.failed[rows], features["orig_payload"][rows]
        flagged["from_inside"] = from_inside
        # The internet's attacks on one host are one alert about it; a sweep of many is about the sweeper.
        focused = features["pair_recent"][rows] * 2 > features["source_recent"][rows]
        flagged["by_victim"] = by_victim = (
            self._about_victim[labels] | within | (focused & ~from_inside & ~self._leaves_site[labels])
        )
        host = np.where(by_victim[:, None], flows["dst"], flows["src"])
        flagged["slot"], flagged["fresh"] = self.slots.claim(
            digest(labels * 4 + within * 2 + by_victim, *host.T)
        )
        self._touched[flagged["slot"]] = True
        return flagged

    def _alert(self, incident: Records) -> Alert:
        first, label, flows = incident["first"], self.labels[incident["label"]], int(incident["flows"])
        src, dst, proto = from_pair(first["src"]), from_pair(first["dst"]), int(first["proto"])
        uids = tuple(
            uid[:size].tobytes().decode(errors="replace")
            for uid, size in zip(incident["uids"][:flows], incident["uid_bytes"], strict=False)
        )
        name = PROTOCOLS.get(proto, "unknown_transport")
        sample = Sample(uids[0], str(src), int(first["src_port"]), str(dst), int(first["dst_port"]), name)
        host = sample.dst if incident["by_victim"] else sample.src
        # Not from the uid, which Zeek draws afresh each time it reads a capture.
        identity = f"{label} {host} {src} {sample.src_port} {dst} {sample.dst_port} {first['ts']:.6f}"
        first_ts, last_ts = round(float(incident["first_ts"]), 6), round(float(incident["last_ts"]), 6)
        seen = dict(zip(NAMES, incident["features"].tolist(), strict=True))
        seen |= zip(PEAKS, incident["peaks"].tolist(), strict=True)
        seen |= {
            "flows": flows,
            "seconds": last_ts - first_ts,
            "failed": incident["failed"],
            "sent": incident["sent"],
        }
        seen |= {name: incident[name] for name in ("many_src", "many_dst", "many_ports")}
        kind = class_named(label)
        severity = kind.inside_severity if incident["from_inside"] else kind.outside_severity
        role = "within the site to" if incident["within"] else "against" if incident["by_victim"] else "from"
        return Alert(
            id=hashlib.sha256(identity.encode()).hexdigest()[:16],
            first_ts=first_ts,
            last_ts=last_ts,
            label=label,
            score=round(float(incident["score_sum"]) / flows, 3),
            severity="low" if incident["within"] else severity,
            src=None if incident["many_src"] else sample.src,
            dst=None if incident["many_dst"] else sample.dst,
            dst_port=None if incident["many_ports"] or proto not in (TCP, UDP) else sample.dst_port,
            proto=None if incident["many_protos"] else name,
            flows=flows,
            uids=uids,
            community_id=community_id(src, sample.src_port, dst, sample.dst_port, proto),
            reasons=reasons(self._scorer, incident["features"], seen),
            technique=kind.technique,
            model=self._scorer.model.name,
            sample=sample,
            subject=f"{role} {host}",
            is_new=not incident["reported"],
        )
