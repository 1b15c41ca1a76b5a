"""Whether the sensor distorts the traffic: by a sample of its logs, and by what the service has found."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import msgspec

from nidplug.alerts.policy import Policy
from nidplug.counts import Counts
from nidplug.doctor.diagnosis import Diagnosis
from nidplug.errors import NidplugError
from nidplug.judges.scorer import Scorer
from nidplug.model import Model
from nidplug.sensor import flow_detector
from nidplug.service.monitoring.distortions import NAME, RECENT_FLOWS
from nidplug.settings import Settings
from nidplug.sources.follow.rotations import live_logs
from nidplug.sources.logs.folders import flow_logs_in
from nidplug.sources.logs.read import read_logs
from nidplug.sources.logs.writers import by_writer
from nidplug.sources.reading import Notes

_LOGS_TRIED = 3  # the live one is empty just after a rotation


def _diagnosis(place: str, sentence: str) -> Diagnosis:
    seen, _, fix = sentence.rpartition(": ")
    return Diagnosis("warn", "sensor", f"{place}: {seen}", fix)


def _sample(logs: list[Path], settings: Settings) -> Counts:
    model = Model.load(settings.model)
    detector = flow_detector(Scorer(model, "cpu"), Policy.of(settings, model.classes))
    for flows in read_logs(logs, Notes(model.needs_details)):
        detector.run([flows])
        if detector.counts.flows >= RECENT_FLOWS:
            break
    return detector.counts


def _sampled(path: Path, settings: Settings) -> Iterator[Diagnosis]:
    logs = flow_logs_in(path) if os.path.isdir(path) else live_logs(path)
    writers = by_writer(filter(os.path.isfile, logs))
    for age in range(1, _LOGS_TRIED + 1):
        latest = [own[-age] for own in writers if len(own) >= age]
        with suppress(NidplugError, OSError):  # other checks name a bad model, site or file
            if latest and (counts := _sample(latest, settings)).flows:
                yield from (
                    _diagnosis(str(path if latest[1:] else latest[0]), words)
                    for words in counts.distortions.values()
                )
                return


def _found_by_service(file: Path) -> Iterator[Diagnosis]:
    try:
        said = msgspec.json.decode(file.read_bytes(), type=list[str])
    except (FileNotFoundError, NotADirectoryError):
        return
    except (OSError, msgspec.DecodeError) as error:
        fix = "run this as the service's user, or delete the file"
        yield Diagnosis("warn", "sensor", f"{file} can't be read: {error}", fix)
    else:
        yield from (_diagnosis("the service found", words) for words in said)


def check_distortions(settings: Settings) -> Iterator[Diagnosis]:
    sampled = [diagnosis for path in settings.watch for diagnosis in _sampled(path, settings)]
    yield from sampled
    if settings.state_folder:
        known = {diagnosis.fix for diagnosis in sampled}
        yield from (new for new in _found_by_service(settings.state_folder / NAME) if new.fix not in known)
