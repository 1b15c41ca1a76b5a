"""The judges of logins: many tries at one server, and a try or two at each of many accounts."""

from collections.abc import Iterable, Mapping

import numpy as np

from nidplug.alerts.classes import BRUTE_FORCE
from nidplug.alerts.finding import Findings, Kind, Measure
from nidplug.base.jit import lean
from nidplug.base.stored import Part
from nidplug.base.table import Index, claim, find, mix
from nidplug.events import METHODS, REQUEST
from nidplug.flows import Record, Records
from nidplug.judges.activity import Activity
from nidplug.judges.cases import Cases, Tally, case_of, level_of, score_of
from nidplug.judges.counters import SKETCH, fading, is_novel
from nidplug.names.table import KNOWN

_POST = METHODS.index("POST")
_ENOUGH_FAILURES, _ENOUGH_ACCOUNTS = 20, 8
_MOST_AT_ONCE = 3  # an SSH client offers each of its keys in turn
_HALF_LIFE, _FORM_HALF_LIFE, _SPRAY_HALF_LIFE = 3600.0, 600.0, 6 * 3600.0
_REDIRECT_WEIGHT = 0.4
_TIMER_SECONDS, _TIMER_SPREAD = 8.0, 0.05
_PAIR = case_of(
    *((name, "f8") for name in ("last_ts", "tried_at")),
    *((name, "f4") for name in ("gap", "failures", "others", "size", "got_in")),
)
_SOURCE = case_of(("last_ts", "f8"), ("seen", *SKETCH), ("accounts", "f4"), ("successes", "f4"))


@lean
def _is_on_timer(case: Record, time: float) -> bool:
    """A program with a stale password tries again at a fixed pace, and slowly."""
    gap = time - case["tried_at"]
    if gap < 1:  # the same round of tries
        return bool(case["gap"] < 0)
    is_timed = gap >= _TIMER_SECONDS and abs(gap - abs(case["gap"])) <= _TIMER_SPREAD * gap
    case["tried_at"], case["gap"] = time, -gap if is_timed else gap
    return bool(is_timed)


@lean
def _guesses(index: Index, cases: Records, told: Records, facts: Records, tally: Tally) -> None:
    rows, slots, fresh, counts = tally
    for at, row in enumerate(rows):
        event, fact = told[row], facts[row]
        key, time = mix(mix(fact["source"], fact["server"]), event["log"]), event["flow"]["ts"]
        is_post = event["to_login"] and event["verb"] == _POST and not event["failures"]
        if not (event["failures"] or is_post) or event["succeeded"]:
            slot = find(index, key)
            if slot >= 0:
                case = cases[slot]
                is_after = (
                    case["failures"] >= _ENOUGH_FAILURES / 2 and abs(time - case["last_ts"]) < _HALF_LIFE
                )
                if event["succeeded"] and is_after and not case["got_in"]:
                    slots[at], case["got_in"] = slot, 1
                    counts[0, at], counts[1, at], counts[2, at] = case["failures"], case["others"], 1
                case["others"] += 1
            continue
        slots[at], is_new = claim(index, key)
        case = cases[slots[at]]
        fresh[at] = is_new or abs(time - case["last_ts"]) > 6 * _HALF_LIFE
        if fresh[at]:
            case["last_ts"], case["tried_at"], case["gap"], case["size"] = time, time, 0, fact["received"]
            case["got_in"] = 0
        kept = 0.0 if fresh[at] else fading(case, time, _FORM_HALF_LIFE if is_post else _HALF_LIFE)
        # A form doesn't say that a login failed, but each refusal is the same page.
        is_refusal = not is_post or abs(fact["received"] - case["size"]) <= 0.05 * case["size"] + 20
        tries = min(max(event["failures"], 1), _MOST_AT_ONCE) * (not _is_on_timer(case, time)) * is_refusal
        case["size"] = fact["received"]
        # Most forms redirect those whom they let in, but some redirect everyone.
        weight = _REDIRECT_WEIGHT if is_post and 300 <= event["code"] < 400 else 1.0
        counts[0, at] = case["failures"] = case["failures"] * kept + tries * weight
        counts[1, at] = case["others"] = case["others"] * kept


