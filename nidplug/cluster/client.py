"""Hands each sensor's logs to a Dask scheduler, and gathers the alerts."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import numpy as np
from distributed import Client, KilledWorker, as_completed

from nidplug.alerts.alert import Alert
from nidplug.base.loopback import is_loopback
from nidplug.base.text import counted
from nidplug.cluster.errors import ClusterError
from nidplug.cluster.parts import Part, Starts, by_day
from nidplug.cluster.task import Job, Outcome, judge_day, score_sensor
from nidplug.counts import Counts
from nidplug.errors import NidplugError
from nidplug.sensor import DistinctIds
from nidplug.sources.logs.file_kinds import by_kind
from nidplug.sources.logs.one_log import first_ends
from nidplug.sources.looks import is_look_log
from nidplug.sources.order import oldest_file_first
from nidplug.sources.reading import Notes, Reading

log = logging.getLogger(__name__)

_CONNECT_SECONDS = 10


def require_safe(address: str) -> None:
    """Dask's messages are pickles, so whoever can change them on the way runs code here."""
    try:
        url = urlsplit(address if "://" in address else f"tcp://{address}")
        host = url.hostname if url.port and url.scheme in ("tcp", "tls") else None
    except ValueError:
        host = None
    if not host:
        raise ClusterError(f"{address} is no scheduler's address: write it as tcp://127.0.0.1:8786")
    if not is_loopback(host) and url.scheme != "tls":
        raise ClusterError(f"{address} is beyond loopback, so it needs tls://, or a tunnel")


@contextmanager
def _connected(address: str) -> Iterator[Client]:
    require_safe(address)
    try:
        with Client(
            address, timeout=_CONNECT_SECONDS, set_as_default=False, direct_to_workers=False
        ) as client:
            yield client
    except NidplugError:
        raise
    except KilledWorker as error:
        raise ClusterError(
            "one task killed worker after worker: do they have 1 GB for each thread?"
        ) from error
    except Exception as error:  # whatever a worker raises is raised again here
        raise ClusterError(f"the cluster at {address} failed: {type(error).__name__}: {error}") from error


def _days(client: Client, paths: list[Path], warm_up: float) -> list[Part]:
    """Of the flows alone, since the flow model reads no other log."""
    flows = by_kind(paths)[0]
    ends = dict(zip(flows, client.gather(client.map(first_ends, flows, pure=False)), strict=True))

    def dated(logs: list[Path]) -> tuple[list[Path], Starts]:
        """With about when each was begun. A flow is logged after it ends, and some long after."""
        logs = oldest_file_first(logs, ends.__getitem__, Notes())
        return logs, [float(np.median(ends[path])) if len(ends[path]) else None for path in logs]

    finals, looks = [path for path in flows if not is_look_log(path)], list(filter(is_look_log, flows))
    return by_day(*dated(finals), warm_up, [dated([look]) for look in looks])


def _account(outcomes: Sequence[Outcome], reading: Reading) -> None:
    for outcome in outcomes:
        for place, reason in outcome.notes.named:
            reading.skip(place, reason)
        reading.skipped += outcome.notes.skipped - len(outcome.notes.named)
        for topic, text in outcome.notes.warned.items():
            reading.warn(topic, text)
        reading.other_records += outcome.notes.other_records
        reading.lacking |= outcome.notes.lacking
    reading.refuse_or_skip([outcome.refusal for outcome in outcomes if outcome.refusal], len(outcomes))


def _submit(client: Client, name: str, paths: list[Path], job: Job, warm_up: float | None) -> list[Any]:
    """The futures of its days, if they are apart, and last that of the sensor."""
    paths = [path.absolute() for path in paths]  # a worker's working folder is anywhere
    submit = partial(client.submit, pure=False)  # the same paths may hold other flows than in an earlier run
    parts = [] if warm_up is None else _days(client, paths, warm_up)
    days = [submit(judge_day, part, job) for part in parts] if len(parts) > 1 else []
    return [*days, submit(score_sensor, name, paths, job, days)]


def score_sensors(
    address: str,
    sensors: Sequence[tuple[str, list[Path]]],
    job: Job,
    warm_up: float | None,
    reading: Reading,
    progress: Callable[[int, int, int], None],
) -> tuple[list[Alert], list[Alert], Counts]:
    """The alerts and the leads of these named logs. With a `warm_up`, in seconds, they are cut by day."""
    with _connected(address) as client:
        if not (workers := len(client.nthreads())):
            log.warning("the scheduler has no workers yet: waiting for one")
        submitted = [_submit(client, name, paths, job, warm_up) for name, paths in sensors]
        futures = [future for own in submitted for future in own]
        log.info("%s on %s", counted(len(futures), "task"), counted(workers, "worker"))
        ends, counts = [own[-1].key for own in submitted], Counts()
        by_end: dict[Any, Outcome] = {}
        for done, future in enumerate(as_completed(futures, loop=client.loop), 1):
            if future.key in ends:
                by_end[future.key] = future.result()
                counts += by_end[future.key].counts
            progress(done, len(futures), counts.flows)
            future.release()  # or it would be kept, and its worker's death would have it scored again
    outcomes, distinct = [by_end[key] for key in ends], DistinctIds()
    _account(outcomes, reading)
    named = [(name, outcome) for (name, _), outcome in zip(sensors, outcomes, strict=True)]
    alerts = [alert for name, outcome in named for alert in distinct(outcome.alerts, name)]
    return alerts, [lead for name, outcome in named for lead in distinct(outcome.leads, name)], counts
