"""Takes up a changed model or allowlist while the service runs, and keeps the old one if the new is damaged."""

import logging
import os
import queue
import threading
from pathlib import Path

from nidplug.alerts.allowlist import allowlist_of, allowlist_paths
from nidplug.errors import ModelError, NidplugError
from nidplug.judges.scorer import Scorer
from nidplug.model import Model
from nidplug.service.sensors import Sensors
from nidplug.settings import Settings
from nidplug.sinks.remote.own_traffic import OwnTraffic

log = logging.getLogger(__name__)


def _stamp(path: Path | None) -> object:
    """Of a file, or of all in a folder: a model that is being copied in is tried again as each file lands."""
    try:
        files = () if path is None else sorted(path.iterdir()) if path.is_dir() else (path,)
        return [(status.st_ino, status.st_size, status.st_mtime_ns) for status in map(Path.stat, files)]
    except OSError:
        return None


def _stamps(settings: Settings) -> object:
    """Of the allowlist's files. One that couldn't be read is tried again once it can."""
    return [(_stamp(path), os.access(path, os.R_OK)) for path in allowlist_paths(settings)]


class Reloader:
    """To be made before the first load, so that no change slips between the two."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._model_stamp, self._allowlist_stamp = _stamp(settings.model), _stamps(settings)
        self.own_traffic = OwnTraffic(settings)
        self._loading = threading.Thread()
        self._loaded: queue.SimpleQueue[Scorer] = queue.SimpleQueue()

    def check(self, sensors: Sensors) -> None:
        while not self._loaded.empty():
            sensors.adopt(self._loaded.get())
            sensors.vitals.reloads += 1
            log.info("now scoring with model %s", sensors.scorer.model.name)
        if not self._loading.is_alive() and (stamp := _stamp(self._settings.model)) != self._model_stamp:
            self._model_stamp = stamp
            # In a thread: a TensorRT build takes minutes, and flows keep coming.
            self._loading = threading.Thread(target=self._load, args=(sensors,), daemon=True)
            self._loading.start()
        if (stamp := _stamps(self._settings)) != self._allowlist_stamp:
            self._allowlist_stamp = stamp
            try:
                rules = allowlist_of(self._settings, sensors.scorer.model.classes)
            except NidplugError as error:
                log.warning("keeping the allowlist in use: %s", error)
            else:
                sensors.policy.allowlist = rules
                log.info("the allowlist now has %d entries", len(rules))
        sensors.policy.allowlist = self.own_traffic.after(sensors.policy.allowlist)

    def _load(self, sensors: Sensors) -> None:
        try:
            model = Model.load(self._settings.model)
            if model.feature_set != sensors.scorer.model.feature_set:
                raise ModelError(f"the new one takes {model.feature_set} features, which needs a restart")
            self._loaded.put(Scorer.of(model, self._settings))
        except NidplugError as error:
            sensors.vitals.failed_reloads += 1
            log.warning("keeping the model in use: %s", error)
