"""More alerts than the outputs take at once."""

import csv
import io

from nidplug.cli import hunt, score, score_logs
from tests.benchmarks.sinks import write_scans
from tests.support.program import alerts_in, cli, zeek_rows

HOSTS = 520


def test_every_output_has_every_alert_in_order(tmp_path, monkeypatch):
    monkeypatch.setattr(score_logs, "_STORED_AT_ONCE", 200)
    monkeypatch.setattr(score, "_PRINTED_AT_ONCE", 333)
    monkeypatch.setattr(hunt, "_CSV_ROWS", 200)
    log, out, state = write_scans(tmp_path / "conn.log", HOSTS), tmp_path / "out", tmp_path / "state"
    printed = cli("score", log, "--out", out, "--state", state).stdout.split("\n\n")[0].splitlines()
    alerts = alerts_in(out)
    assert [alert["src"] for alert in alerts] == [f"10.0.{host >> 8}.{host & 255}" for host in range(HOSTS)]
    assert len(zeek_rows(out / "notice.log")) == HOSTS
    assert [line[:7] for line in printed[1::2]] == [alert["id"][:7] for alert in alerts]
    hunted = csv.DictReader(io.StringIO(cli("hunt", "--state", state, "--csv").stdout))
    assert sorted(row["id"] for row in hunted) == sorted(alert["id"] for alert in alerts)
