"""Sensors and VLANs each have a context, and a state carries it from one `score` to the next."""

import gzip
import json
import os
import signal
import socket
import subprocess
from pathlib import Path

import pandas as pd
import pytest

from nidplug.sources.logs.read import read_logs
from nidplug.sources.logs.sensors import folder_of
from nidplug.sources.reading import Reading
from tests.support.logs import beacon, csv, in_time_order, json_lines, row, save, scan, tsv
from tests.support.offices import END, HEADER, office
from tests.support.program import NIDPLUG, alerts_in, cli, unread_bytes, wait_until

HERE = socket.gethostname()


def eve_record(port, vlan=(), host="east"):
    at = f"2026-01-01T00:00:00.{port:06}+0000"
    flow = {
        "pkts_toserver": 1,
        "bytes_toserver": 66,
        "pkts_toclient": 0,
        "bytes_toclient": 0,
        "start": at,
        "end": at,
    }
    ends = {
        "src_ip": "10.0.0.1",
        "src_port": 40000,
        "dest_ip": "10.0.0.2",
        "dest_port": port,
        "proto": "TCP",
    }
    head = {"timestamp": at, "flow_id": port, "event_type": "flow", "host": host} | (
        {"vlan": vlan} if vlan else {}
    )
    return json.dumps(head | ends | {"flow": flow, "tcp": {"tcp_flags_ts": "02"}}) + "\n"


def scored(out, *arguments):
    assert cli("score", *arguments, "--out", out).exit_code == 0
    return alerts_in(out)


@pytest.mark.parametrize(
    ("path", "folder"),
    [
        ("/nsm/east/2027-01-02/conn.09:00:00-10:00:00.log.gz", "/nsm/east"),
        ("/nsm/east/2027-1-2/09/conn.log", "/nsm/east"),
        ("/nsm/east/02.01.2027", "/nsm/east"),
        ("/nsm/east/2027-W01", "/nsm/east"),
        ("/nsm/vlan/10/2027-01-02", "/nsm/vlan/10"),
        ("/nsm/archive/2/conn.log", "/nsm/2"),
        ("/nsm/east/current", "/nsm/east"),
        ("/nsm/2027/01/02/east/eve.json", "/nsm/east"),
        ("/nsm/east-20270102/day3/conn.log", "/nsm/east"),
        ("/nsm/sensor-2/../sensor-10/conn.log", "/nsm/sensor-10"),
    ],
)
def test_a_sensor_is_a_folder_less_its_dates(path, folder):
    assert folder_of(Path(path)) == folder


def test_each_sensors_folder_has_its_own_alerts_even_for_the_very_same_flows(tmp_path):
    for name in ("east", "west"):
        save(tmp_path / f"logs/{name}/2023-11-14/conn.log", tsv(beacon(30)))
        save(tmp_path / f"logs/{name}/2023-11-15/conn.log", tsv(beacon(30, 86400)))
    [alone] = scored(tmp_path / "out", *sorted((tmp_path / "logs/east").iterdir()))
    assert (alone["sensor"], alone["last_ts"] - alone["first_ts"] > 86400) == (HERE, True)
    for inputs in ([tmp_path / "logs"], [tmp_path / "logs/east", tmp_path / "logs/west"]):
        alerts = {a["sensor"]: a for a in scored(tmp_path / "out", *inputs, "--sensor-name", "hq")}
        assert alerts.keys() == {f"hq:{tmp_path}/logs/east", f"hq:{tmp_path}/logs/west"}
        assert [alert["evidence"] for alert in alerts.values()] == [alone["evidence"]] * 2


def test_a_sensor_with_no_usable_log_is_skipped_beside_another(tmp_path):
    good, bad = save(tmp_path / "a/conn.log", tsv(scan())), save(tmp_path / "b/conn.log", b"\0\1\0")
    assert [cli("score", *inputs).exit_code for inputs in ((bad, good), (good, bad), (bad,))] == [1, 1, 2]


@pytest.mark.parametrize("form", [tsv, csv, json_lines, "parquet"])
@pytest.mark.parametrize(
    ("column", "values", "names"),
    [("vlan", (None, 20), ("", " VLAN 20")), ("_system_name", ("east", "west"), (" east", " west"))],
)
def test_one_address_in_two_places_of_a_log_is_two_hosts(tmp_path, form, column, values, names):
    rows = in_time_order(item | {column: value} for n, value in enumerate(values) for item in beacon(30, n))
    if form == "parquet":
        pd.DataFrame(rows).to_parquet(tmp_path / "conn.log")
    else:
        save(tmp_path / "conn.log", form(rows))
    alerts = scored(tmp_path, tmp_path / "conn.log")
    assert [alert["sensor"] for alert in alerts] == [HERE + name for name in names]
    assert all("one every 30 s, regularly" in alert["reasons"] for alert in alerts)


@pytest.mark.parametrize(("host", "name"), [("east", " east"), ({"name": "a shipper's"}, "")])
def test_eve_names_its_sensor_and_its_vlans(tmp_path, host, name):
    log = save(
        tmp_path / "eve.json",
        "".join(eve_record(n, v, host) for n in range(1, 60) for v in ([], [7], [7, 300])),
    )
    names = sorted(alert["sensor"] for alert in scored(tmp_path, log))
    assert names == [HERE + name + vlan for vlan in ("", " VLAN 7", " VLAN 7.300")]


