import re
from types import SimpleNamespace

import numpy as np
import pytest

from nidplug.errors import OutputError
from nidplug.report import incident_page
from nidplug.report.incident_page import Origin
from nidplug_training.judging.calibrate import AlertRates
from nidplug_training.judging.compare import Outcome
from nidplug_training.judging.report import write_report
from tests.support.logs import save

FIRST_RELEASES_START = (
    '<!doctype html>\n<html lang="en"><meta charset="utf-8"><meta name="generator" content="nidplug">\n'
)
HOSTILE, INERT = '<script>"\x1b\u202e', r"&lt;script&gt;&#34;\x1b\u202e"


@pytest.fixture
def page(tmp_path):
    return tmp_path / "page.html"


def words(page):
    return " ".join(re.sub(r"<[^>]+>", " ", page.read_text()).split())


def test_only_a_report_is_replaced(page):
    origin = Origin("", has_history=False)
    incident_page.write_report(save(page, f"{FIRST_RELEASES_START}<h1>Old</h1>"), [], origin)
    assert page.read_text().startswith(FIRST_RELEASES_START)
    assert "Old" not in words(page).split()
    with pytest.raises(OutputError, match="not a report"):
        incident_page.write_report(save(page, "<!doctype html>\n<p>Mine"), [], origin)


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