@lean
def _sprays(index: Index, cases: Records, told: Records, facts: Records, tally: Tally) -> None:
    rows, slots, fresh, counts = tally
    for at, row in enumerate(rows):
        event, key = told[row], facts[row]["source"]
        if event["succeeded"]:
            slot = find(index, key)
            if slot >= 0 and is_novel(cases[slot]["seen"], ~event["account"]):
                cases[slot]["successes"] += 1
            continue
        slots[at], is_new = claim(index, key)
        case, time = cases[slots[at]], event["flow"]["ts"]
        fresh[at] = is_new or abs(time - case["last_ts"]) > 4 * _SPRAY_HALF_LIFE
        kept = 0.0 if fresh[at] else fading(case, time, _SPRAY_HALF_LIFE)
        if fresh[at]:
            case["last_ts"], case["seen"][:] = time, 0
        # SSH doesn't show the account, so there each server counts as one.
        novel = is_novel(case["seen"], event["account"] or facts[row]["server"])
        counts[0, at] = case["accounts"] = case["accounts"] * kept + novel
        counts[1, at] = case["successes"] = case["successes"] * kept


class Guessing:
    kind = Kind("logins", BRUTE_FORCE, "guessing", "T1110.001", conclusive=True, noun="attempt")

    def __init__(self) -> None:
        self._cases = Cases(1 << 15, _PAIR)

    def parts(self) -> Mapping[str, Part]:
        return {"guesses": self._cases}

    def find(self, activity: Activity) -> Iterable[Findings]:
        told, facts = activity.told, activity.events.facts
        if not len(told):
            return ()
        # Programs post to their vendors' token services all day.
        is_web = (told["kind"] == REQUEST) & ((facts["standing"] < KNOWN) | ~facts["from_inside"])
        tally = Tally.of(((told["kind"] > REQUEST) | is_web) & ~facts["is_relayed"], 3)
        _guesses(self._cases.index, self._cases.rows, told, facts, tally)
        tally = tally.in_cases
        failures, others, got_in = tally.counts
        fits = failures * 3 > others
        levels = level_of(fits & (failures >= _ENOUGH_FAILURES / 2), fits & (failures >= _ENOUGH_FAILURES))
        scores = score_of(failures, _ENOUGH_FAILURES)
        evidence = {
            "failed_logins": Measure(failures.round(), "{:,.0f} refused logins lately"),
            "logged_in": Measure(np.where(got_in > 0, 1, np.nan), "then a login succeeded"),
        }
        return self._cases.report(self.kind, activity, activity.events, tally, levels, scores, evidence)


class Spraying:
    kind = Kind("logins", BRUTE_FORCE, "spraying", "T1110.003", conclusive=True, noun="attempt", rank=2)

    def __init__(self) -> None:
        self._cases = Cases(1 << 15, _SOURCE)

    def parts(self) -> Mapping[str, Part]:
        return {"sprays": self._cases}

    def find(self, activity: Activity) -> Iterable[Findings]:
        told, facts = activity.told, activity.events.facts
        if not len((tally := Tally.of((told["failures"] > 0) | told["succeeded"], 2)).rows):
            return ()
        _sprays(self._cases.index, self._cases.rows, told, facts, tally)
        tally = tally.in_cases
        accounts, successes = tally.counts
        # On a terminal server or a mail gateway many people mistype, but then they get in.
        fits = accounts > 2 * successes
        levels = level_of(
            fits & (accounts >= _ENOUGH_ACCOUNTS * 0.6), fits & (accounts >= _ENOUGH_ACCOUNTS - 0.5)
        )
        scores = score_of(accounts, _ENOUGH_ACCOUNTS)
        evidence = {"failed_accounts": Measure(accounts.round(), "refused for {:,.0f} accounts or servers")}
        return self._cases.report(self.kind, activity, activity.events, tally, levels, scores, evidence)
