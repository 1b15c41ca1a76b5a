import json
import re
import shutil
import subprocess
import sys

import pandas as pd
import pytest
from zat.log_to_dataframe import LogToDataFrame

from nidplug.model import BUILT_IN
from tests.support.logs import public_data, read, row, save, scan, tsv
from tests.support.program import NIDPLUG, alerts_in, cli, zeek_rows


def test_the_demo_shows_its_six_attacks():
    result = cli("demo")
    assert result.exit_code == 0
    labels = sorted(re.findall(r"^\w{7} +[\d-]{10} [\d:]{8} +(\w+)", result.stdout, re.MULTILINE))
    assert labels == ["Brute_Force", *["Command_And_Control"] * 3, "Flood", "Scan"]


def test_onnx_runtime_keeps_no_device_id_to_report(tmp_path):
    environment = {"HOME": str(tmp_path), "XDG_CACHE_HOME": str(tmp_path)}
    subprocess.run([*NIDPLUG, "demo"], env=environment, capture_output=True, check=True)
    assert not list(tmp_path.rglob("deviceid"))


def test_an_output_that_cannot_be_written_is_refused_before_any_input_is_read(tmp_path):
    result = cli("score", save(tmp_path / "conn.log", "junk"), "--ecs", tmp_path / "conn.log/ecs.json")
    assert (result.exit_code, "can't make the folder" in result.stderr) == (2, True)


def test_the_files_written(office_log, tmp_path):
    for _ in range(2):  # a second run replaces the first one's
        assert cli("score", office_log, "--out", tmp_path, "--scores", tmp_path / "s.csv").exit_code == 0
    alerts, notices = alerts_in(tmp_path), LogToDataFrame().create_dataframe(str(tmp_path / "notice.log"))
    assert notices.shape == (4, 25)  # and ts, its index
    assert list(notices["note"]) == [f"Nidplug::{alert['label']}" for alert in alerts]
    assert list(notices["n"]) == [alert["flows"] for alert in alerts]
    keys = "id first_ts last_ts label score severity src dst dst_port proto flows uids"
    assert (
        " ".join(alerts[0])
        == keys + " community_id reasons technique model sensor behaviour name evidence peers"
    )
    scores = pd.read_csv(tmp_path / "s.csv")
    assert list(scores["uid"]) == [item["uid"] for item in zeek_rows(office_log)]
    assert scores["score"].between(0, 1).all()
    assert (scores["label"] != "Benign").sum() == sum(alert["flows"] for alert in alerts)


@pytest.mark.skipif(not shutil.which("zeek-cut"), reason="zeek-cut is not installed")
def test_zeek_cut_reads_the_notices(tmp_path):
    cli("score", save(tmp_path / "conn.log", tsv(scan())), "--out", tmp_path)
    cut = subprocess.run(
        ["zeek-cut", "note", "src"], input=(tmp_path / "notice.log").read_bytes(), capture_output=True
    )
    assert cut.stdout == b"Nidplug::Scan\t10.0.0.1\n"


@pytest.mark.parametrize("zeeks", ["#separator \\x09\n#path\tnotice\n#open\t2026-01-01-00-00-00\n", ""])
def test_no_file_of_anothers_is_overwritten(zeeks, tmp_path):
    log, _ = save(tmp_path / "conn.log", tsv(scan())), save(tmp_path / "notice.log", zeeks)
    assert "nidplug_notice.log" in cli("score", tmp_path, "--out", tmp_path).stderr
    assert (tmp_path / "notice.log").read_text() == zeeks
    assert len(zeek_rows(tmp_path / "nidplug_notice.log")) == 1
    for option in ("--scores", "--report"):
        assert cli("score", log, option, log).exit_code == 2
    assert log.read_text() == tsv(scan())


def test_exit_statuses(tmp_path):
    good, other = save(tmp_path / "good", tsv(scan())), save(tmp_path / "dns", tsv([{"ts": 1}], "dns"))
    bad = save(tmp_path / "bad", tsv([*scan(), row(port="x")]))
    cases = {(good,): 0, (bad,): 1, (other, good): 1, (other,): 2, (good, tmp_path / "none"): 2}
    assert {inputs: cli("score", *inputs).exit_code for inputs in cases} == cases
    assert "Scan" in cli("score", bad, "--scores", tmp_path / "s.csv").stdout
    cli("score", other, "--scores", tmp_path / "s.csv")
    assert len(pd.read_csv(tmp_path / "s.csv")) == 60  # a refusal leaves the earlier scores


