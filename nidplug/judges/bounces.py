"""Tells the ICMP errors that a scanner draws upon itself from a flood of them."""

import numpy as np
from numpy.typing import NDArray

from nidplug.base.jit import lean
from nidplug.base.table import Index, Table, claim, find, mix
from nidplug.flows import ICMP, ICMP6, Records
from nidplug.judges.activity import Seen
from nidplug.judges.counters import fading

_HALF_LIFE = 120.0  # Zeek logs an error a minute or so after the probe
_ERRORS_A_PROBE = 2.0  # since not every probe is flagged
_SCANNER = np.dtype([("last_ts", "f8"), ("owed", "f8")])

Mask = NDArray[np.bool_]


@lean
def _match(
    index: Index,
    scanners: Records,
    seen: tuple[Records, Records],
    kinds: tuple[Mask, Mask],
    out: Mask,
) -> None:
    (records, facts), (is_probe, is_error) = seen, kinds
    for row, flow in enumerate(records):
        if is_probe[row]:
            slot, is_new = claim(index, facts[row]["source"])
        elif is_error[row]:
            slot, is_new = find(index, mix(facts[row]["server"], flow["segment"])), False
        else:
            continue
        if slot < 0:
            continue
        scanner, end = scanners[slot], flow["ts"] + flow["duration"]
        if is_new:
            scanner["last_ts"], scanner["owed"] = end, 0
        scanner["owed"] *= fading(scanner, end, _HALF_LIFE)
        if is_probe[row]:
            scanner["owed"] += _ERRORS_A_PROBE * flow["orig_pkts"]
        elif scanner["owed"] >= flow["orig_pkts"]:
            scanner["owed"] -= flow["orig_pkts"]
            out[row] = True


class Bounces:
    """Each probe accounts for a few errors, from any address since routers send them too. More are a flood."""

    def __init__(self) -> None:
        self.scanners = Table(1 << 12, _SCANNER)

    def find(self, seen: Seen, is_probe: Mask, is_flood: Mask) -> Mask:
        """Given the flows that are flagged as a scan and as a flood, those of the latter that are bounces."""
        records, out = seen.flows.records, np.zeros(len(is_flood), np.bool_)
        protos, types = records["proto"], records["src_port"]
        is_error = (protos == ICMP) & ((types == 3) | (types == 11))  # unreachable, or out of hops
        is_error |= (protos == ICMP6) & ((types == 1) | (types == 3))
        kinds = is_probe & ~records["interim"], is_error & is_flood
        _match(self.scanners.index, self.scanners.rows, (records, seen.facts), kinds, out)
        return out
