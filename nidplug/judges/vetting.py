"""Asks of each flagged flow the evidence that defines its class. Odd is not bad: every network polls and retries."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nidplug.alerts.classes import BRUTE_FORCE, CONTROL, EXFILTRATION, FLOOD, SCAN
from nidplug.alerts.doubts import Doubt
from nidplug.alerts.finding import NEVER
from nidplug.base.jit import lean
from nidplug.base.stored import Part
from nidplug.base.table import Index, Table, claim, mix
from nidplug.features.context import FORGET_SECONDS
from nidplug.features.stream import ROW, Features
from nidplug.flows import BY_LOOKUP, OTHER_SERVICE, STATES, Records
from nidplug.judges.activity import Seen
from nidplug.judges.bounces import Bounces
from nidplug.judges.counters import fading
from nidplug.names.table import CDN, HOSTING, KNOWN, NO_NAME, SERVICE, TRUSTED

Mask = NDArray[np.bool_]
_INTERACTIVE_PORTS = np.isin(np.arange(1 << 16), (21, 22, 23, 3389, 5900))
_WITHOUT_SYN = np.isin(STATES, ("OTH", "SH", "SHR", "RSTRH"))
_TIME_PORTS = np.isin(np.arange(1 << 16), (13, 37, 123))
FTP_DATA_PORT = 20
_MOST_RETRIES = 8
_TIMER_JITTER, _STEADY_JITTER, _ALIKE_SIZES = 3, 45, 25  # in about percent
_FLOOD_PACKETS, _FLOOD_RATE = 1e5, 5000.0  # in one flow, and a second. Video is slower
_CROWD_BURST = 2500  # the most that a site's own hosts are taken to make together
_BURST_HALF_LIFE = 3.47  # as the features' burst
_TARGET = np.dtype([("last_ts", "f8"), ("burst", "f4")], align=True)


class Flagged:
    """Some flows of one class. Indexing gives a feature of theirs."""

    def __init__(self, seen: Seen, features: Features, rows: NDArray[np.intp]) -> None:
        self.rows, self._values = rows, features.values
        self.records, self.facts = seen.flows.records.take(rows), seen.facts.take(rows)
        self._named = seen.flows.named

    def __getitem__(self, name: str) -> NDArray[np.float32]:
        found: NDArray[np.float32] = self._values[ROW[name]].take(self.rows)
        return found

    def named(self, field: str) -> NDArray[Any]:
        return np.zeros(len(self.rows), np.uint8) if self._named is None else self._named[field][self.rows]

    @property
    def to_odd_port(self) -> Mask:
        return self["port_unusual"] + self["port_ephemeral"] > 0


class Ruling(NamedTuple):
    against: Mapping[Doubt, Mask]
    """What shows that a flow is not of its class."""
    least: NDArray[Any]
    """How many flagged flows it would take for this one to open an alert; NEVER if it can't."""


def _scan(flagged: Flagged) -> Ruling:
    """Probes, of many ports or many hosts."""
    f, facts = flagged, flagged.facts
    is_sweep, is_udp = f["pair_novel"] < 3, f["udp"] > 0
    is_talk = (f["orig_payload"] > 0) & (f["sweep_novel_failed"] < 0.75 * f["sweep_novel"])
    is_scattered = (f["sweep_novel"] * 2 < f["source_novel"]) & (
        f["source_novel_failed"] < 0.9 * f["source_novel"]
    )
    keeps_port = is_udp & (f.records["src_port"] == f.records["dst_port"]) & (f["orig_payload"] > 0)
    is_reply = (f["from_service_port"] > 0) & f.to_odd_port & (is_udp | (f["partial"] > 0))
    is_reply |= (f["port_ephemeral"] > 0) & (f["tcp"] > 0) & _WITHOUT_SYN[f.records["state"]]
    against = {
        Doubt.NO_REQUEST: (f["icmp"] > f["icmp_request"]) | (f["to_group"] > 0),
        Doubt.REPLY: is_reply,
        Doubt.RETRY: f["channel_flows"] > _MOST_RETRIES,
        Doubt.LOOKED_UP: is_sweep & (f.named("by") >= BY_LOOKUP),
        Doubt.PEERS: is_sweep
        & (
            (f.to_odd_port & ~facts["to_inside"] & (is_talk | is_scattered))
            | (keeps_port & (f["orig_pkts"] >= 3))
        ),
    }
    # A client that is cut off tries many sites, but not their neighbours.
    is_cut_off = (
        (f["port_web"] + f["port_upkeep"] > 0) & ~facts["to_inside"] & (f["sweep_repeat_share"] < 0.7)
    )
    least = np.where(is_sweep, np.where(is_cut_off, 100, 20), 8)
    return Ruling(against, np.where(f["channel_flows"] <= 1, least, NEVER))


