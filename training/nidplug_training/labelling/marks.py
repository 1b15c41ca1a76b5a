"""Sources of labels for `nidplug label`: Suricata's alerts, and nidplug's own as an analyst marks them."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterator
from datetime import datetime
from ipaddress import ip_address, ip_network
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nidplug.alerts.classes import OTHER
from nidplug.alerts.policy import PRIVATE
from nidplug.alerts.rules import Rule
from nidplug.base.addresses import to_pair
from nidplug.base.compression import decompressed
from nidplug.base.slots import digest
from nidplug.errors import InputError
from nidplug.flows import TCP, UDP, Records
from nidplug.sources.logs.blocks import read_blocks
from nidplug.sources.reading import Reading
from nidplug_training.data.labels import behaviour_named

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


def _is_private(address: str) -> bool:
    return any(ip_address(address) in network for network in PRIVATE)


def alert_rules(path: Path, ids: Collection[str], reading: Reading) -> dict[str, Rule]:
    """For each id, the rule that picks its incident's hosts, port and time."""
    rules = {}
    for place, alert in _records(path, reading, b'"id"'):
        if str(alert.get("id")) not in ids:
            continue
        try:
            hosts: dict[str, Any] = {
                side: (ip_network(alert[side]),) for side in ("src", "dst") if alert[side]
            }
            ports = () if alert["dst_port"] is None else ((int(alert["dst_port"]),) * 2,)
            proto = alert["proto"] if alert["proto"] != "unknown_transport" else None
            # Its destination may only lead among several, and the mark is for all of them.
            seen = dict(alert.get("evidence") or {})
            if seen.get("hosts", 1) > 1:
                hosts.pop("dst", None)
            if seen.get("ports", 1) > 1:
                ports = ()
            span: dict[str, Any] = {
                "start": float(alert["first_ts"]) - 1e-3,
                "end": float(alert["last_ts"]) + 1e-3,
            }
            # At a proxy or a resolver, only the name tells its flows from the host's others.
            named = [
                peer["name"] for peer in alert.get("peers") or () if peer["name"] and _is_private(peer["dst"])
            ]
            names = tuple(map(str, named))
            rules[alert["id"]] = Rule(
                str(alert["label"]), ports=ports, proto=proto, names=names, **hosts, **span
            )
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(f"{place}: not one of nidplug's alerts: {error!r}") from error
    if lacking := sorted(set(ids) - rules.keys()):
        raise InputError(f"{path} holds no alert {', '.join(lacking)}")
    return rules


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
