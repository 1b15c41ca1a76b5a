"""Whether the logs that give names lie beside the flows."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from nidplug.doctor.diagnosis import Diagnosis
from nidplug.errors import InputError
from nidplug.events import LOGS
from nidplug.sources.lacking import USEFUL_LOGS, what_they_add
from nidplug.sources.logs.file_kinds import by_kind
from nidplug.sources.logs.one_log import read_log
from nidplug.sources.logs.writers import by_writer
from nidplug.sources.reading import Notes

_SAMPLED_BATCHES = 50


def check_side_logs(path: Path, logs: list[Path]) -> Iterator[Diagnosis]:
    flows, sides = by_kind(logs)
    lacking = USEFUL_LOGS.keys() - sides.keys()
    for log in filter(Path.is_file, (own[-1] for own in by_writer(flows))):
        if not lacking:
            return
        with suppress(InputError):  # EVE and mixed streams have them among the flows
            for batch in islice(read_log(log, Notes(events=True)), _SAMPLED_BATCHES):
                if batch.events is not None:
                    lacking.discard(LOGS[batch.events["log"][0]])
    if lacking:
        yield Diagnosis("ok", "input", f"{path}: {what_they_add(lacking)}")  # flows alone do work
