"""Takes up a changed model or allowlist while the service runs, and keeps the old one if the new is damaged."""

import logging
import queue
import threading
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from nidplug.alerts.allowlist import read_allowlist
from nidplug.errors import ModelError, NidplugError
from nidplug.judges.scorer import Scorer
from nidplug.model import Model
from nidplug.service.pipeline import Pipeline

log = logging.getLogger(__name__)


def _stamp(path: Path | None) -> object:
    """Of a file, or of all in a folder: a model that is being copied in is tried again as each file lands."""
    try:
        files = () if path is None else sorted(path.iterdir()) if path.is_dir() else (path,)
        return [(status.st_ino, status.st_size, status.st_mtime_ns) for status in map(Path.stat, files)]
    except OSError:
        return None


@dataclass
class Stamps:
    """Taken before the first load, so that no change slips between the two."""

    model: Path | None
    allowlist: Path | None
    of_model: object
    of_allowlist: object

    @classmethod
    def of(cls, model: Path | None, allowlist: Path | None) -> Self:
        return cls(model, allowlist, _stamp(model), _stamp(allowlist))


class Reloader:
    def __init__(self, pipeline: Pipeline, stamps: Stamps, make_scorer: Callable[[Model], Scorer]) -> None:
        self._pipeline, self._stamps, self._make_scorer = pipeline, stamps, make_scorer
        self._loading = threading.Thread()
        self._loaded: queue.SimpleQueue[Scorer] = queue.SimpleQueue()

    def check(self) -> None:
        stamps = self._stamps
        while not self._loaded.empty():
            self._pipeline.scorer = self._loaded.get()
            self._pipeline.vitals.reloads += 1
            log.info("now scoring with model %s", self._pipeline.scorer.model.name)
        if not self._loading.is_alive() and (stamp := _stamp(stamps.model)) != stamps.of_model:
            stamps.of_model = stamp
            # In a thread: a TensorRT build takes minutes, and flows keep coming.
            self._loading = threading.Thread(target=self._load, daemon=True)
            self._loading.start()
        if stamps.allowlist and (stamp := _stamp(stamps.allowlist)) != stamps.of_allowlist:
            stamps.of_allowlist = stamp
            try:
                rules = read_allowlist(stamps.allowlist, self._pipeline.scorer.model.classes)
            except NidplugError as error:
                log.warning("keeping the allowlist in use: %s", error)
            else:
                self._pipeline.site.allowlist = rules
                log.info("the allowlist now has %d entries", len(rules))

    def _load(self) -> None:
        try:
            model = Model.load(self._stamps.model)
            if model.feature_set != self._pipeline.scorer.model.feature_set:
                raise ModelError(f"the new one takes {model.feature_set} features, which needs a restart")
            self._loaded.put(self._make_scorer(model))
        except NidplugError as error:
            self._pipeline.vitals.failed_reloads += 1
            log.warning("keeping the model in use: %s", error)
