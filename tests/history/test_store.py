import resource
import shutil
import sqlite3
import stat
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace

import numpy as np
import pytest

from nidplug.alerts.alert import ALERT, LEAD, Peer
from nidplug.errors import InputError, OutputError
from nidplug.flows import BY_PROXY
from nidplug.history import rollup, store
from nidplug.history.database import NAME
from nidplug.history.incidents import by_ids, ids_about, ids_like
from nidplug.history.queries import History
from nidplug.service.state import checkpoint
from tests.support.history import (
    INSIDE,
    OUTSIDE,
    SILENT,
    START,
    Site,
    all_incidents,
    everything,
    made,
    total_flows,
)
from tests.support.siem import alert

HOST, DAY = "10.0.0.1", 86400


@pytest.fixture
def opened(tmp_path):
    with ExitStack() as stack:

        def site(name="state", **settings):
            (tmp_path / name).mkdir(exist_ok=True)
            return stack.enter_context(closing(Site(tmp_path / name, **settings)))

        yield site


def busy(count, hours=3, seed=0):
    rng = np.random.default_rng(seed)
    hosts, servers = rng.integers(5, size=count), rng.integers(200, size=count)
    return made(np.linspace(0, hours * 3600 - 9, count), INSIDE + hosts, OUTSIDE + servers)


@contextmanager
def no_room():
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_a_conversation_goes_by_its_name_across_addresses_and_hours(opened):
    told = {"agent": "CN=Some CA", "fingerprint": "t13d"}
    site = opened().add(
        made([10, 20, 3700], dst=OUTSIDE + np.arange(3), names="c2.example", told=told),
        made([3800], src=INSIDE + 2, names="c2.example"),
        made([3900], dst=INSIDE + 80, dst_port=3128, names="c2.example", told={"by": BY_PROXY, "port": 8443}),
        made([4000], **SILENT),
        made([4100], src=OUTSIDE, names="c2.example"),
    )
    history = site.save()
    direct, bare, proxied = history.conversations(HOST)
    assert direct == told | {
        "sensor": "east",
        "segment": "",
        "src": HOST,
        "name": "c2.example",
        "dst": "203.0.113.2",
        "port": 443,
        "proto": 6,
        "proxied": 0,
        "first_seen": START + 10,
        "last_seen": START + 3702,
        "hours": 2,
        "flows": 3,
        "failed": 0,
        "sent": 300,
        "received": 3000,
        "seconds": 6,
        "of": 3,
        **dict.fromkeys(("score", "belief", "flow_doubt", "beacon_doubt", "upload_doubt"), 0),
    }
    assert (bare["name"], bare["failed"], proxied["port"], proxied["proxied"]) == ("203.0.113.9", 1, 8443, 1)
    assert [hour["flows"] for hour in history.hours(HOST, "C2.Example.")] == [2, 2]
    assert [hour["start"] for hour in history.hours(HOST, since=START + 3600)] == [START + 3600]
    assert history.destination("c2.example") == {
        "first_seen": START + 10,
        "last_seen": START + 4102,
        "hosts": 2,
    }
    assert {row["src"] for row in history.talkers("203.0.113.1")} == {HOST, "10.0.0.2", "outside"}
    assert history.destination("other.example") is None
    assert history.span() == (START, START + 7200)
    assert {stat.S_IMODE(path.stat().st_mode) for path in site.folder.glob(f"{NAME}*")} == {0o600}


def test_a_long_connection_counts_once_and_shows_while_it_is_open(opened):
    site = opened().add(made([0, 0], duration=[600, 4000], orig_bytes=[1e6, 2e6], interim=True))
    assert [(row["flows"], row["last_seen"]) for row in site.save().conversations(HOST)] == [
        (0, START + 4000)
    ]
    history = site.add(made([0], duration=8000, orig_bytes=3e6)).save()
    assert [(row["flows"], row["sent"], row["hours"]) for row in history.conversations(HOST)] == [(1, 3e6, 3)]


def test_odd_values_are_stored(opened):
    flows = made([0, 1e30, 2], duration=[np.nan, 1e300, 1], orig_bytes=np.inf, names="x", told={"agent": "a"})
    flows.named["name"][:, 0], flows.records["src"][:, 0] = 0xFF, 0xFD << 56
    with np.errstate(all="ignore"):
        history = opened(key="caf\udce9").add(flows).save()
    [row] = history.conversations("FD00::FFFF:A00:1")
    assert (row["name"], row["flows"], row["sensor"]) == ("\ufffd", 3, "caf\\udce9")


