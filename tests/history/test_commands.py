import json
import shutil
from contextlib import closing
from pathlib import Path

from nidplug.alerts.alert import ALERT, LEAD
from nidplug.history.database import NAME
from nidplug.history.queries import History
from tests.benchmarks import history_kills
from tests.support.history import START, Site, all_incidents, everything, made, total_flows
from tests.support.logs import beacon, row, save, scan, tsv
from tests.support.metrics import get, scrape
from tests.support.program import alerts_in, cli, engine, free_ports, wait_until


def test_kills_at_random_moments_leave_what_one_pass_gives(tmp_path):
    history_kills.kills(tmp_path, 2, seed=1)


def test_scoring_logs_again_counts_nothing_twice(tmp_path):
    log, state = save(tmp_path / "conn.log", tsv(scan(40))), tmp_path / "state"
    cli("score", log, "--out", tmp_path / "plain")
    assert not list(tmp_path.rglob(NAME))
    cli("score", log, "--state", state)
    first = everything(state)
    cli("score", log, "--state", state)
    assert (everything(state), total_flows(state)) == (first, 40)
    cli("score", save(log, tsv(scan(60))), "--state", state, "--out", tmp_path / "out")
    [kept], [told] = all_incidents(History(state)), alerts_in(tmp_path / "out")
    assert (total_flows(state), kept.id, kept.flows, kept.status) == (60, told["id"], told["flows"], ALERT)


def test_leads_are_written_beside_the_alerts_and_kept(tmp_path):
    slow = [row(n, ts=START + n * 1800 + n * 7 % 40, dst="45.9.8.7", src_port=40000 + n) for n in range(40)]
    out = ("--out", tmp_path / "out")
    done = cli("score", save(tmp_path / "a/conn.log", tsv(slow)), *out, "--state", tmp_path / "state")
    [lead] = map(json.loads, (tmp_path / "out/leads.jsonl").read_text().splitlines())
    assert "1 lead " in done.stderr
    assert [(kept.id, kept.status) for kept in all_incidents(History(tmp_path / "state"))] == [
        (lead["id"], LEAD)
    ]
    cli("score", save(tmp_path / "b/conn.log", tsv([row()])), *out)
    assert (tmp_path / "out/leads.jsonl").read_text() == ""


def test_the_history_moves_with_the_state_and_its_faults_stop_no_alert(tmp_path):
    out, state, log, port = (
        tmp_path / "out",
        tmp_path / "state",
        save(tmp_path / "conn.log", ""),
        free_ports(),
    )
    cli("score", save(tmp_path / "old/conn.log", tsv(beacon(5))), "--state", out)
    with engine(
        out, "--watch", log, "--state", state, "--metrics-port", port, "--checkpoint-seconds", 0.1
    ) as running:
        assert (total_flows(state), list(out.glob(f"{NAME}*"))) == (5, [])
        (state / NAME).unlink()
        (state / NAME).mkdir()
        save(log, tsv(scan()))
        wait_until(
            lambda: "the history can't be written" in get(port, "/health")[1] and alerts_in(out), "both"
        )
        assert scrape(port)["history_faults_total"] >= 2
        (state / NAME).rmdir()
        running.stop()
    assert total_flows(state) == 60
    assert "the history is being written again" in running.said


def test_a_history_of_format_1_opens_whole_and_goes_on(tmp_path, warnings):
    """The archive is never made again. Its checkpoint covers three of the four flows."""
    shutil.unpack_archive(Path(__file__).parents[1] / "data/history-1.tar.xz", tmp_path, filter="data")
    history = History(tmp_path)
    [before] = history.conversations("10.0.0.1", "203.0.113.9")
    assert (before["name"], before["agent"], before["flows"]) == ("c2.example", "CN=Some CA", 4)
    assert [(state.id, state.status) for state in all_incidents(history)] == [
        ("a" * 16, ALERT),
        ("b" * 16, LEAD),
    ]
    with closing(Site(tmp_path)) as site:
        site.add(made([7300, 7310], names="c2.example")).save()
    assert [hour["flows"] for hour in history.hours("10.0.0.1")] == [1, 1, 3]
    assert warnings == []
