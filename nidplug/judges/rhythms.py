"""Keeps the latest beats of each conversation, and says when one is worth a look."""

import numpy as np
from numpy.typing import NDArray

from nidplug.base.jit import lean
from nidplug.base.table import Index, claim, mix
from nidplug.flows import Record, Records
from nidplug.judges.activity import FACT
from nidplug.judges.cases import Tally, case_of

GAPS = 16
"""In a window."""
CALLS, REQUESTS, LOOKUPS, POOLED = range(4)
"""What beats: connections, requests within one, lookups, or a host's connections to several servers in turn."""
_BEATS = GAPS + 1
_BURST_SECONDS, _LONGEST_BURST = 1.0, 10.0  # flows closer than the first are one beat, or in some the second
_FIRST_LOOK, _LOOK_BEATS = 9, 4
_FIRST_WAIT, _LONGEST_WAIT, _SETTLED_WAIT, _SETTLED_BEATS = 300.0, 1800.0, 4 * 3600.0, 40
_FORGET_SECONDS = 7 * 86400.0
_LEAST_FOR_POOL, _TURNS = 2, 32

RHYTHM = case_of(
    ("times", "f8", _BEATS),  # oldest first
    *((name, "f4", _BEATS) for name in ("sent", "received")),
    *((name, "f8") for name in ("first_ts", "look_ts", "steady_ts", "last_ts")),
    ("server", "i8"),
    *((name, "i4") for name in ("beats", "look_beats", "steady_beats", "looks")),
    ("failures", "u4"),  # a bit for each of the latest beats, like the next
    ("switches", "u4"),  # to another destination
    *((name, "f4") for name in ("period", "size", "belief", "burst")),
    ("turns", "u2", _TURNS),  # in a pool: whose the latest fitting beats were
    ("has_case", "?"),
)
LOOK = np.dtype(
    [
        ("fact", FACT),
        *((name, "f4", GAPS) for name in ("gaps", "sent", "received")),  # the newest last; zeros before
        *((name, "f4") for name in ("period", "failed", "switched")),  # the last two are shares of the beats
        ("seconds", "f4"),  # this and the next: for which it has been steady
        ("beats", "i4"),
        ("at", "i4"),  # in the tally
        ("port", "u2"),
        *((name, "u1") for name in ("of", "proto", "service")),
        ("is_first", "?"),
        ("is_steady", "?"),
    ],
    align=True,
)


@lean
def _add_beat(rhythm: Record, time: float, fact: Record) -> bool:
    """False if it is part of one that is there, or older than them all. Logs go by a flow's end, not its start."""
    times, at = rhythm["times"], _BEATS
    while at > 0 and times[at - 1] > time + _BURST_SECONDS:
        at -= 1
    if at == 0:
        return False
    goes_on, rhythm["last_ts"] = 0 <= time - rhythm["last_ts"] < rhythm["burst"], time
    if rhythm["beats"] and (goes_on or time - times[at - 1] < _BURST_SECONDS):
        rhythm["sent"][at - 1] += fact["sent"]
        rhythm["received"][at - 1] += fact["received"]
        return False
    for place in range(1, at):
        times[place - 1] = times[place]
        rhythm["sent"][place - 1], rhythm["received"][place - 1] = (
            rhythm["sent"][place],
            rhythm["received"][place],
        )
    times[at - 1], rhythm["sent"][at - 1], rhythm["received"][at - 1] = time, fact["sent"], fact["received"]
    rhythm["beats"] += 1
    rhythm["failures"] = rhythm["failures"] << 1 | fact["failed"]
    rhythm["switches"] = rhythm["switches"] << 1 | (rhythm["server"] != fact["destination"])
    rhythm["server"] = fact["destination"]
    return True


@lean
def _share(bits: int, count: int) -> float:
    ones = 0
    for bit in range(count):
        ones += bits >> bit & 1
    return ones / count


@lean
def _middle(values: NDArray[np.float32]) -> float:
    for value in values:
        below = same = 0
        for other in values:
            below, same = below + (other < value), same + (other == value)
        if below <= len(values) // 2 < below + same:
            return float(value)
    return 0.0


@lean
def is_steady(gaps: NDArray[np.float32], period: float) -> bool:
    """Whether most gaps are anywhere near the period. Few conversations pass, and only those go to the model."""
    near = count = 0
    for gap in gaps:
        near, count = near + (period / 2.5 <= gap <= period * 2.5), count + (gap > 0)
    return near >= 0.6 * count and period >= 1.5 * _BURST_SECONDS