@pytest.mark.parametrize(
    ("key", "values", "names"),
    [
        ("vlan", [10, "10", 10.0, None], ["VLAN 10"] * 3 + [None]),
        ("_system_name", [None, "east", 7, {"id": 1}], [None, "east", "7", None]),
        ("sensor", [["east"], "", "nan", "Zürich"], ["east", None, None, "Zürich"]),
    ],
)
def test_no_odd_value_in_a_sensors_column_costs_a_row(tmp_path, key, values, names):
    records = (row(n) | {key: value} for n, value in enumerate(values))
    text = "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records)
    [flows] = read_logs([save(tmp_path / "conn.json", text)], Reading())
    assert [flows.segments.get(segment) for segment in flows.records["segment"].tolist()] == names


def test_nor_does_another_encoding_or_an_object_in_a_table(tmp_path):
    save(tmp_path / "conn.csv", csv(scan(sensor="Zürich")).encode("latin-1"))
    pd.DataFrame(scan(sensor={"id": 1})).to_parquet(tmp_path / "conn.parquet")
    names = [scored(tmp_path / "out", tmp_path / name)[0]["sensor"] for name in ("conn.csv", "conn.parquet")]
    assert names == [f"{HERE} Z\ufffdrich", HERE]


@pytest.mark.parametrize("name", ["eve.json", "conn.parquet"])
def test_a_state_scores_each_flow_once_in_any_form(tmp_path, name):
    """EVE's flows are sorted as they are read, so those that come later may go first."""
    log, uids = tmp_path / name, []
    for count in (20, 40, 40):
        if name == "eve.json":
            save(log, "".join(eve_record(port) for port in range(40, 40 - count, -1)))
        else:
            pd.DataFrame(scan(40)).to_parquet(log)
        scored(tmp_path / "out", log, "--state", tmp_path / "state", "--scores", tmp_path / "s.csv")
        uids += list(pd.read_csv(tmp_path / "s.csv")["uid"])
    assert len(uids) == len(set(uids)) == 40


def test_calibrate_counts_each_sensors_alerts(tmp_path):
    for name in ("east", "west"):
        save(tmp_path / f"logs/{name}/conn.log", tsv(scan()))
    done = cli("calibrate", tmp_path / "logs", "--alerts-per-day", 1000, "--out", tmp_path / "model")
    assert [line.split()[1:3] for line in done.stdout.splitlines() if "current" in line] == [["2", "288.0"]]


def test_two_sensors_seven_hours_apart_in_one_log_hide_nothing(tmp_path):
    mixed = [line for pair in zip(office(1), office(1, END + 7 * 3600), strict=True) for line in pair]
    alone = scored(tmp_path, save(tmp_path / "one.log", HEADER + "".join(office(1))))
    both = scored(tmp_path, save(tmp_path / "two.log", HEADER + "".join(mixed)))
    assert len(alone) == 4
    for alert in alone:
        assert sum(other["flows"] for other in both if other["label"] == alert["label"]) >= 2 * alert["flows"]


def test_a_state_carries_an_incident_on_and_counts_no_flow_twice(tmp_path):
    rows, state = beacon(90), ("--state", tmp_path / "state")
    whole = scored(tmp_path / "once", save(tmp_path / "logs/whole.log", tsv(rows)))
    (tmp_path / "logs/whole.log").unlink()
    live = save(tmp_path / "logs/current/conn.log", tsv(rows[:30]))
    scored(tmp_path / "out", live, *state)
    save(tmp_path / "logs/2023-11-14/conn.log.gz", gzip.compress(tsv(rows[:60]).encode()))
    save(live, tsv(rows[60:]))
    for _ in range(2):
        assert scored(tmp_path / "out", tmp_path / "logs", *state) == whole
    assert "passed over 90 flows" in cli("score", tmp_path / "logs", *state).stderr
    assert (tmp_path / "state").stat().st_mode & 0o077 == 0
    assert not list((tmp_path / "once").glob("nidplug.*"))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_ctrl_c_on_standard_input_gives_the_alerts_so_far(number):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([*NIDPLUG, "score", "-"], text=True, **pipes) as run:
        run.stdin.write(tsv(scan()))
        run.stdin.flush()
        wait_until(lambda: not unread_bytes(run.stdin), "the rows to be read")
        run.send_signal(number)
        assert run.wait(60) == 0, run.stderr.read()
        assert "about 59 ports" in run.stdout.read()


def test_a_sensors_name_prints_in_any_locale(tmp_path):
    log = save(tmp_path / "conn.log", tsv(scan(sensor="Zürich") + scan(sensor="Bern")))
    done = subprocess.run(
        [*NIDPLUG, "score", log], env=os.environ | {"PYTHONIOENCODING": "ascii"}, capture_output=True
    )
    assert (done.returncode, rb"Z\xfcrich:" in done.stdout) == (0, True)
