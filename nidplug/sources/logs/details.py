"""What the classic feature sets need beyond the flow record."""

import numpy as np
import pyarrow as pa

from nidplug.base.arrays import codes_of, to_numpy
from nidplug.flows import DETAIL, FROM_ANY, FROM_PACKAGE, FROM_ZEEK, UNSW_SERVICES, Records

_ALIASES = {"tls": "ssl"}


def _service(text: str) -> int:
    names = [_ALIASES.get(name, name) for name in text.lower().split(",")]
    return next((code for code, name in enumerate(UNSW_SERVICES) if name in names), 0)


def _retransmissions(history: str, letter: str) -> int:
    """Zeek writes the letter at the 1st, 10th and 100th."""
    return int(10 ** (min(history.count(letter), 4) - 1))


def to_details(table: pa.Table) -> Records:
    details = np.zeros(table.num_rows, DETAIL)
    wanted = {"history", *(DETAIL.names or ())}
    column = {name: pa.concat_arrays(table[name].chunks) for name in table.column_names if name in wanted}
    details["service"], details["source"] = codes_of(column["service"], _service), FROM_ANY
    if "history" in column:
        details["source"] = FROM_ZEEK
        details["sloss"] = codes_of(column["history"], lambda history: _retransmissions(history, "T"))
        details["dloss"] = codes_of(column["history"], lambda history: _retransmissions(history, "t"))
    for name in column.keys() & {*(DETAIL.names or ())} - {"service", "source", "sloss", "dloss"}:
        values = to_numpy(column[name], np.bool_ if column[name].type == pa.bool_() else np.float64)
        details[name] = np.clip(np.nan_to_num(values.astype(np.float64)), 0, 1e12)
    if "trans_depth" in column:  # the package sets it on every row
        details["source"][~np.isnan(to_numpy(column["trans_depth"], np.float64, np.nan))] = FROM_PACKAGE
    return details
