import io
import itertools
from functools import partial

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nidplug.features.classic.common import Past
from nidplug.features.sets import CLASSIC, classic_set
from nidplug.flows import DETAIL
from nidplug_training.simulation.corpus import simulate
from tests.support.logs import UNANSWERED, public_data, row, save, tsv
from tests.support.program import cli
from tests.support.suricata import eve_flow

PACKAGE = {
    "sttl": 62,
    "dttl": 252,
    "swin": 29200,
    "dwin": 100,
    "synack": 0.02,
    "ackdat": 0.005,
    "trans_depth": 2,
    "response_body_len": 24,
    "ct_ftp_cmd": 0,
    "num_failed_logins": 1,
    "logged_in": False,
    "is_ftp_login": False,
    "is_guest_login": False,
}
REFUSED = UNANSWERED | {"conn_state": "REJ", "resp_pkts": 1, "resp_ip_bytes": 40}
ROWS = [
    row(0, port=80, service="http", history="ShADTTadtFf"),
    row(10, **UNANSWERED, port=80),
    row(10.5, **REFUSED, port=22),
    row(11, **UNANSWERED, port=80, dst="192.0.2.2"),
    row(11.5, **UNANSWERED | {"proto": "udp", "orig_ip_bytes": 60}, port=53),
    row(11.9, **UNANSWERED, port=80, src_port=7),
]


def exported(folder, feature_set, text):
    result = cli("features", save(folder / "log", text), "--set", feature_set)
    assert result.exit_code == 0, result.stderr
    return pd.read_csv(io.StringIO(result.stdout), na_values="", keep_default_na=False)


def test_nsl_kdd_worked_by_hand(tmp_path):
    table = exported(tmp_path, "nsl-kdd", tsv(ROWS))
    assert table.iloc[0, :7].tolist() == [1, "tcp", "http", "SF", 700, 4000, 0]
    assert table.iloc[4, :7].tolist() == [0, "udp", "domain_u", "SF", 32, 0, 0]
    # In its two seconds the last flow has rows 1, 2, 4 and 5 on its host, and rows 1, 3 and 5 on its service.
    assert table.loc[5, "count":].to_dict() == {
        "count": 4,
        "srv_count": 3,
        "serror_rate": 0.5,
        "srv_serror_rate": 1,
        "rerror_rate": 0.25,
        "srv_rerror_rate": 0,
        "same_srv_rate": 0.5,
        "diff_srv_rate": 0.75,
        "srv_diff_host_rate": 0.67,
        "dst_host_count": 5,
        "dst_host_srv_count": 4,
        "dst_host_same_srv_rate": 0.6,
        "dst_host_diff_srv_rate": 0.6,
        "dst_host_same_src_port_rate": 0.2,
        "dst_host_srv_diff_host_rate": 0.5,
        "dst_host_serror_rate": 0.4,
        "dst_host_srv_serror_rate": 0.75,
        "dst_host_rerror_rate": 0.2,
        "dst_host_srv_rerror_rate": 0,
    }
    assert table[["hot", "logged_in"]].isna().all(axis=None)


def test_counts_stop_where_the_data_sets_do(tmp_path):
    text = tsv([row(n / 1000) for n in range(600)])
    assert exported(tmp_path, "nsl-kdd", text).loc[
        599, ["count", "srv_count", "dst_host_count"]
    ].tolist() == [511, 511, 255]
    assert exported(tmp_path, "unsw-nb15", text).loc[599, "ct_src_ltm"] == 100


def test_unsw_nb15_worked_by_hand(tmp_path):
    table = exported(tmp_path, "unsw-nb15", tsv([item | PACKAGE for item in ROWS]))
    expected = {
        "dur": 1.5,
        "proto": "tcp",
        "service": "http",
        "state": "FIN",
        "spkts": 10,
        "dbytes": 4476,
        "rate": 12,
        "sload": 5898.666667,
        "smean": 123,
        "dmean": 497,
        "sinpkt": 166.666667,
        "sloss": 10,
        "dloss": 1,
        "swin": 255,
        "dwin": 100,
        "tcprtt": 0.025,
        "ct_state_ttl": 1,
        "trans_depth": 2,
        "ct_flw_http_mthd": 1,
    }
    assert table.loc[0, list(expected)].to_dict() == expected
    assert table["state"].tolist() == ["FIN", "REQ", "RST", "REQ", "INT", "REQ"]
    expected = {"ct_srv_src": 5, "ct_srv_dst": 4, "ct_dst_ltm": 5, "ct_src_ltm": 6, "ct_src_dport_ltm": 4}
    expected |= {"ct_dst_sport_ltm": 1, "ct_dst_src_ltm": 5}
    assert table.loc[5, list(expected)].to_dict() == expected


def test_what_a_source_lacks_is_empty_not_zero(tmp_path):
    def empty(text):
        return set(exported(tmp_path, "unsw-nb15", text).isna().all().pipe(lambda nulls: nulls[nulls].index))

    assert empty(tsv([ROWS[0] | PACKAGE])) == {"sjit", "djit", "stcpb", "dtcpb"}
    assert {"sttl", "tcprtt", "trans_depth"} < empty(tsv(ROWS))
    assert empty(eve_flow(1)) - empty(tsv(ROWS)) == {"sloss", "dloss"}


@pytest.mark.parametrize("feature_set", [*CLASSIC, "nidplug"])
def test_parquet_holds_what_csv_does_and_no_log_is_overwritten(feature_set, tmp_path):
    log = save(tmp_path / "conn.log", tsv(ROWS))
    for name in ("a.csv", "a.parquet") * 2:
        assert cli("features", log, "--set", feature_set, "--uid", "--out", tmp_path / name).exit_code == 0
    from_csv = pd.read_csv(tmp_path / "a.csv", na_values="", keep_default_na=False)
    pd.testing.assert_frame_equal(from_csv, pd.read_parquet(tmp_path / "a.parquet"), check_dtype=False)
    assert cli("features", log, "--out", log).exit_code == 2
    assert log.read_text() == tsv(ROWS)


def test_the_columns_are_the_published_ones():
    published = pd.read_csv(public_data() / "benchmarks/unsw-nb15/UNSW_NB15_testing-set.csv.gz", nrows=1)
    assert tuple(published.columns[1:-2]) == classic_set("unsw-nb15").names
    kdd = pd.read_csv(
        public_data() / "benchmarks/nsl-kdd/KDDTrain+.txt.gz", names=[*classic_set("nsl-kdd").names, 1, 2]
    )
    assert set(classic_set("nsl-kdd").vocabularies["service"]) <= set(kdd["service"])
    assert (kdd["count"].max(), kdd["dst_host_srv_count"].max(), kdd["dst_host_srv_rerror_rate"].max()) == (
        511,
        255,
        1,
    )


@given(st.sampled_from(CLASSIC), st.integers(0, 20), st.sets(st.integers(1, 399), max_size=6))
def test_any_cut_gives_the_same_features(feature_set, seed, cuts):
    records = np.resize(next(simulate(1, seed)).records, 400)
    records["interim"][::7] = True
    details, chosen = np.zeros(400, DETAIL), classic_set(feature_set)
    whole, extract = (
        chosen.extract(Past(chosen.depth), records, details),
        partial(chosen.extract, Past(chosen.depth)),
    )
    parts = [extract(records[a:b], details[a:b]) for a, b in itertools.pairwise([0, *sorted(cuts), 400])]
    for name, column in whole.items():
        np.testing.assert_array_equal(np.concatenate([part[name] for part in parts]), column, name)
