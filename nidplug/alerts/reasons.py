"""Says why: the observations that drove the model most, in plain words."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from fnmatch import fnmatch

import numpy as np

from nidplug.base.text import counted
from nidplug.features.stream import NAMES
from nidplug.judges.scorer import Scorer
from nidplug_engines.engine import Floats

PEAKS = ("pair_novel", "sweep_novel", "target_novel", "target_burst")
"""Features that an incident keeps at their highest. The rest are as of one of its flows."""
_MOST_DRIVERS = 3

Seen = Mapping[str, float]
"""Features by name, and the incident's own `flows`, `seconds`, `failed`, `sent` and `many_*`."""


def span(seconds: float) -> str:
    for unit, size, least in (("days", 86400, 2), ("h", 3600, 2), ("min", 60, 2), ("s", 1, 1)):
        if seconds >= size * least:
            return f"{seconds / size:.0f} {unit}"
    return f"{seconds * 1000:.0f} ms" if seconds >= 0.001 else "under 1 ms"


def _volume(size: float) -> str:
    unit, scale = next(
        ((u, s) for u, s in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)) if size >= 2 * s), ("bytes", 1)
    )
    return f"{size / scale:.0f} {unit}"


def _spread(name: str, many: str, what: str) -> Callable[[Seen], str | None]:
    def say(seen: Seen) -> str | None:
        # Context counts fade with time, so two digits are all they are worth.
        notable = seen[many] and seen[name] >= 5 and seen[f"{name}_share"] >= 0.3
        return f"about {float(f'{seen[name]:.2g}'):,.0f} {what}" if notable else None

    return say


def _failures(seen: Seen) -> str | None:
    return (
        f"{seen['failed'] / seen['flows']:.0%} unanswered or refused"
        if seen["failed"] * 5 >= seen["flows"]
        else None
    )


def _pace(seen: Seen) -> str | None:
    if seen["channel_flows"] < 4 or seen["channel_period_ms"] < 1:
        return None
    steady = "regularly" if seen["channel_jitter"] < 25 else "typically"
    return f"one every {span(seen['channel_period_ms'] / 1000)}, {steady}"


def _sameness(seen: Seen) -> str | None:
    size = seen["orig_payload"] + seen["resp_payload"]
    alike = seen["channel_flows"] >= 4 and seen["channel_size_spread"] < 15 and size
    return f"nearly the same {_volume(size)} each time" if alike else None


def _upload(seen: Seen) -> str | None:
    return f"{_volume(seen['sent'])} sent" if seen["sent"] >= 1e7 else None


def _length(seen: Seen) -> str | None:
    seconds = seen["duration_ms"] / 1000
    return f"one connection open for {span(seconds)}" if seconds >= 600 else None


def _service(seen: Seen) -> str | None:
    if seen["pair_novel_share"] >= 0.3 and seen["pair_novel"] >= 5:
        return None
    if seen["service_login"] or seen["port_login"]:
        return "to a login service"
    spoke = seen["orig_payload"] + seen["resp_payload"] > 0
    unknown = spoke and not any(value for name, value in seen.items() if name.startswith("service_"))
    odd = seen["port_unusual"] or seen["port_ephemeral"]
    return " ".join(["an unknown protocol"] * unknown + ["on an unusual port"] * bool(odd)) or None


@dataclass(frozen=True)
class _Topic:
    features: tuple[str, ...]
    say: Callable[[Seen], str | None]
    """None where the observation is nothing to remark on."""
    shapes_incident: bool = False
    """Said first whenever it is notable: an analyst needs it in any case."""


_TOPICS = (
    _Topic(("pair_novel*",), _spread("pair_novel", "many_ports", "ports on one host"), True),
    _Topic(("sweep_novel*", "source_novel*"), _spread("sweep_novel", "many_dst", "hosts on one port"), True),
    _Topic(("target_novel*",), _spread("target_novel", "many_src", "sources"), True),
    _Topic(("*failed*", "unanswered", "rejected", "completed", "resp_*"), _failures),
    _Topic(("*_jitter", "*_period_ms", "*_gap_ms", "*_burst", "*_recent", "*_flows"), _pace),
    _Topic(("*_size_spread",), _sameness),
    _Topic(("orig_*",), _upload),
    _Topic(("duration_ms",), _length),
    _Topic(("port_*", "service_*"), _service),
)
_MEMBERS = np.array(
    [[any(fnmatch(name, part) for part in topic.features) for name in NAMES] for topic in _TOPICS]
)


def reasons(scorer: Scorer, features: Floats, seen: Seen) -> tuple[str, ...]:
    """Topics are ranked by how far the score falls when their features are made those of a typical benign flow."""
    benign = scorer.benign_without(features, _MEMBERS)
    ranked = [_TOPICS[at] for at in np.argsort(-benign, kind="stable")]
    first, drivers = (
        [said for topic in ranked if topic.shapes_incident == shapes and (said := topic.say(seen))]
        for shapes in (True, False)
    )
    return (
        *first,
        f"{counted(int(seen['flows']), 'flow')} in {span(seen['seconds'])}",
        *drivers[:_MOST_DRIVERS],
    )
