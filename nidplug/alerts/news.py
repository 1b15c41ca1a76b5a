"""Which states of a growing incident a SIEM should get. Only this goes by the wall clock: it changes no alert."""

import numpy as np
from numpy.typing import NDArray

from nidplug.flows import Record, Records

_GROWTH = 10
_LEAST_PAUSE_SECONDS, _PAUSE_GAPS = 9.0, 10
_REMINDER_SECONDS = 86400.0


def milestones(incidents: Records, now: float) -> NDArray[np.bool_]:
    """Those that have grown tenfold or more severe, or seem to be over, or whose last news is a day old."""
    incidents["grew_at"][incidents["changed"]] = now
    incidents["news_at"][incidents["news_at"] == 0] = now
    grown = (incidents["flows"] >= _GROWTH * incidents["news_flows"]) | (
        incidents["sent"] >= _GROWTH * np.maximum(incidents["news_sent"], 1e6)
    )
    # Silent for far longer than it usually is. Each time that proves wrong, the next wait is twice as long.
    usual_gap = (incidents["last_ts"] - incidents["first_ts"]) / np.maximum(incidents["flows"], 1)
    pause = np.maximum(_PAUSE_GAPS * usual_gap, _LEAST_PAUSE_SECONDS) * 2.0 ** incidents["pauses"]
    waiting = incidents["is_open"] & incidents["alerted"] & incidents["has_news"]
    paused = waiting & (now - incidents["grew_at"] >= pause)
    incidents["pauses"] += paused
    is_stale = now - incidents["news_at"] >= _REMINDER_SECONDS
    found: NDArray[np.bool_] = paused | waiting & (
        grown | is_stale | (incidents["severity"] > incidents["news_severity"])
    )
    return found


def note_news(incident: Record) -> None:
    incident["news_flows"], incident["news_sent"] = incident["flows"], incident["sent"]
    incident["news_severity"], incident["news_at"], incident["has_news"] = incident["severity"], 0, False