@lean
def _look(rhythm: Record, look: Record) -> None:
    count, times = min(rhythm["beats"] - 1, GAPS), rhythm["times"]
    for at in range(GAPS):
        there = at >= GAPS - count
        look["gaps"][at] = (times[at + 1] - times[at]) * there
        look["sent"][at], look["received"][at] = rhythm["sent"][at] * there, rhythm["received"][at] * there
    period = rhythm["period"] = look["period"] = _middle(look["gaps"][GAPS - count :])
    rhythm["size"] = _middle(look["sent"][GAPS - count :])
    look["is_steady"] = is_steady(look["gaps"], period)
    # A request and then its result, a moment apart, make every other gap tiny.
    longer = max(look["gaps"][-1], look["gaps"][-2], look["gaps"][-3])
    burst, tiny, long = min(longer / 5, _LONGEST_BURST), 0, 0
    for gap in look["gaps"]:
        tiny, long = tiny + (0 < gap < burst), long + (longer / 3 <= gap <= longer * 3)
    if tiny * 3 >= count and long * 4 >= count and tiny + long >= count - 1:
        rhythm["burst"] = max(rhythm["burst"], burst)
    if not look["is_steady"] or not rhythm["looks"]:
        rhythm["steady_ts"], rhythm["steady_beats"] = times[GAPS - count], rhythm["beats"] - count - 1
    look["seconds"], look["beats"] = times[-1] - rhythm["steady_ts"], rhythm["beats"] - rhythm["steady_beats"]
    look["failed"], look["switched"] = _share(rhythm["failures"], count), _share(rhythm["switches"], count)
    look["is_first"] = not rhythm["looks"]
    # Ever more seldom, so that a day of quick beats costs about twenty looks.
    rhythm["looks"] += 1
    rhythm["look_beats"] = rhythm["beats"] + _LOOK_BEATS
    longest = (
        _SETTLED_WAIT
        if rhythm["beats"] > _SETTLED_BEATS and look["seconds"] > _SETTLED_WAIT
        else _LONGEST_WAIT
    )
    rhythm["look_ts"] = times[-1] + min((times[-1] - rhythm["first_ts"]) / 4, longest)


@lean
def _takes_turn(rhythm: Record, fact: Record, gap: float) -> bool:
    """Whether a flow is one of a pool's beats. Any host has stray flows on that port, and they must not be blamed."""
    is_alike = rhythm["size"] / 2 <= fact["sent"] <= rhythm["size"] * 2 and gap >= rhythm["period"] / 2.5
    if rhythm["period"] and not is_alike:
        return False
    turns, whose, earlier = rhythm["turns"], fact["destination"] & 0xFFFF | 1, 0
    for at in range(_TURNS):
        earlier += turns[at] == whose
        turns[at] = turns[at + 1] if at + 1 < _TURNS else whose
    return earlier >= 2


@lean
def follow(
    index: Index, rhythms: Records, records: Records, facts: Records, of: int, tally: Tally, looks: Records
) -> int:
    """Adds a beat for each row of the tally. Returns the number of `looks` that it made.

    The tally's count is the beats of the conversation so far. A stray flow in a pool gets no slot.
    """
    made = 0
    for at, row in enumerate(tally.rows):
        flow, fact = records[row], facts[row]
        subject = mix(fact["source"], fact["port"]) if of == POOLED else fact["conversation"]
        tally.slots[at], is_new = claim(index, mix(subject, of))
        rhythm, time = rhythms[tally.slots[at]], flow["ts"]
        tally.fresh[at] = is_new or abs(time - rhythm["times"][-1]) > _FORGET_SECONDS
        if tally.fresh[at]:
            rhythm["times"][:], rhythm["first_ts"], rhythm["server"] = -np.inf, time, fact["destination"]
            rhythm["beats"] = rhythm["looks"] = rhythm["failures"] = rhythm["switches"] = 0
            rhythm["burst"], rhythm["turns"][:], rhythm["has_case"] = _BURST_SECONDS, 0, False
            rhythm["look_beats"], rhythm["look_ts"], rhythm["period"] = _FIRST_LOOK, time + _FIRST_WAIT, 0
        gap = abs(time - rhythm["times"][-1])
        is_beat = _add_beat(rhythm, time, fact)
        tally.counts[0, at] = rhythm["beats"] * is_beat
        if of == POOLED:
            if not _takes_turn(rhythm, fact, gap):
                tally.slots[at] = -1
                continue
            tally.fresh[at], rhythm["has_case"] = not rhythm["has_case"], True
        if is_beat and rhythm["beats"] >= rhythm["look_beats"] and time >= rhythm["look_ts"]:
            look, made = looks[made], made + 1
            _look(rhythm, look)
            look["fact"], look["at"], look["of"] = fact, at, of
            look["port"], look["proto"], look["service"] = fact["port"], flow["proto"], flow["service"]
    return made


def may_pool(beats: NDArray[np.float32]) -> NDArray[np.bool_]:
    """A server that is visited once is browsing."""
    return beats >= _LEAST_FOR_POOL


@lean
def believe(rhythms: Records, slots: NDArray[np.int32], looks: Records, scores: NDArray[np.float32]) -> None:
    """Turns each look's score into the running mean of its conversation's, so that no one window decides."""
    for at, look in enumerate(looks):
        rhythm = rhythms[slots[look["at"]]]
        scores[at] = rhythm["belief"] = (
            scores[at] if look["is_first"] else (rhythm["belief"] * 2 + scores[at]) / 3
        )
