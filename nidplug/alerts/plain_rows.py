"""A ledger's rows as Python's own values, which are many times quicker to read than numpy's."""

from collections import namedtuple
from collections.abc import Callable
from typing import Any

import numpy as np

from nidplug.alerts.ledger import INCIDENT, PEER
from nidplug.flows import Records


def _reader(dtype: np.dtype[np.void]) -> Callable[[Records, int], Any]:
    """Its rows are named tuples. A field with several numbers is read as a record, so it is a tuple too."""
    assert dtype.fields
    names, (kinds, offsets) = list(dtype.fields), zip(*dtype.fields.values(), strict=True)
    formats = [[("", kind.base)] * kind.shape[0] if kind.shape else kind for kind in kinds]
    nested = np.dtype({"names": names, "formats": formats, "offsets": offsets, "itemsize": dtype.itemsize})
    row_type = namedtuple("row_type", names)  # type: ignore[misc]
    # Not `view`, whose checks take longer than the reading.
    return lambda table, row: row_type._make(np.ndarray(len(table), nested, table).item(row))


plain_incident, plain_peer = _reader(INCIDENT), _reader(PEER)
