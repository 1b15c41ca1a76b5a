"""notice.log, in Zeek's TSV or JSON form."""

from collections.abc import Sequence
from pathlib import Path

from nidplug.alerts.alert import Alert
from nidplug.alerts.classes import QUIET_SECONDS
from nidplug.base.json_out import to_text
from nidplug.sinks.files.own_file import OwnFile
from nidplug.sinks.files.zeek_tsv import MARK, header

_TSV_MARK = rb"#path\tnotice" + MARK
_JSON_MARK = rb'\A\{"_path":"notice","peer_descr":"nidplug",'  # Zeek never puts that key second
_EITHER_MARK = _TSV_MARK + b"|" + _JSON_MARK
_COLUMNS = {
    "ts": "time",
    "uid": "string",
    "id.orig_h": "addr",
    "id.orig_p": "port",
    "id.resp_h": "addr",
    "id.resp_p": "port",
    "fuid": "string",
    "file_mime_type": "string",
    "file_desc": "string",
    "proto": "enum",
    "note": "enum",
    "msg": "string",
    "sub": "string",
    "src": "addr",
    "dst": "addr",
    "p": "port",
    "n": "count",
    "peer_descr": "string",
    "actions": "set[enum]",
    "email_dest": "set[string]",
    "suppress_for": "interval",
    **{f"remote_location.{name}": "string" for name in ("country_code", "region", "city")},
    **{f"remote_location.{name}": "double" for name in ("latitude", "longitude")},
}


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.6f}"
    if isinstance(value, list):
        return ",".join(value) or "(empty)"
    return str(value)


def _is_plain(text: str) -> bool:
    return text.isprintable() and not ("\\" in text or "#" in text or '"' in text)


def _escaped(text: str) -> str:
    """As Zeek does it, and the two characters that trip pandas-based readers too."""
    return "".join(
        char if _is_plain(char) else "".join(f"\\x{byte:02x}" for byte in char.encode()) for char in text
    )


def _connection(alert: Alert) -> dict[str, object]:
    """The incident's first flow. It did not go to a new server, so that one's row has none."""
    if not alert.is_new:
        return {"proto": alert.proto}
    sample = alert.sample
    return {
        "uid": sample.uid,
        "id.orig_h": sample.src,
        "id.orig_p": sample.src_port,
        "id.resp_h": sample.dst,
        "id.resp_p": sample.dst_port,
        "proto": sample.proto,
    }


def _values(alert: Alert) -> dict[str, object]:
    return {
        "ts": alert.last_ts,
        **_connection(alert),
        "note": alert.note,
        "msg": alert.message,
        "sub": alert.label,
        "src": alert.src,
        "dst": alert.dst,
        "p": alert.dst_port,
        "n": alert.flows,
        "peer_descr": "nidplug",
        "actions": ["Notice::ACTION_LOG"],
        "email_dest": [],
        "suppress_for": float(QUIET_SECONDS),
    }


def _json_row(alert: Alert) -> str:
    values = {name: value for name, value in _values(alert).items() if value is not None}
    return to_text({"_path": "notice", "peer_descr": "nidplug"} | values, compact=True) + "\n"


def _tsv_row(alert: Alert) -> str:
    cells = [
        "-" if value is None else value if isinstance(value, str) else _cell(value)
        for value in map(_values(alert).get, _COLUMNS)
    ]
    return "\t".join(cells if _is_plain("".join(cells)) else map(_escaped, cells)) + "\n"


class NoticeLog:
    """A row for each incident, and for each new server of one. Other states are left to alerts.jsonl.

    As with Zeek, the JSON form has no header, and appears with the first notice.
    """

    def __init__(self, folder: Path, replace: bool, as_json: bool) -> None:
        self._row = _json_row if as_json else _tsv_row
        self._file = OwnFile(
            folder / "notice.log",
            _EITHER_MARK if replace else _JSON_MARK if as_json else _TSV_MARK,
            lambda: "" if as_json else header("notice", _COLUMNS),
            zeek_writes_it=True,
        )
        self._file.write("", replace)

    def write(self, alerts: Sequence[Alert]) -> None:
        if rows := "".join(self._row(alert.as_notice) for alert in alerts if alert.is_notice):
            self._file.write(rows)
