import json
import shutil
import sqlite3
import tarfile
import threading
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import pytest

from nidplug.errors import OutputError
from nidplug.sinks.remote import Receipt, courier
from nidplug.sinks.remote.outbox import Outbox
from nidplug.sinks.remote.spool import NAME, Spool
from nidplug.sinks.remote.spool_file import FORMAT
from tests.support.logs import lines, row, save, scan, tsv
from tests.support.program import alerts_in, cli, engine, wait_until
from tests.support.siem import alert, closed_port, http_server, new_server, webhook

PLUGIN = """
from pathlib import Path

class Pager:
    def __init__(self, argument):
        self.path, self.tries = Path(argument), 0

    def write(self, alerts):
        self.tries += 1
        if self.tries == 1:
            raise RuntimeError("not yet")
        self.path.write_text(" ".join(alert.label for alert in alerts))
"""


def waiting(spool, name):
    return list(spool.oldest(name, 1000).values())


def test_a_hung_siem_stalls_nothing_and_its_alerts_survive_a_kill(tmp_path):
    """The logs are in --out, so the service's search for them passes the spool too."""
    log, release = save(tmp_path / "out/conn.log", tsv(scan())), threading.Event()
    out = log.parent
    with (
        http_server(lambda _: (release.wait(60) and 503, {})) as hung,
        http_server((200, {"code": 0})) as live,
    ):
        options = ["--watch", out, "--webhook", hung.url, "--splunk", live.url]
        with engine(out, *options, "--splunk-token-file", save(tmp_path / "token", "a")) as running:
            wait_until(lambda: hung.requests, "the first request")
            with log.open("a") as file:
                file.write(lines(scan(src="10.0.0.2", start=5)))
            wait_until(lambda: sum(len(sent.lines) for sent in live.requests) == 2, "both alerts at Splunk")
            assert (
                "another nidplug is sending" in cli("score", log, "--out", out, "--webhook", hung.url).stderr
            )
            assert "skipped" not in running.said
        hung.handle_error = lambda *_: None  # its client is gone
        release.set()
    with (
        http_server() as mended,
        engine(out, "--watch", tmp_path / "none", "--webhook", mended.url) as running,
    ):
        wait_until(lambda: mended.requests, "the spooled alerts")
        running.stop()
    [sent] = mended.requests
    assert [item["id"] for item in json.loads(sent.body)] == [item["id"] for item in alerts_in(out)]
    assert "sent 2 alerts to webhook" in running.said


def test_score_says_what_a_dead_siem_missed_and_sends_it_next_time(tmp_path):
    log, quiet = save(tmp_path / "conn.log", tsv(scan())), save(tmp_path / "quiet", tsv([row()]))
    with closed_port() as port:
        dead = ["--webhook", f"http://127.0.0.1:{port}"]
        assert "1 alert not sent to webhook: lost" in cli("score", log, *dead).stderr
        assert cli("score", log, "--out", tmp_path, *dead).exit_code == 1
        other = cli("score", quiet, "--out", tmp_path, "--syslog", f"tcp://127.0.0.1:{port}")
    assert "1 alert for webhook, which is not set up" in other.stderr
    assert (tmp_path / NAME).stat().st_mode & 0o777 == 0o600
    with http_server() as server:
        for _ in range(2):
            assert cli("score", quiet, "--out", tmp_path, "--webhook", server.url).exit_code == 0
    assert [[item["label"] for item in json.loads(sent.body)] for sent in server.requests] == [["Scan"]]


@pytest.mark.parametrize(("updates", "expected"), [(False, [5, 7, 8]), (True, [5, 6, 7, 8])])
def test_news_is_sent_and_other_updates_only_if_asked_for(updates, expected):
    later = [
        alert(1, flows=6, is_new=False),
        new_server(2, flows=7),
        alert(3, flows=8, is_new=False, is_milestone=True),
    ]
    with (
        http_server() as server,
        closing(Outbox([webhook(server.url)], Spool(None, 10), updates, 20)) as outbox,
    ):
        outbox.write([alert(), *later])
    assert [item["flows"] for sent in server.requests for item in json.loads(sent.body)] == expected