def scans_in_a_crowd(flagged: Flagged) -> Mask:
    """Of flows that were called a flood: an inside host's probes of many ports, while others keep the target busy."""
    f = flagged
    is_crowd = (f["target_burst"] > 2 * f["pair_burst"]) & (f["target_burst"] < _CROWD_BURST)
    is_probe = (f["tcp"] > 0) & (f["pair_novel_failed"] >= 8) & (f["pair_novel_share"] > 0.9)
    found: Mask = f.facts["from_inside"] & is_crowd & is_probe
    return found


def _guessing(flagged: Flagged) -> Ruling:
    """Completed attempts at a login service."""
    f = flagged
    against = {
        Doubt.NO_LOGIN: f["service_login"] + f["port_login"] == 0,
        Doubt.INCOMPLETE: (f["channel_novel_share"] > 0.9) & (f["channel_flows"] > 2),
        Doubt.LOGGED_IN: (f.named("logged_in") > 0) | (f["orig_payload"] + f["resp_payload"] > 100_000),
    }
    is_completed = (f["orig_payload"] > 0) & (f["resp_payload"] > 0)
    is_on_timer = (f["channel_jitter"] < _TIMER_JITTER) & (f["channel_period_ms"] > 8000)
    # Programs log in to file, mail and database servers all day, but not as quickly.
    is_interactive = _INTERACTIVE_PORTS[f.records["dst_port"]] | (f["port_login"] == 0)
    least = np.where(is_interactive, 15, np.where(f["sweep_period_ms"] < 5000, 40, NEVER))
    least = np.where(is_on_timer, NEVER, least)
    against[Doubt.PROGRAM_PACE] = (least == NEVER) & (f["channel_flows"] > _MOST_RETRIES)
    return Ruling(against, np.where(is_completed, least, NEVER))


def _control(flagged: Flagged) -> Ruling:
    """A rare outside server, and a rhythm, a run of retries or a long session."""
    f, facts = flagged, flagged.facts
    is_steady = (f["channel_jitter"] < _STEADY_JITTER) & (f["channel_size_spread"] < _ALIKE_SIZES)
    is_steady &= f["channel_flows"] > 10
    is_quick = is_steady & (f["channel_period_ms"] < 6000)
    # An implant chooses the name in its handshake, so a little-known one excuses this only if it was looked up.
    is_claimed = (facts["standing"] == KNOWN) & (f.named("looked_up") == 0) & is_quick
    against = {
        Doubt.INSIDE: facts["to_inside"] | (f["to_group"] > 0),
        Doubt.WELL_KNOWN: ((facts["standing"] >= KNOWN) & ~is_claimed) | (facts["range"] == SERVICE),
        Doubt.COMMON: facts["is_tracked"] & ~facts["is_rare"],
        Doubt.UPKEEP: (f["service_dns"] > 0) | _TIME_PORTS[f.records["dst_port"]],
    }
    is_retry = (f["channel_failed_share"] > 0.5) & ~facts["half_seen"]
    is_web = (f["port_web"] > 0) & (f["service_http"] + f["service_tls"] > 0)
    # Vendors rent their devices' servers too, and give them odd ports. What is slower waits for the beacon judge.
    is_rented = (facts["range"] >= HOSTING) & ~facts["is_direct"]
    is_session = (f["duration_ms"] >= 1.5e6) & (facts["range"] != CDN) & ~is_web
    is_session &= ~is_rented | (f.records["service"] == OTHER_SERVICE)
    retries = np.where(f["channel_period_ms"] < 1000, 150, 20)  # a short flood is no run of retries
    least = np.select(
        [is_session, is_web, is_retry, is_steady],
        [
            1,
            np.where(is_quick, 40, NEVER),
            np.where(f.to_odd_port, retries, NEVER),
            np.where(is_rented, 30, 8),
        ],
        np.where(is_rented, NEVER, 40),
    )
    # The first few flows of a conversation are never flagged, but they are part of its rhythm.
    return Ruling(against, np.where((is_steady | is_retry) & (f["channel_flows"] > least + 2), 1, least))


