"""Sources of labels for `nidplug label`: Suricata's alerts, and nidplug's own as an analyst marks them."""

import json
import logging
from collections import defaultdict
from collections.abc import Collection, Iterator
from datetime import datetime
from ipaddress import ip_address
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nidplug.alerts.classes import OTHER
from nidplug.base.addresses import to_pair
from nidplug.base.compression import decompressed
from nidplug.base.slots import digest
from nidplug.base.text import counted
from nidplug.errors import InputError
from nidplug.flows import TCP, UDP, Records
from nidplug.hunting.coverage import Coverage
from nidplug.hunting.marks import NAME, read_marks
from nidplug.hunting.search import full_ids
from nidplug.model import BENIGN
from nidplug.sources.logs.blocks import read_blocks
from nidplug.sources.reading import Reading
from nidplug_training.data.labels import behaviour_named

log = logging.getLogger(__name__)

_LEAST_SEVERITY = 2  # Suricata's 3 is mostly policy and protocol notes
_CLOCK_SLACK = 2.0


def _records(path: Path, reading: Reading, cue: bytes) -> Iterator[tuple[str, dict[str, Any]]]:
    """The JSON objects on the lines that hold `cue`, each with its place."""
    with path.open("rb") as file:
        for block in read_blocks(decompressed(file), str(path), reading):
            for number, line in enumerate(block.data.split(b"\n"), block.first_line):
                if cue in line:
                    try:
                        yield f"{path}:{number}", dict(json.loads(line))
                    except (ValueError, TypeError, RecursionError):
                        reading.skip(f"{path}:{number}", "not a JSON object")


def marked_alerts(
    path: Path, false_ids: Collection[str], true_ids: Collection[str], reading: Reading
) -> dict[Coverage, str]:
    """The flows of each marked alert, as of its last state, and their label."""
    prefixes = tuple(prefix.lower() for prefix in (*false_ids, *true_ids))
    records = _records(path, reading, b'"id"')
    alerts = {
        name: (at, alert) for at, alert in records if (name := str(alert.get("id"))).startswith(prefixes)
    }
    false, true = (full_ids(some, alerts, f"{path} holds") for some in (false_ids, true_ids))
    if both := set(false) & set(true):
        raise InputError(f"{', '.join(sorted(both))} can't be both false and true")
    marked: dict[Coverage, str] = {}
    for name in dict.fromkeys(false + true):
        marked |= _marked(*alerts[name], is_true=name in true)
    return marked


def _marked(place: str, alert: dict[str, Any], is_true: bool) -> dict[Coverage, str]:
    try:
        coverage = Coverage(alert, is_attack=is_true)
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"{place}: not one of nidplug's alerts: {error!r}") from error
    return {coverage: coverage.label if is_true else BENIGN}


def marked_in_state(folder: Path | None) -> dict[Coverage, str]:
    """The same, for those of `nidplug mark`. The true ones come last, so that they stand."""
    if folder is None:
        return {}
    if not folder.is_dir():
        raise InputError(f"--state: there is no folder {folder}")
    marked: dict[Coverage, str] = {}
    for name, mark in sorted(read_marks(folder).items(), key=lambda item: item[1].is_true):
        marked |= _marked(f"{folder / NAME}: {name}", mark.alert, mark.is_true)
    return marked


def tell_matches(coverage: Coverage, label: str, flows: int) -> None:
    if flows:
        log.info("alert %s: %s labelled %s", coverage.id, counted(flows, "flow"), label)
    else:
        log.warning("alert %s matched no flow", coverage.id)


def _connection_keys(src: Any, src_port: Any, dst: Any, dst_port: Any) -> NDArray[np.int64]:
    """The same in both directions, since a rule may fire on the answer."""
    keys: NDArray[np.int64] = digest(*src.T, src_port) + digest(*dst.T, dst_port)
    return keys


class SuricataAlerts:
    """Finds the flow of each alert by its addresses, ports and time, so it labels Zeek's logs too."""

    def __init__(self, paths: Collection[Path], reading: Reading) -> None:
        self._alerts: dict[int, list[tuple[float, str]]] = defaultdict(list)
        for path in paths:
            found = False
            for place, record in _records(path, reading, b'"signature"'):
                try:
                    found |= self._add(record)
                except (KeyError, TypeError, ValueError, OverflowError) as error:
                    reading.skip(place, f"not a usable EVE alert: {error!r}")
            if not found:
                raise InputError(f"{path} holds no EVE alert records")
        self._keys = np.array(list(self._alerts), np.int64)

    def _add(self, record: dict[str, Any]) -> bool:
        if record.get("event_type") != "alert":
            return False
        alert = record["alert"]
        if alert["severity"] <= _LEAST_SEVERITY:
            ends = [
                (
                    to_pair(ip_address(record[f"{side}_ip"]))[None],
                    np.array([record.get(f"{side}_port", 0)], np.uint16),
                )
                for side in ("src", "dest")
            ]
            label = (
                behaviour_named(alert["signature"])
                or behaviour_named(alert.get("category", ""))
                or OTHER.note
            )
            moment = datetime.fromisoformat(record["timestamp"]).timestamp()
            self._alerts[int(_connection_keys(*ends[0], *ends[1])[0])].append((moment, label))
        return True

    def labels(self, records: Records) -> Iterator[tuple[int, str]]:
        """The row and class of each flow that an alert fired on."""
        ported = np.isin(records["proto"], (TCP, UDP))
        keys = _connection_keys(
            records["src"], records["src_port"] * ported, records["dst"], records["dst_port"] * ported
        )
        for row in np.flatnonzero(np.isin(keys, self._keys)).tolist():
            start, seconds = records["ts"][row] - _CLOCK_SLACK, records["duration"][row] + 2 * _CLOCK_SLACK
            found = {label for moment, label in self._alerts[keys[row]] if 0 <= moment - start <= seconds}
            if found:
                yield row, min(found, key=lambda label: (label == OTHER.note, label))
