"""`--report`, for `score` and `hunt`."""

import shlex
from collections.abc import Iterable, Sequence
from pathlib import Path

from nidplug.alerts.alert import Alert
from nidplug.base.text import counted
from nidplug.hunting.ranking import Host
from nidplug.hunting.search import Row
from nidplug.report.incident_page import Origin, write_report
from nidplug.settings import Settings
from nidplug.sources.logs.stdin import STDIN


def _option(flag: str, path: Path | None) -> list[str]:
    return [flag, str(path.absolute())] if path else []


def _origin(settings: Settings, logs: Sequence[Path], has_history: bool, note: str) -> Origin:
    """Without logs, the commands read the state. Paths are absolute, since they may be pasted anywhere."""
    source = _option("--state", settings.state_folder)
    if logs:
        # Scored again with another model or other networks, the logs might not give the same ids.
        source = ["LOGS" if path == STDIN else str(path.absolute()) for path in logs]
        source += _option("--model", settings.model)
        source += ["--local-nets", settings.local_nets] if settings.local_nets else []
    source += _option("--known-names", settings.known_names) + _option("--allowlist", settings.allowlist)
    return Origin(shlex.join(source), has_history, note)


def report_scored(
    path: Path,
    ranked: Iterable[Alert],
    hosts: list[Host],
    flows: int,
    settings: Settings,
    logs: Sequence[Path],
) -> None:
    rows = (Row(one, one.first_ts, int(one.evidence.get("sharing_hosts", 0)) or None) for one in ranked)
    note = f"From {counted(flows, 'flow')}."
    write_report(path, rows, _origin(settings, () if settings.state else logs, False, note), hosts)


def report_hunted(
    path: Path, rows: Iterable[Row], left_out: int, settings: Settings, logs: Sequence[Path]
) -> None:
    note = f"--limit left out {left_out:,} more." if left_out else ""
    write_report(path, rows, _origin(settings, logs, True, note))