FLOODS = {
    "spoofed from outside": lambda n: {"src": (20 << 24) + n, "dst": INSIDE + 9} | SILENT,
    "spoofed from inside": lambda n: {"src": INSIDE + 1000 + n, "dst_port": n} | SILENT,
    "a scan": lambda n: {"dst_port": 1000 + n} | SILENT,
    "random names": lambda n: {"names": [f"{number}.example" for number in n]},
}


@pytest.mark.parametrize("flood", FLOODS)
def test_a_flood_takes_few_rows_and_hides_no_beacon(opened, flood):
    numbers = np.arange(20_000)
    noise, site = made(numbers / 10, **FLOODS[flood](numbers)), opened().add(made([0], dst_port=80))
    beacons = made(range(2100, 2120), dst=OUTSIDE + 1), made(range(2200, 2220), dst=OUTSIDE + 2, **SILENT)
    history = site.add(noise, *beacons).save()
    assert total_flows(site.folder) == 20_041
    assert history.select("SELECT count(*) AS rows FROM hours")[0]["rows"] < 1300
    for server in ("203.0.113.1", "203.0.113.2"):
        assert history.conversations(HOST, server)[0]["flows"] >= 19


@pytest.mark.parametrize("capacity", [64, 1 << 14])
@pytest.mark.parametrize("saved", [0, 2500])
def test_what_came_after_the_checkpoint_is_taken_back(opened, monkeypatch, saved, capacity):
    """Also where other flows come the second time, as from a socket."""
    monkeypatch.setattr(rollup, "_CAPACITY", capacity)
    flows, lost = busy(6000), busy(6000, seed=1)
    opened("once").add(flows).save()
    killed = opened().add(flows.cut(0, saved))
    if saved:
        killed.save()
    killed.add(flows.cut(saved, 4000), lost.cut(4000, 6000)).store.write()
    killed.close()
    site = opened()
    assert total_flows(site.folder) == saved
    site.add(*flows.cut(saved, 6000).steps(700)).save()

    def totals(name):
        history = History(site.folder.with_name(name))
        rows = (row for host in history.hosts() for row in history.conversations(host["src"]))
        return {(row["src"], row["name"]): (row["flows"], row["sent"]) for row in rows if row["flows"]}

    assert totals("state") == totals("once")


def test_a_lost_checkpoint_neither_wipes_the_history_nor_doubles_it(opened, warnings):
    flows = made(np.arange(100) * 60)
    first = opened().add(flows.cut(0, 60))
    first.save()
    first.close()
    (first.folder / checkpoint.NAME).unlink()
    opened().add(flows).save()
    assert total_flows(first.folder) == 100
    assert "adds no earlier flow" in warnings[0]


def test_old_hours_go_by_the_flows_time_and_not_by_a_stray_date(opened):
    site = opened(history_days=2).add(made([0], names="old.example"), made(np.arange(48) * 3600))
    site.store.add_incidents([replace(alert(), first_ts=START, last_ts=START)])
    history = site.add(made([365 * DAY, 400 * DAY, 500 * DAY]), made(9000 * DAY + np.arange(5) * 3600)).save()
    assert (history.span()[0], len(all_incidents(history))) == (START, 1)
    history = site.add(made(np.arange(48, 58) * 3600)).save()
    assert (history.span()[0], all_incidents(history)) == (START + 10 * 3600, [])
    assert history.destination("old.example") is None
    assert history.select("SELECT * FROM addresses") == []
    assert history.destination("203.0.113.9")["first_seen"] == START


def test_the_disk_budget_drops_the_oldest_hours_and_frees_their_space(opened, warnings):
    large = opened().add(busy(60_000, hours=100))
    large.save()
    large.close()
    assert (large.folder / NAME).stat().st_size > 1_400_000
    small = opened(history_disk=1)
    first, last = small.save().span()
    small.close()
    assert 800_000 < (large.folder / NAME).stat().st_size <= 1_000_000
    assert first > START
    assert last == START + 100 * 3600
    assert warnings == ["the history drops its oldest hours early: raise --history-disk"]


