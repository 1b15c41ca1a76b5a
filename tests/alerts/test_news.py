"""What a SIEM gets by default, from a service that looks for updates every ten seconds."""

import itertools
from dataclasses import replace

from nidplug.alerts.finding import LOOKUPS
from tests.support.findings import CONTROL
from tests.support.logs import beacon, scan


def news(incidents, found, rows_by_turn, label):
    sent = []
    for turn, rows in enumerate(rows_by_turn, 1):
        states = incidents.add(found(rows, label)) if rows else []
        sent += [alert.flows for alert in states + incidents.updates(turn * 10.0) if alert.is_news]
    return sent


def test_a_scan_is_sent_as_it_opens_when_it_has_grown_tenfold_and_when_it_stops(incidents, found):
    rows = scan(1000)
    turns = [rows[start:stop] for start, stop in itertools.pairwise([0, 20, 200, 600, 1000])]
    assert news(incidents, found, turns + [[]] * 50, "Scan") == [5, 200, 1000]
    assert incidents.updates() == []


def test_a_steady_beacon_is_not_sent_at_every_beat_but_is_at_the_end(incidents, found):
    turns = [turn for item in beacon(60) for turn in ([item], [], [])]
    assert news(incidents, found, turns, CONTROL) == [4, 40]
    [last] = incidents.updates()
    assert (last.flows, last.is_news, last.is_repeat) == (60, True, True)


def test_a_rise_in_severity_is_news(incidents, found):
    incidents.add(found(beacon(6, local_orig=False), CONTROL))
    assert [(alert.severity, alert.is_news) for alert in incidents.updates(1.0)] == [("high", False)]
    tunnel = found(beacon(1, 200), CONTROL)
    incidents.add(replace(tunnel, kinds=[tunnel.kinds[0]._replace(ground=LOOKUPS)]))
    assert [(alert.severity, alert.is_news) for alert in incidents.updates(2.0)] == [("critical", True)]
