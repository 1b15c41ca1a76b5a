"""What earlier releases stored opens whole. The archives in `data` are never made again."""

import json
import re
import shutil
from contextlib import closing
from pathlib import Path

import pandas as pd
import pytest

from nidplug.alerts.policy import Policy
from nidplug.cli import run
from nidplug.sensor import Sensor
from nidplug.service.state.checkpoint import Checkpoint
from nidplug.sinks.remote.spool import Spool
from tests.service.test_link import BATCHES, linked
from tests.support.logs import beacon, flows_of, scan, tsv
from tests.support.program import alerts_in, cli, wait_until, zeek_rows
from tests.support.siem import http_server

DATA = Path(__file__).parent / "data"


def unpacked(name, folder):
    shutil.unpack_archive(DATA / name, folder, filter="data")
    return folder


@pytest.fixture
def release(tmp_path):
    return unpacked("release-0.1.0.tar.xz", tmp_path / "release")


@pytest.mark.parametrize(("flags", "name"), [((), "scores.csv"), (("--no-screen",), "scores-no-screen.csv")])
def test_a_retrained_model_gives_the_same_scores(release, tmp_path, flags, name):
    model = ("--model", release / "model", "--engine", "cpu", *flags)
    assert cli("score", release / "conn.log", *model, "--scores", tmp_path / "now.csv").exit_code == 0
    now = pd.read_csv(tmp_path / "now.csv").iloc[:, :3]
    pd.testing.assert_frame_equal(now, pd.read_csv(release / name), atol=1e-4)


def test_the_configuration_and_the_allowlist_mean_the_same(release, tmp_path):
    given = run.command.make_context("run", ["--config", str(release / "nidplug.toml")]).params
    assert (given["allowlist"], given["watch"]) == (release / "allow.toml", (Path("/opt/zeek/logs/current"),))
    assert (given["local_nets"], given["offline_port"], given["metrics_port"]) == (
        "10.0.0.0/8,2001:db8::/32",
        0,
        9464,
    )
    done = cli("score", release / "conn.log", "--allowlist", given["allowlist"], "--out", tmp_path)
    assert re.search(r"14\d flagged flows are on the allowlist", done.stderr)
    assert [alert["src"] for alert in alerts_in(tmp_path)] == ["10.0.0.2", "10.0.0.3"]


def test_a_killed_service_goes_on_from_its_checkpoint_journal_and_spool(release):
    """It had two alerts and an incident too small for one. The journal opens a third. All three wait to be sent."""
    out, before = release / "out", {alert["id"] for alert in alerts_in(release / "out")}
    _, _, columns, rows = (release / "next-rows.tsv").read_bytes().split(b"\n", 3)
    batch = {"session": "zeek_1", "offline": False, "number": 3, "answered": 0, "oldest": 1}
    with http_server() as siem, linked(out, "--webhook", siem.url) as (proxy, running):
        wait_until(
            lambda: {a["id"] for sent in siem.requests for a in json.loads(sent.body)} >= before, "the spool"
        )
        answer = proxy.send_batch(BATCHES[0], **batch, columns=columns.removeprefix(b"#fields\t"), rows=rows)
        running.stop()
    assert "warning" not in running.said
    assert "the spool holds 3 alerts" in running.said
    expected = json.loads((release / "alerts-after-next-rows.json").read_text())
    assert (len(before), len(expected)) == (3, 4)
    latest = {alert["src"]: alert for alert in alerts_in(out)}
    # Today's model judges the journal's flows again, and may start their incident a flow sooner or later.
    from_journal = expected.pop(2)
    assert abs(latest.pop(from_journal["src"])["flows"] - from_journal["flows"]) <= 1
    for now, then in zip(latest.values(), expected, strict=True):
        assert set(now["reasons"]) >= set(then.pop("reasons")[1:])
        del then["score"], then["severity"], then["model"]  # the first two now go by the evidence
        assert {key: now[key] for key in then} == then
        assert now["peers"][0]["flows"] == then["flows"]
        assert then["id"].encode() in answer  # Zeek had confirmed none
    assert len({row["src"] for row in zeek_rows(out / "notice.log")}) == 4


@pytest.mark.parametrize("vlan", [None, 20])
def test_a_checkpoint_of_a_followed_log_opens_whole(scorer, tmp_path, vlan):
    """It was written with the first 30 flows of `scan()` behind it."""
    checkpoint, sensor = Checkpoint(unpacked("checkpoint-1.tar.gz", tmp_path)), Sensor(scorer, Policy())
    [(key, position)] = checkpoint.positions.items()
    checkpoint.keep(key, sensor.parts)
    assert [log["offset"] for log in position["logs"].values()] == [len(tsv(scan(30)))]
    [alert] = sensor.score_all([flows_of(scan(60, vlan=vlan)[30:], tmp_path)])
    assert (alert.is_new, alert.uids[0]) == (False, "C1")
    assert alert.flows == alert.evidence["ports"] >= 57


def test_a_checkpoint_and_a_spool_of_format_2_open_whole(scorer, tmp_path, warnings):
    """They were written after a host had called two control servers, and the first 30 flows of `scan()`."""
    folder, sensor = unpacked("state-2.tar.gz", tmp_path / "state"), Sensor(scorer, Policy(), "east")
    Checkpoint(folder).keep("watch /var/log/zeek/conn.log", sensor.parts)
    control, scanning = sensor.score_all([flows_of(scan(60)[30:] + beacon(30, -700)[24:], tmp_path)])
    assert [control.id, scanning.id] == [alert["id"] for alert in alerts_in(folder)]
    assert (scanning.evidence["ports"], control.evidence["period_seconds"]) == (59, pytest.approx(30, 0.01))
    assert [peer.dst for peer in control.peers] == ["203.0.113.9", "198.51.100.77"]
    with closing(Spool(folder, 100)) as spool:
        waiting = list(spool.oldest("webhook", 100).values())
    assert [peer.dst for alert in waiting for peer in alert.new_peers] == ["198.51.100.77"]
    last = {alert.id: json.loads(json.dumps(alert.to_json())) for alert in waiting}
    assert all(last[then["id"]].items() >= then.items() for then in alerts_in(folder))
    assert warnings == []
