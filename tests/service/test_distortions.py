"""A sensor's faults are said once, wherever a user looks."""

from functools import partial

import pyarrow as pa
import pytest

import nidplug
from nidplug.alerts.policy import Policy
from nidplug.counts import DISTORTIONS
from nidplug.service.delivery import Delivery
from nidplug.service.monitoring import distortions
from nidplug.service.monitoring.health import Health
from nidplug.service.monitoring.metrics import registry_of
from nidplug.service.sensors import Sensors
from nidplug.service.state.checkpoint import Checkpoint
from tests.support.logs import FIELDS, flows_of, row, save, tsv
from tests.support.metrics import scrape
from tests.support.program import cli, engine, free_ports, wait_until


def clean(start=0, count=40, **changes):
    return [row(n, src_port=30000 + n, **changes) for n in range(start, start + count)]


def copied(times, start=0):
    return [item | {"uid": f"{item['uid']}w{n}"} for item in clean(start) for n in range(times)]


_NO_REPLY = {"resp_bytes": 0, "resp_pkts": 0, "resp_ip_bytes": 0}
_NO_REQUEST = {"orig_bytes": 0, "orig_pkts": 0, "orig_ip_bytes": 0}
_PACKET = _NO_REPLY | {"conn_state": "OTH", "history": "D", "orig_pkts": 1, "duration": 0}
FAULTS = {
    "doubled": ("copies", "repeat a flow", copied(2)),
    "tenfold": ("copies", "repeat a flow", copied(10)),
    "packets": (
        "packets",
        "single packets",
        [row(n, **_PACKET, ts=FIELDS["ts"] + n / 10) for n in range(40)],
    ),
    "requests": ("one_sided", "one direction", clean(**_NO_REPLY, conn_state="SH", history="SADF")),
    "replies": ("one_sided", "one direction", clean(**_NO_REQUEST, conn_state="SHR", history="^hadf")),
}
each_fault = pytest.mark.parametrize(("kind", "words", "rows"), FAULTS.values(), ids=FAULTS)


@pytest.fixture
def service(scorer, tmp_path):
    """Its sensors, and a function that gives the kinds whose gauge is 1."""
    checkpoint, delivery = Checkpoint(None), Delivery([])
    sensors = Sensors(scorer, Policy(), checkpoint, delivery, distortions=distortions.Distortions(tmp_path))
    gauge = partial(
        registry_of(Health(sensors, delivery, checkpoint)).get_sample_value, "nidplug_sensor_distorted"
    )
    return sensors, lambda: [kind for kind in DISTORTIONS if gauge({"kind": kind})]


@each_fault
def test_score_and_doctor_say_it_once(kind, words, rows, tmp_path):
    log = save(tmp_path / "logs/conn.log", tsv(rows))
    assert cli("score", log).stderr.count(words) == 1
    done = cli("doctor", "--watch", log.parent, "--engine", "cpu", "--out", tmp_path / "out")
    [line] = [line for line in done.stdout.splitlines() if line.startswith("warn")]
    assert (done.exit_code, line.split()[1], words in line) == (0, "sensor", True)


@each_fault
def test_the_service_and_the_api_say_it_once(kind, words, rows, service, tmp_path, warnings):
    sensors, kinds = service
    sensors.score(sensors.open("east", "east"), flows_of(rows, tmp_path).steps(20))
    assert kinds() == [kind]
    stream = nidplug.load(engine="cpu").stream()
    for half in (rows[:20], rows[20:]):
        scored = stream.score(pa.Table.from_pylist(half))
    assert list(scored.distortions) == [kind]
    assert [(words in line, "east" in line) for line in warnings] == [(True, True), (True, False)]


def test_a_late_fault_of_a_small_sensor_shows_and_ends(service, tmp_path, warnings, monkeypatch):
    monkeypatch.setattr(distortions, "RECENT_FLOWS", 100)
    sensors, kinds = service
    big, small = sensors.open("big", "big"), sensors.open("small", "small")
    for sensor in (big, small):
        sensors.score(sensor, flows_of(clean(0, 1000), tmp_path).steps(100))
    assert (kinds(), warnings) == ([], [])
    for start in (1000, 2000):
        sensors.score(small, [flows_of(copied(2, start), tmp_path)])
        assert (kinds(), (tmp_path / distortions.NAME).exists()) == (["copies"], True)
        sensors.score(small, flows_of(clean(start + 40, 200), tmp_path).steps(50))
        assert (kinds(), (tmp_path / distortions.NAME).exists()) == ([], False)
    assert [line.split(":")[0] for line in warnings] == ["sensor small"]


def test_doctor_reads_what_a_running_service_found(tmp_path):
    log, port = save(tmp_path / "logs/conn.log", tsv(copied(2))), free_ports()
    with engine(tmp_path / "out", "--watch", log, "--engine", "cpu", "--metrics-port", port) as running:
        wait_until(lambda: scrape(port)["sensor_distorted copies"], "the gauge")
        assert {"sensor_distorted packets", "cleared_flows_total"} <= scrape(port).keys()
        running.stop()
        assert running.said.count("repeat a flow") == 1
    for watched in (log, tmp_path / "absent"):
        done = cli("doctor", "--watch", watched, "--engine", "cpu", "--out", tmp_path / "out")
        assert done.stdout.count("40 of 80 rows repeat a flow") == 1
    save(tmp_path / "out" / distortions.NAME, "{")
    assert (
        "can't be read" in cli("doctor", "--watch", log, "--engine", "cpu", "--out", tmp_path / "out").stdout
    )
