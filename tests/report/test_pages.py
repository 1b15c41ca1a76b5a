import re
from types import SimpleNamespace

import numpy as np
import pytest

from nidplug.alerts.alert import Peer
from nidplug.errors import OutputError
from nidplug.report.timeline import write_timeline
from nidplug_training.judging.calibrate import AlertRates
from nidplug_training.judging.compare import Outcome
from nidplug_training.judging.report import write_report
from tests.support.logs import save
from tests.support.siem import alert, detailed

FIRST_RELEASES_START = (
    '<!doctype html>\n<html lang="en"><meta charset="utf-8"><meta name="generator" content="nidplug">\n'
)
HOSTILE, INERT = '<script>"\x1b\u202e', r"&lt;script&gt;&#34;\x1b\u202e"


@pytest.fixture
def page(tmp_path):
    return tmp_path / "page.html"


def words(page):
    return " ".join(re.sub(r"<[^>]+>", " ", page.read_text()).split())


def test_the_timeline_has_bars_peers_and_sensors_if_there_are_several(page):
    write_timeline(page, [detailed(0), detailed(1, first_ts=1700000030.375, sensor="lab")], 1200)
    assert "2 alerts in 1,200 flows." in words(page)
    assert re.findall(r"left: (.+); width: (.+?%)", page.read_text()) == [
        ("0.00%", "100.00%"),
        ("50.00%", "50.00%"),
    ]
    assert "host-1.example at [2001:db8::2]:443 1 flow " in words(page)
    assert {"Sensor", "dmz", "lab"} <= set(words(page).split())
    write_timeline(page, [detailed(0), detailed(1)], 1200)
    assert not {"Sensor", "dmz"} & set(words(page).split())


def test_text_from_logs_stays_text(page):
    peers = (Peer("192.0.2.1", HOSTILE, None, 1),) * 2
    texts = {"label": HOSTILE, "sensor": HOSTILE, "name": HOSTILE, "reasons": (HOSTILE,), "uids": (HOSTILE,)}
    write_timeline(page, [alert(), alert(1, peers=peers, **texts)], 1)
    assert page.read_text().count(INERT) == 8
    assert "default-src 'none'" in page.read_text()


def test_only_a_report_is_replaced(page):
    write_timeline(save(page, f"{FIRST_RELEASES_START}<h1>Old</h1>"), [], 0)
    assert page.read_text().startswith(FIRST_RELEASES_START)
    assert words(page).endswith("Incidents 0 alerts in 0 flows.")
    with pytest.raises(OutputError, match="not a report"):
        write_timeline(save(page, "<!doctype html>\n<p>Mine"), [], 0)


def test_the_training_reports_figures(page):
    truth, called = np.int16([0, 0, 0, 1, 1, 0]), np.int16([0, 0, 1, 1, 1, 0])
    test = SimpleNamespace(classes=truth, simulated=np.arange(6) == 5)
    outcome = Outcome(("Benign", "<b>Scan"), np.eye(2, dtype=np.float32)[called], called, test)
    metrics = {"screen": {"passed_on": 0.125, "agreement": 0.999}}
    model = SimpleNamespace(name=HOSTILE, threshold=0.9, data_set=None, metrics=metrics)
    write_report(page, model, {"new": outcome}, {"new": AlertRates({0.5: 3, 0.9: 1}, 0.5)}, ["fewer scans"])
    for expected in (
        f"Model {INERT} Threshold 0.9.",
        "Worse than the current model: fewer scans.",
        "Held-out flows from the logs Flows new Accuracy 80.00%",
        "Recall of Benign 3 66.67% Recall of &lt;b&gt;Scan 2 100.00%",
        "Benign 2 1 &lt;b&gt;Scan 0 2",
        "These flows hold no attack",
        "12.0 hours",
        "passes 12.5% on to the model, and 99.90% of labels",
    ):
        assert expected in words(page)
    assert page.read_text().count('<img src="data:image/svg+xml;base64,') == 2
