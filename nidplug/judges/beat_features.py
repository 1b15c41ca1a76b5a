"""The beacon model's inputs: a window of one conversation's gaps and sizes, and what the site knows of it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nidplug.features.per_flow import PORT_KIND, PORT_KINDS
from nidplug.flows import DNS, HTTP, LOGIN, TCP, TLS, UNIDENTIFIED, Records
from nidplug.judges.rhythms import GAPS, LOOK, LOOKUPS, POOLED, REQUESTS
from nidplug.names.table import CDN, HOSTING, KNOWN, NO_NAME, SERVICE, UNKNOWN

Floats = NDArray[np.float32]
_SERVICES = {"unidentified": UNIDENTIFIED, "dns": DNS, "http": HTTP, "tls": TLS, "login": LOGIN}


def _quantile(values: Floats, there: NDArray[np.bool_], share: float) -> Floats:
    ranks = ((there.sum(axis=1, keepdims=True) - 1) * share).round().astype(np.intp)
    return np.take_along_axis(np.sort(np.where(there, values, np.inf), axis=1), ranks, axis=1)


def _fine(spread: Floats) -> Floats:
    """Stretches the small end, where a timer differs from a little jitter."""
    return np.asarray(np.log1p(np.minimum(spread, 3) * 100) / 5.7, np.float32)


def jitter_of(looks: Records) -> Floats:
    """How far from the period four gaps in five lie at most, as a share of it."""
    return _quantile(np.abs(looks["gaps"] / looks["period"][:, None] - 1), looks["gaps"] > 0, 0.8)[:, 0]


def _columns(looks: Records) -> dict[str, NDArray[Any]]:
    """Each is looks x steps, or one value for each look."""
    fact, there = looks["fact"], looks["gaps"] > 0
    gaps = np.log(np.where(there, looks["gaps"] / looks["period"][:, None], 1))
    found: dict[str, NDArray[Any]] = {
        "there": there,
        "gap": np.clip(gaps / 2, -1, 1),
        "gap_stray": _fine(np.abs(gaps)),
        "period": np.log(looks["period"]) / 9,
        **{
            f"gap_stray_{share}": _fine(_quantile(np.abs(gaps), there, share / 100)) for share in (30, 50, 80)
        },
        "shortest_gap": np.maximum(_quantile(gaps, there, 0) / 3, -1),
        "long_gap": np.minimum(_quantile(gaps, there, 0.9) / 3, 1),
    }
    for side in ("sent", "received"):
        sizes = np.log1p(looks[side])
        usual = _quantile(sizes, there, 0.5)
        found[f"{side}_change"] = np.clip((sizes - usual) / 3, -1, 1)
        found[f"{side}_stray"] = _fine(_quantile(np.abs(sizes - usual), there, 0.7))
        found[side] = np.minimum(usual / 14, 1)
    return found | {
        "failed": looks["failed"],
        "switched": looks["switched"],
        "no_name": fact["standing"] == NO_NAME,
        "unknown_name": fact["standing"] == UNKNOWN,
        "known_name": fact["standing"] >= KNOWN,
        **{name: fact[name] for name in ("is_direct", "unvouched", "to_inside", "is_rare")},
        **{
            name: fact["range"] == kind
            for name, kind in (("hosting", HOSTING), ("cdn", CDN), ("service", SERVICE))
        },
        "hosts": np.minimum(np.log1p(fact["hosts"]) / 4, 1),
        "is_new": fact["site_age"] - fact["age"] > 86400,
        **{
            name: looks["of"] == of
            for name, of in (("requests", REQUESTS), ("lookups", LOOKUPS), ("pool", POOLED))
        },
        "tcp": looks["proto"] == TCP,
        **{f"service_{name}": looks["service"] == kind for name, kind in _SERVICES.items()},
        **{f"port_{name}": PORT_KIND[looks["port"]] == kind for kind, name in enumerate(PORT_KINDS)},
    }


NAMES = tuple(_columns(np.zeros(0, LOOK)))


def windows_of(looks: Records, names: Sequence[str] = NAMES) -> Floats:
    """Looks x steps x features, zero where there was no beat yet."""
    columns, windows = _columns(looks), np.empty((len(looks), GAPS, len(names)), np.float32)
    for at, name in enumerate(names):
        windows[:, :, at] = columns[name] if columns[name].ndim == 2 else columns[name][:, None]
    windows *= columns["there"][:, :, None]
    return windows
