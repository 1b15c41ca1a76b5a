"""The rolling features against slow, obvious versions that look at every earlier flow."""

import itertools
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nidplug.features.classic.common import Past
from nidplug.features.sets import classic_set
from nidplug.features.stream import FeatureStream
from nidplug.flows import DETAIL
from tests.support.logs import UNANSWERED, flows_of, row

OUTCOMES = {
    "SF": {},
    "S0": UNANSWERED,
    "REJ": UNANSWERED | {"conn_state": "REJ", "resp_pkts": 1, "resp_ip_bytes": 40},
}


@st.composite
def logs(draw):
    """Few hosts and ports, so that flows meet; and starts out of order, as Zeek logs them."""
    rng = np.random.default_rng(draw(st.integers(0, 10**6)))
    count, pace = draw(st.sampled_from([5, 40, 300])), draw(st.sampled_from([0.01, 0.3, 20]))
    return [
        row(
            **OUTCOMES[rng.choice(list(OUTCOMES))],
            ts=round(1.7e9 + (number + rng.uniform(-8, 8)) * pace, 3),
            src=f"10.0.0.{rng.integers(3)}",
            dst=f"192.0.2.{rng.integers(4)}",
            src_port=int(rng.choice([40000, 40001])),
            port=int(rng.choice([21, 22, 25, 80])),
        )
        for number in range(count)
    ]


def classic(name, rows, folder):
    chosen = classic_set(name)
    return chosen.extract(Past(chosen.depth), flows_of(rows, folder).records, np.zeros(len(rows), DETAIL))


def sharing(flow, others, *keys):
    return [other for other in others if all(other[key] == flow[key] for key in keys)]


@given(logs())
def test_unsw_nb15_counts(tmp_path_factory, rows):
    found = classic("unsw-nb15", rows, tmp_path_factory.getbasetemp())
    keys = {
        "ct_src_ltm": ["id.orig_h"],
        "ct_dst_ltm": ["id.resp_h"],
        "ct_dst_src_ltm": ["id.orig_h", "id.resp_h"],
        "ct_src_dport_ltm": ["id.orig_h", "id.resp_p"],
        "ct_dst_sport_ltm": ["id.resp_h", "id.orig_p"],
    }
    for name, shared in keys.items():
        assert found[name].tolist() == [
            len(sharing(flow, rows[: at + 1][-100:], *shared)) for at, flow in enumerate(rows)
        ]


@given(logs())
def test_nsl_kdd_windows(tmp_path_factory, rows):
    found = classic("nsl-kdd", rows, tmp_path_factory.getbasetemp())
    for at, flow in enumerate(rows):
        seconds = [other for other in rows[: at + 1] if 0 <= flow["ts"] - other["ts"] <= 2]
        for prefix, window in (("", seconds), ("dst_host_", rows[: at + 1][-255:])):
            host, service = sharing(flow, window, "id.resp_h"), sharing(flow, window, "id.resp_p")
            services, hosts = len({o["id.resp_p"] for o in host}), len({o["id.resp_h"] for o in service})
            expected = {
                "count": len(host),
                "srv_count": len(service),
                "same_srv_rate": len(sharing(flow, host, "id.resp_p")) / len(host),
                "diff_srv_rate": (services > 1) * services / len(host),
                "srv_diff_host_rate": (hosts > 1) * hosts / len(service),
            }
            for kind, flows in (("", host), ("srv_", service)):
                for name, state in (("serror_rate", "S0"), ("rerror_rate", "REJ")):
                    expected[kind + name] = sum(other["conn_state"] == state for other in flows) / len(flows)
            assert all(abs(found[prefix + name][at] - value) <= 0.00501 for name, value in expected.items())


def latest_average(values):
    """A plain mean of the first 16, and from then on each newcomer weighs a sixteenth."""
    return np.mean(values) if len(values) <= 16 else (15 * latest_average(values[:-1]) + values[-1]) / 16


@given(logs())
def test_nidplugs_contexts(tmp_path_factory, rows):
    found = FeatureStream().extract(flows_of(rows, tmp_path_factory.getbasetemp()).records)
    src, dst, port = "id.orig_h", "id.resp_h", "id.resp_p"
    contexts = {
        "source": ([src], dst),
        "target": ([dst], src),
        "pair": ([src, dst], port),
        "sweep": ([src, port], dst),
    }
    for key, (shared, counted) in contexts.items():
        flows = sharing(rows[-1], rows, *shared)
        clock = np.maximum.accumulate([flow["ts"] + (flow["duration"] or 0) for flow in flows])
        fresh = np.array([not sharing(flow, flows[:at], counted) for at, flow in enumerate(flows)])
        failed = np.array([flow["conn_state"] != "SF" for flow in flows])
        gaps = [math.log1p(abs(b["ts"] - a["ts"]) * 1000) for a, b in itertools.pairwise(flows)]
        recent = np.exp((clock - clock[-1]) / 1800)
        expected = {
            "flows": min(len(flows), 200),
            "burst": np.exp((clock - clock[-1]) / 5).sum(),
            "recent": recent.sum(),
            "novel": recent[fresh].sum(),
            "novel_failed": recent[fresh & failed].sum(),
            "novel_share": latest_average(fresh),
            "failed_share": latest_average(failed),
            "period_ms": math.expm1(latest_average(gaps)) if gaps else 0,
        }
        assert {name: found[f"{key}_{name}"][-1] for name in expected} == pytest.approx(expected, 1e-3, 1e-3)
