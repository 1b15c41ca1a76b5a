"""Keeps a sensor in the state folder, for `run` and `score` alike."""

from collections.abc import Callable

from nidplug.detector import Step
from nidplug.history.recorder import Recorder
from nidplug.history.store import Store
from nidplug.sensor import Sensor
from nidplug.service.state.checkpoint import Checkpoint


def keep(sensor: Sensor, key: str, checkpoint: Checkpoint, history: Store | None) -> Callable[[Step], None]:
    """Restores it, and has it saved from now on. Returns what adds a step of its flows to the history."""
    if history is None:
        checkpoint.keep(key, sensor.parts)
        return lambda _: None
    recorder = Recorder(key, sensor.name)
    checkpoint.keep(key, lambda: sensor.parts() | {"history": recorder})
    history.follow(recorder)
    return lambda step: history.add(
        recorder, step.distinct, step.features, step.distinct_verdicts.scores, step.notes
    )
