"""One story is one incident, and no part of it is lost."""

import itertools

import pytest

from nidplug.alerts.alert import Peer
from nidplug.alerts.counting import MOST_PEERS, NOTICE_BURST, NOTICE_SECONDS
from nidplug.alerts.policy import Policy
from nidplug.sensor import Sensor
from tests.support.findings import CONTROL, advance
from tests.support.logs import FIELDS, beacon, flows_of, in_time_order, row, scan, upload

DAY, START = 86400, FIELDS["ts"]
SECOND_SERVER = {"dst": "198.51.100.77", "port": 4444, "tag": "S"}


def test_a_stray_flow_leaves_the_server_named_and_is_kept_too(raised):
    [alert] = raised(beacon(1, -5, dst="203.0.113.10") + beacon(50), CONTROL)
    assert (alert.dst, alert.dst_port) == ("203.0.113.9", 7447)
    assert alert.peers == (Peer("203.0.113.9", None, 7447, 50), Peer("203.0.113.10", None, 7447, 1))


def test_a_second_server_is_told_of_once_and_a_stray_flow_is_not(incidents, found):
    rows = in_time_order(beacon(40) + beacon(20, 300, 20, **SECOND_SERVER) + beacon(1, 500, dst="192.0.2.5"))
    opened, second = incidents.add(found(rows, CONTROL))
    assert (opened.is_new, opened.new_peers) == (True, ())
    assert (second.id, second.is_new, second.is_notice) == (opened.id, False, True)
    assert (second.dst, second.as_notice.target) == ("203.0.113.9", "198.51.100.77:4444")
    [last] = incidents.updates()
    assert last.reasons[-1] == "also to 198.51.100.77:4444 (20 flows), 192.0.2.5:7447 (1 flow)"


def test_new_servers_are_told_of_within_a_rate_limit_and_none_is_left_out(incidents, found):
    servers = [f"198.51.100.{n}" for n in range(30)]
    rows = [item for n, dst in enumerate(servers) for item in upload(n, dst=dst, duration=1.0)]
    told = incidents.add(found(rows, "Exfiltration"))
    assert len(told) == 1 + NOTICE_BURST
    for mark in range(1, 10):
        told += (later := advance(incidents, START + 60 + mark * NOTICE_SECONDS))
        assert len(later) <= 1
    assert [told[0].dst] + [peer.dst for alert in told for peer in alert.new_peers] == servers


def test_more_servers_than_one_incident_holds_start_another(raised):
    servers = [f"203.0.{n // 200}.{n % 200}" for n in range(MOST_PEERS + 1)]
    alerts = raised([item for n, dst in enumerate(servers) for item in beacon(1, n, dst=dst)], CONTROL)
    assert [[peer.dst for peer in alert.peers] for alert in alerts] == [
        servers[:MOST_PEERS],
        servers[MOST_PEERS:],
    ]


def test_a_target_leads_a_scan_only_with_most_of_its_flows(raised):
    sweep = [row(n, dst=f"10.0.1.{n}", port=445) for n in range(40)]
    [even], [led] = raised(sweep, "Scan"), raised(sweep + scan(200, 50, dst="10.0.2.2"), "Scan")
    assert (even.dst, even.dst_port) == (None, 445)
    assert (led.dst, led.dst_port, led.peers[0]) == ("10.0.2.2", None, Peer("10.0.2.2", None, None, 200))


@pytest.mark.parametrize(("label", "make"), [(CONTROL, lambda at: beacon(12, at)), ("Exfiltration", upload)])
def test_control_and_uploads_stay_open_across_quiet_days(raised, label, make):
    rows = [item for day in (0, 1, 4, 20, 60) for item in make(day * DAY)]
    assert [round((alert.first_ts - START) / DAY) for alert in raised(rows, label)] == [0, 60]


def test_stray_flows_days_apart_add_up_to_no_alert(raised):
    assert raised(beacon(10, period=DAY), CONTROL) == []


@pytest.mark.parametrize("after", [3000, 30 * DAY])
def test_an_upload_is_neither_outvoted_nor_excused_as_control(raised, after):
    rows, labels = beacon(100) + upload(after), [CONTROL] * 100 + ["Exfiltration"]
    assert [(alert.label, alert.flows) for alert in raised(rows, labels)] == [
        (CONTROL, 100),
        ("Exfiltration", 1),
    ]
    [alert] = raised(rows, labels, allow=f'[[allow]]\nlabel = "{CONTROL}"')
    assert (alert.label, alert.evidence["sent_bytes"]) == ("Exfiltration", pytest.approx(3e9))