def test_an_incident_is_kept_in_its_latest_state(opened):
    site, state = opened(), replace(alert(), id="ab" * 8, name="c2.example")
    for flows, status in ((1, LEAD), (2, LEAD), (3, ALERT), (4, ALERT)):
        site.store.add_incidents([latest := replace(state, flows=flows, status=status)])
        history = site.save()
        assert all_incidents(history) == by_ids(history, ids_like(history, "aba", 5)) == [latest]
    assert ids_about(history, state.dst) == ids_about(history, state.src) == [state.id]
    assert ids_like(history, "ac", 5) == []


def test_a_lead_goes_once_an_alert_has_all_its_peers(opened):
    site, (one, other) = opened(), (Peer("203.0.113.9", name, 443, 20) for name in ("a.example", "b.example"))
    leads = [replace(alert(), id="1", peers=(one,)), replace(alert(), id="2", peers=(one, other))]
    site.store.add_incidents(replace(lead, status=LEAD) for lead in leads)
    site.save()
    site.store.add_incidents([replace(alert(), id="3", peers=(one,))])
    assert [state.id for state in all_incidents(site.save())] == ["2", "3"]


def test_a_reader_that_never_lets_go_neither_stalls_the_writer_nor_fills_the_disk(opened, monkeypatch):
    site = opened().add(made([0]))
    site.save()
    with closing(sqlite3.connect(site.folder / NAME)) as reader:
        reader.executescript("BEGIN; SELECT * FROM hours")
        site.add(made([1])).save()
        assert (total_flows(site.folder), site.store.failing) == (2, False)
        monkeypatch.setattr(store, "_MOST_LOG_BYTES", 1000)
        site.add(made([2])).save()
        assert (total_flows(site.folder), site.store.failing) == (2, True)
    site.store.update()
    assert (total_flows(site.folder), site.store.failing) == (3, False)


@pytest.mark.parametrize("start", [0, 8192])
@pytest.mark.parametrize("running", [False, True])
def test_a_damaged_store_is_set_aside(opened, warnings, running, start):
    site = opened().add(made([0, 1]))
    site.save()
    site.close()
    whole = (site.folder / NAME).read_bytes()
    (site.folder / NAME).write_bytes(whole[:start] + b"x" * (len(whole) - start))
    site = site if running else opened()
    site.add(made([2])).save()
    assert (total_flows(site.folder), site.store.faults, site.store.failing) == (3, 1, False)
    assert [f"{NAME}.damaged" in warning for warning in warnings] == [True]


def test_a_deleted_folder_gets_a_new_history(opened, warnings):
    site = opened().add(made([0, 1]))
    site.save()
    shutil.rmtree(site.folder)
    site.add(made([2])).store.write()
    assert site.store.failing
    site.folder.mkdir()
    site.store.update()
    assert (total_flows(site.folder), site.store.failing) == (3, False)
    assert "was deleted" in warnings[0]


@pytest.mark.parametrize("most", [100, 50_000])
def test_rows_wait_out_a_full_disk_and_a_restart_and_what_cannot_is_counted(
    opened, monkeypatch, warnings, most
):
    monkeypatch.setattr(store, "WRITE_AT", 50)
    monkeypatch.setattr(store, "MOST_WAITING", most)
    site = opened()
    with no_room():
        site.add(*busy(6000).steps(500)).store.write()
    site.checkpoint.save({})
    site.close()
    assert site.store.failing
    assert len(warnings) == 1
    assert bool(site.store.lost_flows) == (most == 100)
    assert total_flows(opened().folder) == 6000 - site.store.lost_flows


def test_a_newer_format_and_a_missing_history_are_refused(opened, tmp_path):
    with pytest.raises(InputError, match="has no history"):
        History(tmp_path)
    (site := opened()).close()
    with closing(sqlite3.connect(site.folder / NAME)) as database:
        database.execute("PRAGMA user_version = 2")
    for use in (opened, lambda: History(site.folder)):
        with pytest.raises(OutputError, match="from a newer nidplug"):
            use()


def test_any_cut_into_batches_gives_the_same(opened):
    flows = busy(3000)
    whole, pieces = opened("whole").add(flows), opened("pieces")
    whole.save()
    for piece in flows.steps(333):
        pieces.add(piece).store.write()
    assert everything(whole.folder) == everything(pieces.folder)
