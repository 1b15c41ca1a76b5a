import shutil

from nidplug.model import BUILT_IN
from nidplug.service.state.checkpoint import NAME
from tests.support.logs import lines, row, save, scan, tsv
from tests.support.program import alerts_in, cli, engine, wait_until, zeek_rows


def append(path, rows):
    with path.open("a") as file:
        file.write(lines(rows))


def test_a_restart_in_mid_incident_gives_what_one_run_gives(office_log, tmp_path):
    text = office_log.read_text().splitlines(keepends=True)
    log, out = save(tmp_path / "logs/conn.log", "".join(text[:1900])), tmp_path / "out"
    with engine(out, "--watch", log.parent) as running:
        wait_until(lambda: len(running.scored) == 1892, "the first part")
        assert cli("run", "--watch", log, "--out", out).stderr.endswith(f"is writing to {out}\n")
        running.stop()
    with log.open("a") as file:
        file.writelines(text[1900:])
    with engine(out, "--watch", log.parent) as running:
        wait_until(lambda: len(running.scored) >= len(text) - 8, "the rest")
        running.stop()
    cli("score", log, "--out", tmp_path / "once", "--scores", tmp_path / "once.csv")
    assert sorted(alerts_in(out), key=lambda alert: alert["first_ts"]) == alerts_in(tmp_path / "once")
    assert len(zeek_rows(out / "notice.log")) == 4
    assert running.scored == [
        line.partition(",")[0] for line in (tmp_path / "once.csv").read_text().splitlines()[1:]
    ]


def test_after_a_kill_or_a_damaged_checkpoint_a_repeat_has_the_same_id(tmp_path):
    log, out = save(tmp_path / "conn.log", tsv(scan())), tmp_path / "out"
    with engine(out, "--watch", log):
        [alert] = wait_until(lambda: alerts_in(out), "the alert")
    save(out / NAME, "PK and no more")
    with engine(out, "--watch", log) as running:
        wait_until(lambda: len(running.scored) == 120, "the second reading")
        running.wait_for("damaged")
    assert [again["id"] for again in alerts_in(out)] == [alert["id"]]
    assert (out / f"{NAME}.damaged").exists()


def test_the_allowlist_and_the_model_change_without_a_restart(tmp_path):
    log, allowlist = save(tmp_path / "conn.log", tsv([row()])), save(tmp_path / "allow.toml", "")
    model = shutil.copytree(BUILT_IN, tmp_path / "model")
    with engine(tmp_path / "out", "--watch", log, "--allowlist", allowlist, "--model", model) as running:
        save(allowlist, '[[allow]]\nsrc = "10.0.0.1"\nlabel = "scan"\n')
        running.wait_for("now has 1 entries")
        save(allowlist, "[[allow]\n")
        running.wait_for("keeping the allowlist")
        save(model / "network.onnx", "damaged")
        running.wait_for("keeping the model in use")
        append(log, scan() + scan(src="10.0.0.2"))
        wait_until(lambda: len(running.scored) == 121, "both scans")
        running.stop()
    assert [alert["src"] for alert in alerts_in(running.out)] == ["10.0.0.2"]


def test_alerts_wait_for_an_output_that_fails(tmp_path):
    log, out = save(tmp_path / "conn.log", tsv([row()])), tmp_path / "out"
    with engine(out, "--watch", log) as running:
        (out / "alerts.jsonl").unlink()
        blockers = [out / "alerts.jsonl", out / "nidplug_alerts.jsonl"]
        for blocker in blockers:
            blocker.mkdir()
        append(log, scan())
        running.wait_for("alerts wait")
        assert len(zeek_rows(out / "notice.log")) == 1
        blockers[0].rmdir()
        running.stop()
    assert [alert["label"] for alert in alerts_in(out)] == ["Scan"]