def test_no_later_state_takes_the_place_of_a_new_servers():
    spool, final = Spool(None, 10), alert(flows=9, is_new=False, is_milestone=True)
    update = alert(flows=6, is_new=False)
    for state in (alert(), new_server(host=2), update, new_server(host=3), update, final):
        spool.add(["a", "b"], [state])
    expected = [alert(), new_server(host=2), new_server(host=3), final]
    assert waiting(spool, "a") == waiting(spool, "b") == expected
    spool.put_last(list(spool.oldest("a", 1)))
    assert waiting(spool, "a") == [*expected[1:], alert()]


@pytest.mark.parametrize(("most", "kept"), [(3, [0, 1, 2]), (2, [0, 1])])
def test_a_full_spool_drops_updates_then_milestones_before_any_notice(most, kept):
    spool, grave = Spool(None, most), {"is_new": False, "severity": "critical"}
    spool.add(
        ["a"],
        [
            new_server(0, severity="low"),
            alert(1),
            alert(2, is_milestone=True, **grave),
            alert(2, **grave),
            alert(3, **grave),
        ],
    )
    spool.trim()
    assert [int(found.id, 16) for found in waiting(spool, "a")] == kept


@pytest.mark.parametrize("whole_folder", [True, False])
def test_a_deleted_spool_comes_back_with_what_waits(whole_folder, tmp_path, warnings):
    (out := tmp_path / "out").mkdir()
    with closing(Spool(out, 10)) as spool:
        spool.add(["a"], [alert(0), alert(1)])
        in_flight = spool.oldest("a", 1)
        shutil.rmtree(out) if whole_folder else (out / NAME).unlink()
        spool.add(["a"], [alert(2)])
        spool.remove(in_flight)
        with pytest.raises(OutputError, match="another nidplug"):
            Spool(out, 10)
    assert (out / NAME).stat().st_mode & 0o777 == 0o600
    with closing(Spool(out, 10)) as spool:
        assert waiting(spool, "a") == [alert(1), alert(2)]
    assert len(warnings) == 1


def test_a_spool_that_took_the_deleted_ones_place_keeps_its_alerts(tmp_path):
    (out := tmp_path / "out").mkdir()
    with closing(Spool(out, 10)) as spool:
        spool.add(["a"], [alert(0)])
        shutil.rmtree(out)
        out.mkdir()
        with closing(Spool(out, 10)) as other:
            other.add(["a"], [alert(1)])
        assert waiting(spool, "a") == [alert(0), alert(1)]


def test_delivery_goes_on_after_the_folder_is_deleted(tmp_path):
    (out := tmp_path / "out").mkdir()
    with (
        http_server((503, {})) as server,
        closing(Outbox([webhook(server.url)], Spool(out, 10), False, 20)) as outbox,
    ):
        outbox.write([alert(0)])
        wait_until(lambda: outbox.couriers[0].down, "the warning")
        shutil.rmtree(out.rename(tmp_path / "gone"))
        server.script[:] = [(200, {})]
        outbox.write([alert(1)])
    assert (outbox.couriers[0].delivered, outbox.undelivered) == (2, 0)


def test_the_first_releases_spool_is_migrated(tmp_path):
    with tarfile.open(Path(__file__).parents[1] / "data/release-0.1.0.tar.xz") as release:
        release.extractall(tmp_path, [item for item in release if NAME in item.name], filter="data")
    with closing(sqlite3.connect(tmp_path / "out" / NAME)) as database:
        stored = database.execute("SELECT destination, id FROM waiting ORDER BY number").fetchall()
    name = stored[0][0]
    with closing(Spool(tmp_path / "out", len(stored))) as spool:
        spool.add([name], [alert(is_new=False, is_milestone=True, severity="critical")])
        spool.trim()
        assert [(name, found.id) for found in waiting(spool, name)] == stored


def test_a_later_state_replaces_a_waiting_one_and_outlives_its_receipt():
    spool = Spool(None, 10)
    spool.add(["a"], [alert()])
    in_flight = spool.oldest("a", 10)
    spool.add(["a"], [alert(flows=9, is_new=False)])
    spool.remove(in_flight)
    assert waiting(spool, "a") == [alert(flows=9)]


