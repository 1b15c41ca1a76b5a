import pytest

from nidplug.alerts.policy import Policy
from nidplug.sensor import Sensor
from nidplug_training.data.sites import read_batches
from nidplug_training.simulation.quiet import beacon, exchanges
from tests.support.quiet import HOST, HOURS, browse, judged, new_logs

KINDS = {
    "tls": {},
    "quick and ragged": {"period": 5, "jitter": 0.5, "count": 500},
    "on a timer": {"jitter": 0},
    "no name": {"naming": "none"},
    "shared parent": {"naming": "shared"},
    "forged name": {"naming": "forged"},
    "http": {"over": "http"},
    "in one connection": {"over": "long_http"},
    "dns": {"over": "dns", "period": 300},
    "udp": {"over": "udp", "naming": "none"},
    "proxy": {"proxy": "10.1.0.8"},
    "inside": {"server": "10.1.7.7", "naming": "none"},
    "one name's addresses": {"servers": 4, "rotation": "random"},
    "addresses at random": {"servers": 4, "rotation": "random", "naming": "none"},
    "one-sided": {"one_sided": True, "over": "http"},
}


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_of_beacon_is_one_alert_that_names_its_servers(kind, scorer, tmp_path):
    browse(logs := new_logs(), HOST)
    truth = beacon(logs, HOST, **{"period": 90, "jitter": 0.3} | KINDS[kind])
    [alert], _ = judged(logs, scorer, tmp_path)
    assert (alert.label, alert.behaviour, alert.src) == ("Command_And_Control", "beacon", HOST)
    assert {peer.dst for peer in alert.peers} == set(truth.destinations)
    assert alert.name == truth.name or kind == "one-sided"
    assert alert.first_ts < truth.start + 10 * truth.period
    if "address" not in kind:
        assert alert.evidence["period_seconds"] == pytest.approx(truth.period, rel=0.2)


def test_an_alert_counts_every_call_once_and_leaves_no_lead(scorer, tmp_path):
    truth = beacon(logs := new_logs(), HOST, 60, 0.2, count=150)
    [alert], leads = judged(logs, scorer, tmp_path)
    assert (alert.flows, alert.technique, leads) == (150, "T1071.001", [])
    assert set(alert.uids) <= truth.uids
    assert f"to {truth.name} at {alert.dst} port 443" in alert.message


@pytest.mark.parametrize(("period", "naming"), [(45, "rare"), (45, "none"), (900, "rare"), (900, "none")])
def test_a_beacon_alerts_within_30_beats_or_three_hours(period, naming, scorer, tmp_path):
    browse(logs := new_logs(hours=9), HOST)
    beacon(logs, HOST, period, 0.2, naming=naming, count=max(30, int(3 * HOURS / period)))
    [alert] = Sensor(scorer, Policy()).detector.run(read_batches(logs.write(tmp_path)))
    assert alert.is_new
    assert "one every" in alert.message


def test_conn_log_alone_still_shows_a_jittered_beacon(scorer, tmp_path):
    truth = beacon(logs := new_logs(), HOST, 45, 0.3)
    [alert], _ = judged(logs, scorer, tmp_path, only=["conn"])
    assert (alert.dst, alert.name) == (truth.destinations[0], None)


@pytest.mark.parametrize(
    "chosen",
    [
        {"period": 2 * HOURS},
        {"period": 20, "jitter": 0, "count": 180, "over": "udp", "naming": "none", "port": 443},
    ],
    ids=["slow", "an hour of polling"],
)
def test_a_doubtful_beacon_is_a_lead(chosen, scorer, tmp_path):
    truth = beacon(logs := new_logs(hours=30), HOST, **chosen)
    alerts, [lead] = judged(logs, scorer, tmp_path)
    assert (alerts, lead.dst, lead.behaviour) == ([], truth.destinations[0], "beacon")


def test_what_many_hosts_call_stays_a_lead_for_each(scorer, tmp_path):
    logs = new_logs()
    for number in range(6):
        beacon(
            logs, f"10.1.2.{number + 1}", 120, 0.1, name="agent.quiet-vendor.example", server="198.51.100.7"
        )
    alerts, leads = judged(logs, scorer, tmp_path)
    assert (alerts, [lead.evidence["sharing_hosts"] for lead in leads]) == ([], [6] * 6)


def test_a_popular_name_or_one_that_the_site_knows_raises_nothing(scorer, tmp_path):
    logs = new_logs()
    beacon(logs, HOST, 60, 0.2, name="settings.microsoft.com")
    beacon(logs, HOST, 70, 0.2, name="poll.our-vendor.example")
    beacon(logs, HOST, 80, 0.2, naming="none", server="198.51.100.7")
    alerts, leads = judged(
        logs, scorer, tmp_path, Policy(known_names=("our-vendor.example", "198.51.100.0/24"))
    )
    assert [alert for alert in alerts + leads if alert.model != scorer.model.name] == []


def test_two_servers_behind_one_proxy_are_two_peers(scorer, tmp_path):
    logs = new_logs()
    names = {beacon(logs, HOST, period, 0.2, proxy="10.1.0.8").name for period in (60, 100)}
    [alert], _ = judged(logs, scorer, tmp_path)
    assert ({peer.name for peer in alert.peers}, alert.severity) == (names, "high")


def test_a_proxy_is_not_blamed_for_its_client(scorer, tmp_path):
    logs = new_logs()
    truth = beacon(logs, HOST, 60, 0.2, proxy="10.1.0.8", start=logs.start + 5)
    beacon(logs, "10.1.0.8", 60, 0.2, name=truth.name, start=logs.start + 6)
    assert [alert.src for alert in judged(logs, scorer, tmp_path)[0]] == [HOST]


def calls(logs, times, name="api.quiet-place.example"):
    for time in times:
        exchanges.tls(logs, logs.ends(logs.start + time, HOST, "198.51.100.7", 443), name, 600, 900, 0.2)


@pytest.mark.parametrize("period", [45, 300, 900])
def test_a_perfect_timer_with_one_size_alerts_in_time(period, scorer, tmp_path):
    calls(logs := new_logs(hours=9), range(0, max(30 * period, 3 * 3600), period))
    assert [alert.evidence["period_seconds"] for alert in judged(logs, scorer, tmp_path)[0]] == [period]


@pytest.mark.parametrize("apart", [2, 5])
def test_two_connections_at_each_beat_hide_no_beacon(apart, scorer, tmp_path):
    calls(logs := new_logs(), [beat + second for beat in range(0, 3 * 3600, 120) for second in (0, apart)])
    [alert], _ = judged(logs, scorer, tmp_path)
    assert alert.flows == 180


def test_resolvers_and_proxies_do_not_make_a_destination_common(scorer, tmp_path):
    logs, proxy, resolvers = new_logs(), "10.1.0.8", ("10.1.0.2", "10.1.0.3")
    truth = beacon(logs, HOST, 60, 0.2, proxy=proxy, start=logs.start + 5)
    for number in range(100):
        time, resolver = logs.start + 6 + 60 * number, resolvers[number % 2]
        for asker, asked in ((proxy, resolver), (resolver, "198.51.100.53")):
            exchanges.answer(
                logs, logs.ends(time, asker, asked, 53), exchanges.Query(time, truth.name, []), 0.01
            )
        exchanges.tls(logs, logs.ends(time, proxy, "198.51.100.7", 443), truth.name, 600, 900, 0.2)
    [alert], _ = judged(logs, scorer, tmp_path)
    assert (alert.src, alert.evidence["sharing_hosts"]) == (HOST, 1)
