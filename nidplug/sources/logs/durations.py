"""The unit of a `duration` column whose name doesn't give one. pandas saves it in the unit of the times."""

import numpy as np
import pyarrow as pa

from nidplug.base.arrays import to_numpy
from nidplug.errors import InputError
from nidplug.sources.logs import columns
from nidplug.sources.reading import Reading

_UNITS = {1e3: "milliseconds", 1e6: "microseconds", 1e9: "nanoseconds"}
_ENOUGH = 8  # different whole durations, with no fraction among them, are no chance
_DAY = 86400
_CURE = "To state the unit, name the column duration_s, duration_ms, duration_us or duration_ns"


class Durations:
    """One file's. A sensor measures microseconds, so one fraction shows that they are seconds."""

    def __init__(self, name: str, reading: Reading) -> None:
        self._name, self._reading = name, reading
        self.are_seconds = False

    def in_seconds(self, table: pa.Table) -> pa.Table:
        if self.are_seconds:
            return table
        given = pa.concat_arrays(table["duration"].chunks)
        values = to_numpy(given, np.float64)
        lasting = values[(values > 0) & np.isfinite(values)]
        self.are_seconds = bool((lasting % 1).any())
        if self.are_seconds or not len(lasting):
            return table
        times = pa.concat_arrays(table["ts"].chunks)
        ticks = 1.0
        if times.type == pa.float64():
            ticks = float(np.sort(columns.ticks_of(to_numpy(times, np.float64)))[len(times) // 2])
        fact = f"{self._name}: every duration is a whole number"
        if ticks > 1:
            self._reading.warn(
                "durations", f"{fact}, so they are read as {_UNITS[ticks]}, like the times. {_CURE}"
            )
            place = table.column_names.index("duration")
            return table.set_column(place, "duration", columns.with_values(given, values / ticks))
        if len(np.unique(lasting)) >= _ENOUGH:
            if np.median(lasting) > _DAY:
                raise InputError(f"{fact}, and most are too large to be seconds. {_CURE}")
            self._reading.warn("durations", f"{fact}, unlike Zeek's. They are read as seconds. {_CURE}")
        return table
