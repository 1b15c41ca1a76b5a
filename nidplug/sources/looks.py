"""conn_long and open_conn logs, whose rows are looks at connections that are still open."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from nidplug.base.arrays import to_numpy
from nidplug.flows import Flows
from nidplug.sources.merge import inserted, joined_logs, places_among
from nidplug.sources.reading import Reading

LOOK_LOGS = ("open_conn", "conn_long")
MOST_LOOKS = 1_000_000
_LOOK_LOG = re.compile(rf"(^|[.-]|^json_streaming_)({'|'.join(LOOK_LOGS)})(?![a-z])", re.IGNORECASE)


def is_look_log(path: Path) -> bool:
    return bool(_LOOK_LOG.search(path.name))


def _held(batches: Iterable[Flows], reading: Reading) -> Flows | None:
    """All of them, by their ends."""
    parts, count = [], 0
    for batch in batches:
        if len(batch) and count < MOST_LOOKS:
            parts.append(batch.cut(0, MOST_LOOKS - count))
        count += len(batch)
    if count > MOST_LOOKS:
        reason = f"only the first {MOST_LOOKS:,} of {count:,} rows are used: score fewer days at a time"
        reading.skip(" and ".join(LOOK_LOGS), reason)
    if not parts:
        return None
    looks = joined_logs(parts)
    looks.records["interim"] = True
    return looks.take(np.argsort(looks.records["ts"] + looks.records["duration"], kind="stable"))


def with_looks(batches: Iterable[Flows], look_batches: Iterable[Flows], reading: Reading) -> Iterator[Flows]:
    """Each look goes in at its time, and in any case before its connection's final row."""
    import pyarrow.compute as pc  # slow to import

    waiting = _held(look_batches, reading)
    for flows in batches:
        if not (waiting and len(flows)):
            yield flows
            continue
        # A look at an idle connection is dated after its last packet, which is the end of the final row.
        finals = to_numpy(pc.index_in(waiting.uids, flows.uids), np.int32, len(flows))
        places = np.minimum(places_among(flows, waiting), finals)
        if (is_due := places < len(flows)).any():
            yield inserted(flows, waiting.take(np.flatnonzero(is_due)), places[is_due])
            waiting = waiting.take(np.flatnonzero(~is_due))
        else:
            yield flows
    if waiting:
        yield waiting
