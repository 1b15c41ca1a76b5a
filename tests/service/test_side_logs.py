"""A tunnel that only dns.log shows is found by every way in."""

import pandas as pd
import pytest

import nidplug
from nidplug.cluster.parts import DAY, Part, by_day
from tests.support.logs import lines, row, save, tsv
from tests.support.program import alerts_in, cli, engine, wait_until
from tests.support.side_logs import flat, side_tsv, tunnel

FLOWS, LOOKUPS = [row(n) for n in range(0, 200, 10)], tunnel()


@pytest.fixture
def logs(tmp_path):
    save(tmp_path / "logs/dns.log", side_tsv(LOOKUPS, "dns"))
    return save(tmp_path / "logs/conn.log", tsv(FLOWS)).parent


def told(alerts):
    return [(alert["behaviour"], alert["name"], alert["id"]) for alert in alerts]


def test_score_reads_them_once_and_says_what_is_missing(logs, tmp_path):
    out, state = ("--out", tmp_path / "out"), ("--state", tmp_path / "state")
    done = cli("score", logs / "dns.log", logs / "conn.log", *out, *state)
    assert (done.exit_code, "no ssl or http log" in done.stderr) == (0, True)
    [(behaviour, name, alert_id)] = told(alerts_in(tmp_path / "out"))
    assert (behaviour, name) == ("dns_tunnel", "qzxv-relay.net")
    assert "0 alerts" in cli("score", logs, *state).stderr
    assert "no ssl or http log" in cli("doctor", "--watch", logs).stdout

    scored = nidplug.load().score(pd.DataFrame(FLOWS), dns=pd.DataFrame(LOOKUPS), ssl=None)
    assert ([alert.id for alert in scored.alerts], len(scored.scores)) == ([alert_id], len(FLOWS))


def test_watch_judges_lookups_that_no_flow_follows(logs, tmp_path):
    cli("score", logs, "--out", tmp_path / "once")
    save(logs / "dns.log", side_tsv(LOOKUPS[:20], "dns"))
    with engine(out := tmp_path / "out", "--watch", logs) as running:
        wait_until(lambda: running.scored, "the flows")
        with (logs / "dns.log").open("a") as file:
            file.write(lines(flat(LOOKUPS[20:])))
        assert told(wait_until(lambda: alerts_in(out), "the alert")) == told(alerts_in(tmp_path / "once"))


def test_the_api_names_the_table_at_fault():
    model, flows = nidplug.load(), pd.DataFrame(FLOWS)
    with pytest.raises(nidplug.InputError, match="the dns table: row 1: ts"):
        model.score(flows, dns=pd.DataFrame([LOOKUPS[0], LOOKUPS[1] | {"ts": -1}]))
    with pytest.raises(TypeError, match="tls is none of the side logs"):
        model.score(flows, tls=flows)


def test_side_logs_go_with_the_day_that_they_start_on():
    sides = [("wxyz", [DAY - 9000, DAY - 4000, DAY + 5, DAY + 4000]), ("s", [10])]
    assert by_day("ab", [DAY - 5000, DAY + 10], 3600, sides) == [
        Part(tuple("awxs")),
        Part(tuple("byz"), tuple("axs")),
    ]
