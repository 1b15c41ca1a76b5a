"""Hands each sensor's logs to a Dask scheduler, and gathers the alerts."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial, reduce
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
from nidplug.cluster.task import Job, Outcome, carry_on, finish, judge_later, score_first
from nidplug.counts import Counts
from nidplug.errors import NidplugError
from nidplug.sensor import DistinctIds
from nidplug.sources.logs.file_kinds import by_kind
from nidplug.sources.logs.one_log import first_ends
from nidplug.sources.looks import is_look_log
from nidplug.sources.order import oldest_file_first
from nidplug.sources.reading import Reading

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


def _parts(client: Client, paths: list[Path], warm_up: float | None, reading: Reading) -> list[Part]:
    paths = [path.absolute() for path in paths]  # a worker's working folder is anywhere
    if warm_up is None:
        return [Part(tuple(paths))]
    ends = dict(zip(paths, client.gather(client.map(first_ends, paths, pure=False)), strict=True))

    def dated(logs: list[Path]) -> tuple[list[Path], Starts]:
        """With about when each was begun. A flow is logged after it ends, and some long after."""
        logs = oldest_file_first(logs, ends.__getitem__, reading)
        return logs, [float(np.median(ends[path])) if len(ends[path]) else None for path in logs]

    flows, kinds = by_kind(paths)
    finals, looks = [path for path in flows if not is_look_log(path)], list(filter(is_look_log, flows))
    sides = [dated(own) for own in kinds.values()] + [dated([look]) for look in looks]
    return by_day(*dated(finals), warm_up, sides)


def _account(outcomes: Sequence[Outcome], reading: Reading) -> None:
    for outcome in outcomes:
        for place, reason in outcome.notes.named:
            reading.skip(place, reason)
        reading.skipped += outcome.notes.skipped - len(outcome.notes.named)
        for topic, text in outcome.notes.warned.items():
            reading.warn(topic, text)
        reading.other_records += outcome.notes.other_records
    reading.refuse_or_skip([outcome.refusal for outcome in outcomes if outcome.refusal], len(outcomes))


def _submit(client: Client, name: str, parts: list[Part], job: Job) -> tuple[list[Any], Any]:
    """The futures that read the parts, and the one that has their outcomes."""
    # Not pure: the same paths may hold other flows than in an earlier run.
    submit = partial(client.submit, pure=False)
    first, later = (
        submit(score_first, parts[0], job, name),
        [submit(judge_later, part, job) for part in parts[1:]],
    )
    return [first, *later], submit(finish, reduce(partial(submit, carry_on), later, first))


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
        submitted = [
            _submit(client, name, _parts(client, paths, warm_up, reading), job) for name, paths in sensors
        ]
        readers, ends = [future for some, _ in submitted for future in some], [end for _, end in submitted]
        log.info("%s on %s", counted(len(readers), "task"), counted(workers, "worker"))
        by_end: dict[Any, list[Outcome]] = {end.key: [] for end in ends}
        counts = Counts()
        for done, future in enumerate(as_completed([*readers, *ends], loop=client.loop), 1):
            if future.key in by_end:
                by_end[future.key] = future.result()
                counts = sum((outcome.counts for outcome in by_end[future.key]), counts)
            progress(done, len(readers) + len(ends), counts.flows)
            future.release()  # or it would be kept, and its worker's death would have it scored again
    outcomes = [outcome for some in by_end.values() for outcome in some]
    _account(outcomes, reading)
    for parts in by_end.values():
        reading.lacking |= set.intersection(*(outcome.notes.lacking for outcome in parts))
    distinct, distinct_leads = DistinctIds(), DistinctIds()
    wholes = [(name, whole) for (name, _), (whole, *_) in zip(sensors, by_end.values(), strict=True)]
    alerts = [alert for name, whole in wholes for alert in distinct(whole.alerts, name)]
    return alerts, [lead for name, whole in wholes for lead in distinct_leads(whole.leads, name)], counts