def test_standard_input_without_torch_or_pandas():
    script = "import sys; from nidplug.cli import main; main(standalone_mode=False); print(*sys.modules)"
    done = subprocess.run(
        [sys.executable, "-c", script, "score", "-"], input=tsv(scan()), capture_output=True, text=True
    )
    assert "Scan" in done.stdout
    assert not {"torch", "pandas"} & set(done.stdout.split())


def test_hostile_text_stays_text(tmp_path):
    model = shutil.copytree(BUILT_IN, tmp_path / "model")
    manifest = (model / "model.json").read_text()
    save(model / "model.json", manifest.replace('"Scan"', json.dumps("=1+1\t<script>\n\x1b[2J")))
    log = save(tmp_path / "conn.log", tsv([*scan(uid='=cmd|"x",\x1b'), row(conn_state="\x1b[2J")]))
    outputs = ("--out", tmp_path, "--scores", tmp_path / "s.csv", "--report", tmp_path / "r.html")
    result = cli("score", log, "--model", model, *outputs, color=True)
    [notice] = zeek_rows(tmp_path / "notice.log")
    assert (notice["note"], notice["sub"]) == ("Nidplug::Attack", r"=1+1\x09<script>\x0a\x1b[2J")
    assert "\x1b" not in re.sub(r"\x1b\[\d+m", "", result.output) + (tmp_path / "s.csv").read_text()
    assert "<script>" not in (tmp_path / "r.html").read_text()
    assert pd.read_csv(tmp_path / "s.csv").iloc[-1, [0, 2]].str.startswith("'=").all()


def test_a_flag_beats_a_variable_which_beats_the_file(tmp_path):
    log, config = (
        save(tmp_path / "conn.log", tsv(scan())),
        save(tmp_path / "etc/n.toml", 'out = "file"\nno-screen = true'),
    )
    variable = {"NIDPLUG_OUT": str(tmp_path / "variable")}
    runs = [(["--out", tmp_path / "flag"], variable), ([], variable), ([], {})]
    for done, (flags, environment) in enumerate(runs, 1):
        assert (
            "100.0% through the GLT" in cli("score", log, "--config", config, *flags, env=environment).stderr
        )
        assert [(tmp_path / name).exists() for name in ("flag", "variable", "etc/file")] == [
            n < done for n in range(3)
        ]
    assert "did you mean engine" in cli("score", log, "--config", save(config, 'egnine = "cpu"')).stderr


def test_help_loads_nothing_heavy():
    done = subprocess.run(
        [NIDPLUG[0], "-X", "importtime", *NIDPLUG[1:], "--help"], capture_output=True, text=True
    )
    assert "zeek-path" in done.stdout
    assert "numpy" not in done.stderr


def test_public_benign_logs_stay_quiet(tmp_path):
    def alerts(pattern):
        [path] = public_data().glob(pattern)
        assert cli("score", path, "--out", tmp_path).exit_code == 0
        return len(alerts_in(tmp_path))

    assert sum(map(alerts, ["labelled/sme11-ubuntu*", "labelled/*pot-4-1*", "labelled/*pot-5-1*"])) <= 1
    assert alerts("logs/rotated-cloud-host") <= 100


def test_mirais_day_is_one_control_alert_with_its_true_period_and_four_floods(tmp_path):
    """Its log is far out of order, and one flood's first flows look like control traffic."""
    [path] = public_data().glob("labelled/*malware-34-1*")
    cli("score", path, "--out", tmp_path)
    control, *floods = alerts_in(tmp_path)
    assert [flood["label"] for flood in floods] == ["Flood"] * 4
    [peer], records = control["peers"], read(path)[0].records
    starts = pd.Series(records["ts"][records["dst_port"] == peer["dst_port"]])
    assert control["evidence"]["period_seconds"] == pytest.approx(starts.sort_values().diff().median(), 0.01)