def test_a_full_spool_drops_the_least_of_the_longest_queue(warnings):
    spool, critical = Spool(None, 4), alert(0, severity="critical")
    spool.add(["dead"], [critical, alert(1), alert(2, severity="low"), alert(3, is_new=False)])
    spool.add(["dead", "live"], [alert(4)])
    spool.trim()
    assert waiting(spool, "dead") == [critical, alert(1), alert(4)]
    assert waiting(spool, "live") == [alert(4)]
    assert (spool.dropped, warnings) == (2, ["the spool is full: dropped 2 alerts for dead"])


def test_a_live_server_gets_a_write_larger_than_the_spool_and_a_dead_one_leaves_the_bound():
    for status, expected in ((200, (9, 0)), (503, (0, 7))):
        with http_server((status, {})) as server:
            hook = webhook(server.url)
            with closing(Outbox([hook], Spool(None, 2), False, 20)) as outbox:
                outbox.write(list(map(alert, range(9))))
        assert (outbox.couriers[0].delivered, outbox.spool.dropped) == expected


def test_a_send_that_never_ends_is_told_of(warnings, monkeypatch):
    monkeypatch.setattr(courier, "_HUNG_SECONDS", 0)
    release = threading.Event()
    stuck = SimpleNamespace(name="stuck", batch=1, send=lambda _: release.wait(60) and Receipt())
    with closing(Outbox([stuck], Spool(None, 10), False, 20)) as outbox:
        outbox.write([alert(0)])
        wait_until(lambda: outbox.couriers[0].down, "the health check")
        outbox.write([alert(1)])
        release.set()
    assert "under way" in warnings[0]


def test_a_few_alerts_need_no_more_disk_and_many_give_it_back(tmp_path):
    def sizes():
        return {path.name: path.stat().st_size for path in tmp_path.iterdir()}

    spool, reserved = Spool(tmp_path, 9000), sizes()
    spool.add(["a"], list(map(alert, range(500))))
    assert sizes() == reserved
    spool.add(["a"], list(map(alert, range(4000))))
    spool.remove(range(9000))
    assert sizes()[NAME] < reserved[NAME] * 1.1


def test_a_full_disk_refuses_the_write_whole(tmp_path):
    spool, alerts = Spool(tmp_path, 9000), list(map(alert, range(3000)))
    spool._database.execute("PRAGMA max_page_count = 20")
    with pytest.raises(OutputError, match="full"):
        spool.add(["a"], alerts)
    spool.add(["a"], alerts[:1])
    assert waiting(spool, "a") == alerts[:1]


def test_damage_is_set_aside_and_a_newer_spool_is_refused(tmp_path, warnings):
    def change(statement):
        with closing(sqlite3.connect(tmp_path / NAME)) as database, database:
            database.execute(statement)

    save(tmp_path / NAME, "not a database" * 100)
    with closing(Spool(tmp_path, 10)) as spool:
        spool.add(["a"], [alert(0), alert(1)])
    assert (tmp_path / f"{NAME}.damaged").exists()
    change("UPDATE waiting SET alert = '{' WHERE number = 1")
    with closing(Spool(tmp_path, 10)) as spool:
        assert list(spool.oldest("a", 1).values()) == [alert(1)]
    assert ["damaged" in warning for warning in warnings] == [True, True]
    change(f"PRAGMA user_version = {FORMAT + 1}")
    with pytest.raises(OutputError, match="newer"):
        Spool(tmp_path, 10)


def test_a_sink_from_another_package_is_tried_again(tmp_path, monkeypatch):
    save(tmp_path / "site/pager_sink.py", PLUGIN)
    save(tmp_path / "site/pager-1.dist-info/METADATA", "Name: pager\nVersion: 1\n")
    save(tmp_path / "site/pager-1.dist-info/entry_points.txt", "[nidplug.sinks]\npager = pager_sink:Pager\n")
    monkeypatch.syspath_prepend(tmp_path / "site")
    result = cli("score", save(tmp_path / "conn.log", tsv(scan())), "--sink", f"pager={tmp_path / 'paged'}")
    assert result.exit_code == 0
    assert "RuntimeError: not yet" in result.stderr
    assert (tmp_path / "paged").read_text() == "Scan"
