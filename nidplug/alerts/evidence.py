"""The numbers that describe an incident. Each is of the incident's own flows."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nidplug.base import lists
from nidplug.base.lists import Arena

Evidence = dict[str, int | float]
_LEAST_FOR_RHYTHM = 4  # flows
_USUAL_SHARE = 0.8


def _quantiles(values: NDArray[Any], counts: NDArray[Any], *ranks: float) -> list[float]:
    order = np.argsort(values)
    return list(values[order[np.searchsorted(np.cumsum(counts[order]), ranks, "right")]].tolist())


def _median_and_spread(values: NDArray[Any], counts: NDArray[Any]) -> tuple[float, float]:
    """The spread is how far from the median four values in five lie at most, as a share of it."""
    total = int(counts.sum())
    median = sum(_quantiles(values, counts, (total - 1) // 2, total // 2)) / 2
    [stray] = _quantiles(np.abs(values - median), counts, np.ceil(total * _USUAL_SHARE) - 1)
    return float(f"{median:.4g}"), round(stray / median, 3) if median else 0.0


def _rhythm(peer: Any, arena: Arena) -> Evidence:
    waiting = np.diff(lists.words_of(arena, peer.starts)) / 1e6
    if len(waiting) < _LEAST_FOR_RHYTHM - 1:
        return {}
    gaps, counts = lists.histogram(arena, peer.gaps)
    period, jitter = _median_and_spread(np.append(gaps, waiting), np.append(counts, np.ones(len(waiting))))
    size, size_spread = _median_and_spread(*lists.histogram(arena, peer.sizes))
    return {"period_seconds": period, "jitter": jitter, "size_bytes": size, "size_spread": size_spread}


def evidence_of(incident: Any, peers: list[Any], leader: Any | None, arena: Arena) -> Evidence:
    """The rhythm is that of the leading peer, since two servers' beats say nothing when mixed."""
    if incident.spreads or sum(peer.flows for peer in peers) != incident.flows:
        hosts, ports = lists.distinct(arena, incident.hosts), lists.distinct(arena, incident.ports)
    else:  # less any that it gave up
        hosts, ports = len({peer.dst for peer in peers}), len({peer.dst_port for peer in peers})
    found: Evidence = {
        "flows": incident.flows,
        "seconds": round(incident.last_ts - incident.first_ts, 6),
        "sources": lists.distinct(arena, incident.sources),
        "hosts": hosts,
        "ports": ports,
        "failed_flows": incident.failed,
        "login_flows": incident.to_login,
        "unidentified_flows": incident.unidentified,
        "unusual_port_flows": incident.to_odd_port,
        "sent_bytes": round(incident.sent),
        "longest_seconds": round(incident.longest, 3),
    }
    return found | _rhythm(leader, arena) if leader and not incident.spreads else found


def ranking_score(confidence: float, seen: Evidence, severity: int, is_lead: bool) -> float:
    """Ranks incidents: alerts from 0.5 up, and leads below. A judge's confidence alone is nearly always high."""
    amounts = (seen["flows"] / 5, seen["seconds"] / 600, seen["sent_bytes"] / 1e7)
    amount = sum(min(math.log10(max(value, 1)) / 2.5, 1) for value in sorted(amounts)[-2:]) / 2
    if is_lead:
        return round(confidence * (0.15 + 0.34 * amount), 3)
    return round(0.5 + confidence * (0.05 + 0.24 * amount + 0.07 * severity), 3)
