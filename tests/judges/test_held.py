from dataclasses import replace

import numpy as np

from nidplug.alerts.policy import Policy
from nidplug.judges.scorer import Scorer
from nidplug.sensor import flow_detector
from tests.support.logs import beacon, flows_of


def test_like_flows_keep_a_verdict_whatever_the_cut_and_an_unlike_one_is_judged(scorer, tmp_path):
    rows = beacon(200)
    rows[150] |= {"orig_bytes": 3e9, "orig_ip_bytes": 3.1e9, "orig_pkts": 2e6, "duration": 600}
    flows, model = flows_of(rows, tmp_path), replace(scorer.model, screen_band=(0, 1), vetted=())

    def judged(most_held, size):
        detector = flow_detector(Scorer(replace(model, most_held=most_held), "cpu"), Policy())
        return detector.judge(flows.steps(size))[0], detector.counts.passed_on

    (each, all_of_them), (held, few), (cut, _) = judged(0, 200), judged(7, 200), judged(7, 13)
    assert (all_of_them, 40 <= few < 60) == (200, True)
    assert (held.classes == each.classes).all()
    assert held.classes[150] != held.classes[149]
    np.testing.assert_allclose(cut.scores, held.scores, atol=1e-5)
