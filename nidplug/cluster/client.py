"""Hands each sensor's logs to a Dask scheduler, and gathers the alerts."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

from distributed import Client, KilledWorker, as_completed

from nidplug.alerts.alert import Alert
from nidplug.base.loopback import is_loopback
from nidplug.base.text import counted
from nidplug.cluster.errors import ClusterError
from nidplug.cluster.parts import Part, by_day
from nidplug.cluster.stitch import stitched
from nidplug.cluster.task import Job, Outcome, score_part, start_of
from nidplug.counts import Counts
from nidplug.errors import NidplugError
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


def _parts(client: Client, paths: list[Path], warm_up: float | None) -> list[Part]:
    paths = [path.absolute() for path in paths]  # a worker's working folder is anywhere
    if warm_up is None:
        return [Part(tuple(paths))]
    return by_day(paths, client.gather(client.map(start_of, paths, pure=False)), warm_up)


def _account(outcomes: Sequence[Outcome], reading: Reading) -> None:
    refusals = [outcome.refusal for outcome in outcomes if outcome.refusal]
    if len(refusals) == len(outcomes):
        raise refusals[0]
    for outcome in outcomes:
        for place, reason in outcome.notes.named:
            reading.skip(place, reason)
        if outcome.refusal:
            reading.skip("skipped", str(outcome.refusal))
        reading.skipped += outcome.notes.skipped - len(outcome.notes.named)
        reading.other_records += outcome.notes.other_records


def score_sensors(
    address: str,
    sensors: Sequence[list[Path]],
    job: Job,
    warm_up: float | None,
    reading: Reading,
    progress: Callable[[int, int, int], None],
) -> tuple[list[list[Alert]], Counts]:
    """Each sensor's alerts. With a `warm_up`, in seconds, its logs are cut by day."""
    with _connected(address) as client:
        if not (workers := len(client.nthreads())):
            log.warning("the scheduler has no workers yet: waiting for one")
        # Not pure: the same paths may hold other flows than in an earlier run.
        futures = [
            [client.submit(score_part, part, job, pure=False) for part in _parts(client, paths, warm_up)]
            for paths in sensors
        ]
        every, counts, done = [future for parts in futures for future in parts], Counts(), {}
        log.info("%s on %s", counted(len(every), "task"), counted(workers, "worker"))
        for future in as_completed(every, loop=client.loop):
            done[future.key] = future.result()
            counts += done[future.key].counts
            progress(len(done), len(every), counts.flows)
            future.release()  # or its worker's death would have it scored again
    _account([done[future.key] for future in every], reading)
    return [stitched(done[future.key] for future in parts) for parts in futures], counts