def test_the_misjudged_start_of_a_flood_is_no_control_server(raised):
    flood = beacon(120, 3000, 0.1, dst="192.0.2.80", port=80, tag="F")
    rows, labels = beacon(100) + flood + beacon(10, 3100), [CONTROL] * 116 + ["Flood"] * 104 + [CONTROL] * 10
    control, flooding = raised(rows, labels)
    assert (control.flows, control.evidence["hosts"], len(control.peers)) == (110, 1, 1)
    assert (flooding.label, flooding.target) == ("Flood", "192.0.2.80:80")


def test_a_conversation_between_two_classes_is_in_one_alert_at_a_time(raised):
    alerts = raised(beacon(3000, period=10), [CONTROL] * 150 + ["Brute_Force"] * 150)
    assert 2 <= len(alerts) <= 4
    assert sum(alert.flows for alert in alerts) == 3000
    assert all(one.last_ts < other.first_ts for one, other in itertools.pairwise(alerts))


def test_the_first_peer_may_be_the_misjudged_one(raised):
    flood = beacon(120, 0, 5, dst="192.0.2.80", port=80, tag="F")
    rows = flood[:16] + beacon(100, 80, 1) + flood[16:] + beacon(10, 700)
    alerts = raised(rows, [CONTROL] * 116 + ["Flood"] * 104 + [CONTROL] * 10)
    assert sorted((alert.label, alert.dst, len(alert.peers)) for alert in alerts) == [
        (CONTROL, "203.0.113.9", 1),
        ("Flood", "192.0.2.80", 1),
    ]


def test_a_class_that_is_long_over_neither_names_nor_excuses_the_next_attack(raised):
    rows, labels = beacon(200, period=0.1) + beacon(20, DAY), ["Flood"] * 200 + [CONTROL] * 20
    assert [(alert.label, alert.flows) for alert in raised(rows, labels)] == [("Flood", 200), (CONTROL, 20)]
    assert [alert.label for alert in raised(rows, labels, allow='[[allow]]\nlabel = "Flood"')] == [CONTROL]


def test_a_slow_second_server_is_told_of_too(incidents, found):
    rows = in_time_order(beacon(600) + beacon(4, 300, 4000, **SECOND_SERVER))
    assert [alert.as_notice.dst for alert in incidents.add(found(rows, CONTROL))] == [
        "203.0.113.9",
        "198.51.100.77",
    ]


@pytest.mark.parametrize("stops", [False, True])
def test_servers_held_back_are_told_of_despite_an_old_flow_or_at_a_stop(scorer, tmp_path, stops):
    targets = [f"198.51.100.{n}" for n in range(9)]
    rows = [row(-DAY), *(item for n, dst in enumerate(targets) for item in upload(n * 5, dst=dst))]
    rows += [] if stops else [row(n * 60, src=f"10.0.3.{n}") for n in range(11, 90)]
    sensor = Sensor(scorer, Policy())
    told = sensor.detector.run(flows_of(rows, tmp_path).steps(5)) + (
        sensor.incidents.updates() if stops else []
    )
    assert [told[0].dst] + [peer.dst for alert in told for peer in alert.new_peers] == targets


@pytest.mark.parametrize("hours", [2.5, 8])
def test_a_long_flow_that_is_logged_late_joins_its_incident(raised, hours):
    long = beacon(1, 10, duration=hours * 3600, orig_pkts=900, tag="L")
    assert [alert.flows for alert in raised(beacon(10) + long, "Brute_Force")] == [11]


def test_an_open_connection_counts_once_however_many_came_before(raised):
    def look(seconds, interim):
        sent = {"orig_bytes": seconds * 10, "orig_ip_bytes": seconds * 20, "orig_pkts": 50}
        return beacon(1, 900, duration=seconds, tag="Open", **sent)[0] | {"interim": interim}

    earlier = [item | {"interim": False} for item in beacon(30)]
    [alert] = raised([*earlier, look(600, True), look(1200, True), look(1300, False)], CONTROL)
    assert (alert.flows, alert.peers[0].flows, alert.evidence["sent_bytes"]) == (31, 31, 30 * 210 + 13_000)


@pytest.mark.parametrize("absurd", [{"duration": 1e9}, {"duration": 1e5}, {"ts": 4e9}])
def test_one_absurd_time_neither_holds_an_incident_open_nor_ends_it(raised, absurd):
    rows = scan(10) + scan(1, 1, **absurd) + scan(10, 2) + scan(10, 7200)
    first, second = raised(rows, "Scan")
    assert (first.flows, second.flows) == (20 if "ts" in absurd else 21, 10)
    assert first.last_ts - first.first_ts < 3