def _upload(flagged: Flagged) -> Ruling:
    """The judge of uploads has the evidence, wherever it is known who is inside."""
    f, facts = flagged, flagged.facts
    is_unplaced = ~facts["from_inside"] & ~facts["to_inside"]
    against = {
        Doubt.INSIDE: facts["to_inside"] | (f["to_group"] > 0),
        Doubt.FTP_DATA: f.records["src_port"] == FTP_DATA_PORT,
        Doubt.LITTLE_SENT: f["orig_payload"] < np.maximum(1e7, 4 * f["resp_payload"]),
    }
    return Ruling(against, np.where(is_unplaced & (facts["standing"] == NO_NAME), 1, NEVER))


@lean
def _bursts(
    index: Index,
    targets: Records,
    keys: NDArray[np.int64],
    ends: NDArray[np.float64],
    out: NDArray[np.float32],
) -> None:
    for at, key in enumerate(keys):
        row, is_new = claim(index, key)
        if (
            not is_new and abs(ends[at] - targets[row]["last_ts"]) > FORGET_SECONDS
        ):  # perhaps another sensor's clock
            row, is_new = claim(index, mix(key, np.int64(ends[at] // (7 * 86400))))
        target = targets[row]
        if is_new or abs(ends[at] - target["last_ts"]) > FORGET_SECONDS:
            target["last_ts"], target["burst"] = ends[at], 0
        if target["last_ts"] < ends[at]:  # a flow that is logged late counts as of now
            target["burst"] *= fading(target, ends[at], _BURST_HALF_LIFE)
        out[at] = target["burst"] = target["burst"] + 1


class Vetting:
    def __init__(self) -> None:
        self._targets = Table(1 << 14, _TARGET)
        self._bounces, self._is_bounce = Bounces(), np.zeros(0, np.bool_)
        self._rules: dict[str, Callable[[Flagged], Ruling]] = {
            SCAN: _scan,
            BRUTE_FORCE: _guessing,
            CONTROL: _control,
            EXFILTRATION: _upload,
        }

    def parts(self) -> Mapping[str, Part]:
        return {"flooded": self._targets, "scanners": self._bounces.scanners}

    def begin(self, seen: Seen, classes: Sequence[str], codes: NDArray[Any]) -> None:
        """Comes before a batch's rulings, for the evidence that lies in flows of another class."""
        is_probe, is_flood = ((np.array(classes) == label)[codes] for label in (SCAN, FLOOD))
        self._is_bounce = self._bounces.find(seen, is_probe, is_flood)

    def _flood(self, flagged: Flagged) -> Ruling:
        """A rate far above what the target gets otherwise."""
        f, facts, bursts = flagged, flagged.facts, np.empty(len(flagged.rows), np.float32)
        ends = f.records["ts"] + f.records["duration"]
        _bursts(self._targets.index, self._targets.rows, facts["server"] ^ f.records["segment"], ends, bursts)
        is_torrent = (f["orig_pkts"] >= _FLOOD_PACKETS) & (
            f["orig_pkts"] * 1000 >= _FLOOD_RATE * f["duration_ms"]
        )
        of_many = f["target_burst"] > 5 * f["pair_burst"]
        is_crowd = facts["from_inside"] & of_many & (facts["is_tracked"] | (bursts < _CROWD_BURST))
        against = {
            Doubt.NO_REQUEST: f["to_group"] > 0,
            Doubt.REPLY: self._is_bounce[f.rows],
            Doubt.STREAM: (f["duration_ms"] > 5000) & (bursts < 10) & ~is_torrent,
            Doubt.CROWD: is_crowd & ~is_torrent,
            Doubt.ORDINARY_TARGET: (bursts * 2 < f["target_burst"]) & ~is_torrent,
        }
        return Ruling(against, np.where(is_torrent, 1, np.where(bursts >= 25, 50, NEVER)))

    def rule_on(self, label: str, flagged: Flagged) -> Ruling:
        """For one of the built-in classes."""
        against, least = self._flood(flagged) if label == FLOOD else self._rules[label](flagged)
        facts = flagged.facts
        if label in (SCAN, BRUTE_FORCE):
            against = {**against, Doubt.HALF_SEEN: facts["half_seen"]}
        if label in (CONTROL, EXFILTRATION):
            against = {**against, Doubt.TRUSTED: facts["standing"] == TRUSTED}
        return Ruling(against, least)
