import shutil
import socket
import subprocess
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from nidplug.alerts.policy import Policy
from nidplug.judges.scorer import Verdicts
from nidplug.model import BUILT_IN, Model
from nidplug.service.delivery import Delivery
from nidplug.service.monitoring.drift import Drift
from nidplug.service.monitoring.health import Health
from nidplug.service.sensors import Sensors
from nidplug.service.state.checkpoint import Checkpoint
from tests.service.test_link import BATCHES, linked
from tests.support.logs import flows_of, row, save
from tests.support.metrics import get, scrape
from tests.support.offices import HEADER, office
from tests.support.program import cli, engine, free_ports, wait_until
from tests.support.siem import closed_port


def test_the_metrics_and_the_health_check_follow_a_real_service(tmp_path):
    rows, port = office(1, time.time() - 7200), free_ports()
    log = save(tmp_path / "conn.log", HEADER + "".join(rows) + "a bad row\n")
    model = Model.load(shutil.copytree(BUILT_IN, tmp_path / "model"))
    settings = ("--watch", log, "--metrics-port", port, "--model", model.folder, "--engine", "cpu")
    with (
        closed_port() as dead,
        engine(tmp_path / "out", *settings, "--webhook", f"http://127.0.0.1:{dead}") as running,
    ):
        wait_until(lambda: len(running.scored) == len(rows), "the flows")
        running.wait_for("can't send")
        seen, labels = scrape(port), (running.out / "scores.csv").read_text()
        assert (seen["flows_total"], seen["skipped_total"], seen["shed_flows_total"]) == (len(rows), 1, 0)
        assert seen["flagged_flows_total"] == len(rows) - labels.count("Benign")
        assert (seen["alerts_total Scan medium"], seen["waiting_alerts webhook"]) == (1, 4)
        assert seen[f"lag_seconds watch {log}"] > 7000
        assert seen["batch_seconds_count"] >= 1
        assert 0 < seen["drift"] < 1
        assert any(name.startswith(f"info cpu {model.name}") for name in seen)

        if shutil.which("promtool"):
            subprocess.run(
                ["promtool", "check", "metrics"], input=get(port, "/metrics")[1], text=True, check=True
            )

        status, said = get(port, "/health")
        assert (status, seen["healthy"], get(port, "/")[0]) == (503, 0, 404)
        assert said.endswith("min old when scored\ncan't send to webhook\n")
        listening = [line.split() for line in Path("/proc/net/tcp").read_text().splitlines()]
        assert [at[1] for at in listening if at[3] == "0A" and at[1].endswith(f":{port:04X}")] == [
            f"0100007F:{port:04X}"
        ]

        replace(model, threshold=model.threshold / 2).write()
        running.wait_for("now scoring")
        assert scrape(port)["model_reloads_total done"] >= 1
        assert "drift" not in scrape(port)


def test_a_port_in_use_is_refused(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        refused = cli("run", "--watch", tmp_path, "--metrics-port", taken.getsockname()[1])
    assert refused.exit_code == 2
    assert "can't serve metrics" in refused.stderr


def test_health_tells_of_silence_a_stall_and_lag_until_they_end(scorer, tmp_path):
    sensors = Sensors(scorer, Policy(), checkpoint := Checkpoint(None), delivery := Delivery([]))
    health = Health(sensors, delivery, checkpoint)
    live = sensors.open("", "sensor")
    sensors.score(sensors.open("", None), [flows_of([row()], tmp_path)])  # a capture file is never late
    assert health.problems() == []
    sensors.score(live, [flows_of([row()], tmp_path)])
    sensors.vitals.fed_at -= 600
    sensors.vitals.ticked_at -= 600
    assert [problem.split()[1] for problem in health.problems()] == ["loop", "flows"]
    sensors.vitals.fed_at += 600
    assert health.problems()[1].startswith("flows from sensor are")
    sensors.vitals.ticked_at = time.monotonic()
    sensors.score(live, [flows_of([row(ts=time.time())], tmp_path)])
    assert health.problems() == []
    sensors.vitals.heard_at["sensor"] -= 600
    sensors.score(sensors.open("", "busy"), [flows_of([row(ts=time.time())], tmp_path)])
    assert health.problems() == ["no flows from sensor for 10 min"]


def test_zeeks_drops_are_counted_once(tmp_path):
    port = free_ports()
    with linked(tmp_path, "--metrics-port", port) as (proxy, _):
        for dropped in (5, 5, 12):
            proxy.send_batch(BATCHES[0], dropped=dropped)
        assert scrape(port)["zeek_dropped_flows_total"] == 12


def test_drift_names_the_feature_that_moved_and_ignores_attacks(scorer):
    model, count = scorer.model, 1600
    low, high, typical = map(np.array, (model.scaling.low, model.scaling.high, model.typical))
    flows = np.tile(np.expm1(low + typical * (high - low)).astype(np.float32)[:, None], count)
    benign = Verdicts(np.zeros(count, np.float32), np.zeros(count, np.int16))
    drift = Drift(model)
    assert drift.read() is None
    drift.add(flows, benign)
    drift.add(flows * 1e6, replace(benign, classes=benign.classes + 1))
    assert (set(drift.read().shifts.values()), drift.read().out_of_range) == ({0}, 0)
    flows[at := model.features.index("orig_pkts")] = 1e15
    for _ in range(3):
        drift.add(flows, benign)
    assert {name: shift for name, shift in drift.read().shifts.items() if shift} == {
        "orig_pkts": pytest.approx(1 - typical[at], abs=1e-3)
    }
    assert drift.read().out_of_range == 0.75
