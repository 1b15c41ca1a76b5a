"""A feature set as a table, one row for each flow."""

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa

from nidplug.features import stream
from nidplug.features.classic.common import ClassicSet, Columns, Past
from nidplug.features.sets import CLASSIC, classic_set
from nidplug.flows import FROM_PACKAGE, Flows, Records

_STEP = 1 << 15


def schema_of(feature_set: str) -> pa.Schema:
    if feature_set not in CLASSIC:
        return pa.schema(dict.fromkeys(stream.NAMES, pa.float32()))
    chosen = classic_set(feature_set)
    kinds = dict.fromkeys(chosen.vocabularies, pa.string()) | dict.fromkeys(chosen.fractional, pa.float64())
    return pa.schema({name: kinds.get(name, pa.int64()) for name in chosen.names})


def _classic_columns(chosen: ClassicSet, found: Columns, details: Records) -> Iterator[pa.Array]:
    """What a source can't give is null, never a made-up zero."""
    for name in chosen.names:
        if chosen.needs.get(name, 0) > FROM_PACKAGE:
            yield pa.nulls(len(details))
        elif name in chosen.vocabularies:
            yield pa.array(chosen.vocabularies[name]).take(found[name].astype(np.int32))
        else:
            values = np.minimum(found[name].astype(np.float64), 1e18)
            values = values.round(6) if name in chosen.fractional else values.astype(np.int64)
            yield pa.array(values, mask=details["source"] < chosen.needs.get(name, 0))


def feature_tables(batches: Iterable[Flows], feature_set: str) -> Iterator[tuple[Flows, pa.Table]]:
    """The flows must have been read with their details."""
    schema, own = schema_of(feature_set), stream.FeatureStream()
    chosen = classic_set(feature_set) if feature_set in CLASSIC else None
    past = Past(chosen.depth if chosen else 0)
    for flows in (step for batch in batches for step in batch.steps(_STEP)):
        if chosen and flows.details is not None:
            arrays = list(
                _classic_columns(chosen, chosen.extract(past, flows.records, flows.details), flows.details)
            )
        else:
            arrays = list(map(pa.array, own.extract(flows.records).values))
        yield flows, pa.Table.from_arrays(arrays, schema=schema)
