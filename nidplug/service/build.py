"""From the settings to a service that is ready to run."""

import io
import logging
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing

from nidplug.alerts.policy import Policy
from nidplug.history.store import Store
from nidplug.judges.scorer import Scorer
from nidplug.link.finders import Finder, zeek_finders
from nidplug.model import Model
from nidplug.sensor import Sensor
from nidplug.service.delivery import Delivery
from nidplug.service.intakes.eve_socket import EveSocket
from nidplug.service.intakes.intake import Intake
from nidplug.service.intakes.pipe import Pipe
from nidplug.service.intakes.watch import Watch
from nidplug.service.intakes.zeek_link import ZeekLink
from nidplug.service.loop import TICK_SECONDS, Chore, Service
from nidplug.service.monitoring.distortions import Distortions
from nidplug.service.monitoring.health import Health
from nidplug.service.monitoring.status import STATUS_SECONDS, Status
from nidplug.service.reload import Reloader
from nidplug.service.sensors import Sensors
from nidplug.service.state.checkpoint import SCORED, Checkpoint
from nidplug.service.state.folders import Folders
from nidplug.settings import Settings
from nidplug.sinks.files.scores import open_scores
from nidplug.sinks.outputs import open_files, open_outbox
from nidplug.sinks.remote.own_traffic import REFRESH_SECONDS
from nidplug.sources.logs.read import SAMPLE, find_logs, read_logs
from nidplug.sources.logs.sensors import folder_of, sensor_names
from nidplug.sources.logs.stdin import STDIN
from nidplug.sources.reading import Reading

log = logging.getLogger(__name__)

_SENDING_SECONDS = 5.0  # at exit; what is left goes at the next start


def _intakes(
    settings: Settings,
    finders: dict[str, Finder],
    sensors: Sensors,
    checkpoint: Checkpoint,
    stop: threading.Event,
) -> Iterator[Intake]:
    paths = list(dict.fromkeys(settings.watch))
    here = [""] if settings.eve_socket or settings.joins_zeek else []
    names = sensor_names([*map(folder_of, paths), *here], settings.sensor_name)
    for path, name in zip(paths, names, strict=False):
        yield Pipe(sensors, name) if path == STDIN else Watch(sensors, checkpoint, path, name)
    if settings.eve_socket:
        yield EveSocket(sensors, settings.eve_socket, names[-1])
    # The others have taken their parts by now.
    checkpoint.forget(lambda key: not (key.startswith(SCORED) or (settings.joins_zeek and key in finders)))
    if settings.joins_zeek:
        yield ZeekLink(sensors, checkpoint, finders, settings, names[-1], stop)


def build(settings: Settings, stack: ExitStack, terminal: io.TextIOBase | None) -> Service:
    """All that it opens is closed with the stack."""
    finders, reloader = zeek_finders(settings), Reloader(settings)
    scorer = Scorer.of(Model.load(settings.model), settings)
    policy = Policy.of(settings, scorer.model.classes)
    policy.allowlist = reloader.own_traffic.after(policy.allowlist)
    # Compiling the kernels takes seconds on a first run, and no live flow should wait for that.
    if not scorer.model.needs_details:  # the sample has only the usual columns
        Sensor(scorer, Policy()).score_all(read_logs(find_logs([SAMPLE], events=True), Reading(events=True)))

    # Only now: until here there is nothing to save, and building a TensorRT plan takes minutes.
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        stack.callback(signal.signal, number, signal.signal(number, lambda *_: stop.set()))
    folders = stack.enter_context(Folders(settings))
    folders.hold()
    scores = (
        stack.enter_context(closing(open_scores(settings.scores, stop=stop.set))) if settings.scores else None
    )
    sinks = open_files(settings)
    if outbox := stack.enter_context(open_outbox(settings, _SENDING_SECONDS)):
        sinks.append(outbox)
        if not settings.state_folder:
            log.warning("without --out or --state, alerts that wait to be sent won't survive a restart")
    checkpoint, delivery = Checkpoint(settings.state_folder), Delivery(sinks, terminal)
    history = None
    if settings.state_folder:
        history = stack.enter_context(closing(Store(settings.state_folder, settings, policy)))
        checkpoint.when_saved.append(history.note_saved)
    sensors = Sensors(
        scorer, policy, checkpoint, delivery, scores, history, Distortions(settings.state_folder)
    )
    if settings.metrics_port:
        from nidplug.service.monitoring.server import serve_metrics  # slow to import

        stack.enter_context(
            serve_metrics(settings.metrics_port, Health(sensors, delivery, checkpoint, outbox))
        )
    intakes = [
        stack.enter_context(closing(intake))
        for intake in _intakes(settings, finders, sensors, checkpoint, stop)
    ]
    chores = [
        Chore(TICK_SECONDS, lambda: reloader.check(sensors)),
        Chore(STATUS_SECONDS, Status(sensors, delivery).tell, time.monotonic() + STATUS_SECONDS),
    ]
    if outbox:
        chores.append(Chore(REFRESH_SECONDS, lambda: reloader.own_traffic.refresh(outbox.tries)))
    return Service(sensors, intakes, delivery, checkpoint, folders, chores, settings.checkpoint_seconds, stop)
